"""Choosing the size of a dictionary of documents by how well its units match the classes.

Reconstruction cannot choose it: `bits_saved` favours a few broad units, and the variance explained
favours the most. Few coarse classes want a small dictionary, and many fine ones a large one.
"""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textnets.features.ragged import FeatureColumns
from textnets.io.progress import progress_bar
from textnets.io.rows import Row
from textnets.models.dictionary.sparse_coder import SparseCoder

logger = logging.getLogger(__name__)

MOST_ROWS = 20_000  # With more, the usual size is large enough for any classes.
MOST_CLASSES, LEAST_TEXTS = 200, 4  # The latter is for a class, in training.
PASSES, MOST_STEPS, BATCH_SIZE, RATE = 30, 500, 128, 5e-3
LEAST_GAIN = 0.02  # in mean F1, for which a larger size is preferred
# Without labels to choose by, a large and sparse dictionary is safe: too many units hardly harm
# broad classes, and too few merge fine ones.
UNLABELLED_TIMES, UNLABELLED_MOST_UNITS, UNLABELLED_ACTIVE = 4, 1024, 8


@dataclass(frozen=True)
class LabelledUnits:
    units: Tensor  # (documents, the source's units)
    labels: list[Sequence[str]]

    @classmethod
    def of(cls, parts: Iterable[FeatureColumns], rows: Iterable[Row]) -> "LabelledUnits":
        """`rows` begin with the documents that `parts` were computed from."""
        both = [part["units"].values.reshape(len(part["units"]), 2, -1) for part in parts]
        units = torch.from_numpy(np.concatenate([own[:, 0] for own in both])).float()
        return cls(units, [row.labels or () for row in itertools.islice(rows, len(units))])

    def has(self, label: str) -> np.ndarray:
        return np.array([label in own for own in self.labels])


def _briefly_trained(rows: Tensor, size: int, active: int) -> SparseCoder:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        coder = SparseCoder(rows.shape[1], size, active)
        steps = min(PASSES * len(rows) // BATCH_SIZE + 1, MOST_STEPS)
        batches = torch.randint(len(rows), (steps, BATCH_SIZE))
    coder.fit_scale(rows)
    optimizer = torch.optim.Adam(coder.parameters(), RATE, fused=True)
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = RATE * (1 - step / steps)
        optimizer.zero_grad()
        (coder(rows[batch]) / BATCH_SIZE).backward()
        optimizer.step()
    coder.calibrate(rows)
    return coder


@torch.no_grad()
def _mean_f1(
    coder: SparseCoder, training: LabelledUnits, validation: LabelledUnits, classes: list[str]
) -> float:
    """On validation, of the unit and the threshold that suit each class best in training."""
    values, held_out = coder.encode(training.units), coder.encode(validation.units).numpy()
    deepest = max(int(values.count_nonzero(0).max()), 1)
    strongest, texts = (x.numpy() for x in values.topk(deepest, 0))
    said, scores = np.arange(1, deepest + 1)[:, None], []
    for label in classes:
        has, truly = training.has(label), validation.has(label)
        f1 = has[texts].cumsum(0) / (said + has.sum()) * (strongest > 0)
        place, unit = np.unravel_index(f1.argmax(), f1.shape)
        fires = held_out[:, unit] >= strongest[place, unit]
        scores.append(2 * (fires & truly).sum() / (fires.sum() + truly.sum()))
    return float(np.mean(scores))


def size_without_labels(candidates: Sequence[tuple[int, int]]) -> int:
    usual = candidates[0][0]
    most = min(UNLABELLED_TIMES * usual, UNLABELLED_MOST_UNITS)
    return max((size for size, _ in candidates if size <= most), default=usual)


def best_size(
    candidates: Sequence[tuple[int, int]], training: LabelledUnits, validation: LabelledUnits
) -> int:
    """`candidates` are sizes with their active units, from the smallest, which is the default."""
    counts, scored = (
        Counter(itertools.chain(*training.labels)),
        {*itertools.chain(*validation.labels)},
    )
    classes = [x for x, n in counts.most_common(MOST_CLASSES) if n >= LEAST_TEXTS and x in scored]
    if len(classes) < 2 or len(candidates) < 2:
        return candidates[0][0]
    scores = {}
    with progress_bar("Choosing the dictionary's size", len(candidates)) as update:
        for done, (size, active) in enumerate(candidates):
            update(done, f"{size} units")
            coder = _briefly_trained(training.units, size, active)
            scores[size] = _mean_f1(coder, training, validation, classes)
    each = ", ".join(f"{score:.2f} with {size}" for size, score in scores.items())
    logger.info("The mean F1 of the classes' best units is %s units.", each)
    return next(
        size for size, score in scores.items() if score >= max(scores.values()) - LEAST_GAIN
    )
