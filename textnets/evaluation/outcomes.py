"""What a model made of each row of a corpus."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from textnets.bundle import Model, classifier_of, generator_of
from textnets.corpus.copies import Signature, signatures_of
from textnets.corpus.framing import clean
from textnets.io.rows import Row
from textnets.models.answers import answers
from textnets.models.network import INFERENCE_ROWS

MISTAKE_CHARS = 20_000  # Only a text of many pages is cut.


class Compressed(NamedTuple):
    """A language model's outcome."""

    signature: Signature
    bits: float
    size: int


class Labelled(NamedTuple):
    signature: Signature
    true: tuple[str, ...]
    said: tuple[str, ...]
    score: float  # the model's probability that all it said is right
    accepted: tuple[str, ...]  # every label that the text has on any row
    text: str  # kept only for a mistake

    @property
    def is_right(self) -> bool:
        return set(self.true) == set(self.said)


def _labelled(model: Model, records: Sequence[Row], as_sets: bool) -> Iterator[Labelled]:
    shares = model.probabilities([record.text for record in records])
    rows = answers(classifier_of(model), torch.from_numpy(shares), model.labels, 1, 0)
    signatures = signatures_of(records)
    for record, row, own, signature in zip(records, rows, shares, signatures, strict=True):
        accepted = tuple(record.text_labels or record.labels or ())
        said, score = (row["prediction"],), row["score"]
        if model.multi_label:
            said = tuple(row["prediction"])
            score = round(float(np.where(np.isin(model.labels, said), own, 1 - own).prod()), 6)
        true = accepted if as_sets else tuple(record.labels or ())
        outcome = Labelled(signature, true, said, score, accepted, "")
        yield outcome if outcome.is_right else outcome._replace(text=record.text[:MISTAKE_CHARS])


def outcomes_of(model: Model, records: Sequence[Row], as_sets: bool = False) -> list[Any]:
    """A classifier leaves out the rows without labels."""
    if not model.labels:
        bits, sizes = generator_of(model).bits([clean(record.text) for record in records])
        return list(map(Compressed, signatures_of(records), bits.tolist(), sizes.tolist()))
    rows = (record for record in records if record.labels is not None)
    batches = iter(lambda: list(itertools.islice(rows, 16 * INFERENCE_ROWS)), [])
    return [outcome for batch in batches for outcome in _labelled(model, batch, as_sets)]
