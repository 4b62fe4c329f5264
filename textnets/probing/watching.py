"""A quick probe for each checkpoint of a run. Every text is scored by a fit that never saw it."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np
from sklearn.linear_model import Ridge

from textnets.corpus.inputs import corpus_among
from textnets.corpus.learned import LearnedTexts, check_left_out
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.io.rows import Row
from textnets.io.storage import PathLike, cache_key
from textnets.models.probeable import Probeable
from textnets.models.provenance import WatchFacts
from textnets.probing.concepts import (
    NEITHER,
    NO,
    YES,
    Concept,
    Target,
    concepts_named,
    sampler_for,
)
from textnets.probing.documents import (
    Document,
    Sampler,
    are_learned,
    from_files,
    from_validation,
    with_families,
)
from textnets.probing.rows import ProbeRows, texts_for
from textnets.probing.scoring import mcc_of
from textnets.probing.search import mean_gaps
from textnets.probing.study import sites_for

logger = logging.getLogger(__name__)

FEWEST_TEXTS, MOST_TEXTS, MOST_CHARS, POSITIONS_FOR_A_TEXT = 150, 3000, 400, 4
FOLDS, FEWEST_POSITIONS, FEWEST_EXAMPLES = 4, 4000, 10
# Of the bytes trained on between two checkpoints. Reading one costs a third of learning from it.
READ_SHARE = 0.15


def _above_usual_share(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Says yes as often as the training rows do, which leaves no threshold to overfit."""
    cuts = [np.quantile(own, 1 - share) for own, share in zip(scores.T, known.mean(0), strict=True)]
    return scores > cuts


def quick_scores(x: np.ndarray, y: np.ndarray, family: np.ndarray) -> tuple[float, float]:
    """The MCC of the best unit and of all units, as means over the columns of `y`."""
    x = (x - x.mean(0)) / (x.std(0) + 1e-6)
    said = np.zeros((2, *y.shape), bool)
    for fold in np.unique(family % FOLDS):
        held = family % FOLDS == fold
        gaps = mean_gaps(x[~held], y[~held].T)
        best = np.abs(gaps).argmax(1)
        alone = x[held][:, best] * np.sign(gaps[np.arange(len(best)), best])
        together = Ridge(x.shape[1] / 2).fit(x[~held], y[~held]).predict(x[held])
        for own, scores in zip(said, (alone, together.reshape(alone.shape)), strict=True):
            own[held] = _above_usual_share(scores, y[~held])
    return float(mcc_of(said[0], y).mean()), float(mcc_of(said[1], y).mean())


def _frequent_targets(concept: Concept, documents: list[Document], rows: ProbeRows) -> list[Target]:
    targets = [
        target
        for target in concept.targets(documents, rows)
        if min((target.y == side).sum() for side in (NO, YES)) >= FEWEST_EXAMPLES
    ]
    if not targets:
        raise UserError(f"{concept.name} needs {FEWEST_EXAMPLES} examples on each side.")
    return targets


def _by_metric_name(concepts: Iterable[Concept]) -> dict[str, Concept]:
    names: dict[str, Concept] = {}
    for concept in concepts:
        name = concept.name.partition(":")[0]  # MLflow allows few characters in a metric's name.
        names[f"{name}_{len(names) + 1}" if name in names else name] = concept
    return names


@dataclass(frozen=True)
class Watch:
    concepts: dict[str, Concept]  # by the name that their metrics have
    documents: list[Document]

    @classmethod
    def _of(cls, names: Iterable[str], read: Callable[[Sampler], list[Document]]) -> "Watch":
        concepts = concepts_named(names)
        sampler = sampler_for(concepts, 0)
        cut = [replace(d, raw=d.raw[:MOST_CHARS], text=d.text[:MOST_CHARS]) for d in read(sampler)]
        return cls(_by_metric_name(concepts), cut)

    @classmethod
    def of(cls, names: Sequence[str], corpus: Corpus, data: Sequence[PathLike]) -> "Watch":
        """On the validation split, unless `data` names files or another corpus."""
        if watched := corpus_among(data) if data else corpus:
            return cls._of(names, partial(from_validation, watched, MOST_TEXTS))
        return cls._of(names, partial(from_files, data, ReadOptions(), MOST_TEXTS))

    @classmethod
    def of_rows(cls, names: Iterable[str], rows: Sequence[Row]) -> "Watch":
        documents = list(map(Document.of, rows))
        return cls._of(
            names, lambda sampler: with_families(sampler.sample(lambda: documents, MOST_TEXTS))
        )

    @property
    def facts(self) -> WatchFacts:
        names = {name: concept.name for name, concept in self.concepts.items()}
        return WatchFacts(names, cache_key([(d.key, d.labels, d.ratings) for d in self.documents]))

    def without(self, learned: LearnedTexts) -> "Watch":
        unseen = list(compress(self.documents, ~are_learned(self.documents, learned)))
        count = len(self.documents)
        check_left_out(
            count - len(unseen), count, "texts to watch", "Name others with --watch-data"
        )
        return replace(self, documents=unseen)

    def sized(self, bytes_between_checkpoints: float) -> "Watch":
        sizes = np.cumsum([len(d.text.encode()) for d in self.documents])
        count = max(int((sizes <= READ_SHARE * bytes_between_checkpoints).sum()), FEWEST_TEXTS)
        logger.info("Watching %s on %d texts.", ", ".join(self.concepts), min(count, len(sizes)))
        return replace(self, documents=self.documents[:count])

    def _questions(
        self, model: Probeable
    ) -> tuple[ProbeRows, dict[str, tuple[list[str], list[Target]]]]:
        documents, positions = self.documents, 0
        if any(concept.per_position for concept in self.concepts.values()):
            positions = max(POSITIONS_FOR_A_TEXT * len(documents), FEWEST_POSITIONS)
        sites = {name: sites_for(model, concept) for name, concept in self.concepts.items()}
        rows = ProbeRows.of_positions(model, documents, positions, 0)
        try:
            return rows, {
                name: (sites[name], _frequent_targets(concept, documents, rows))
                for name, concept in self.concepts.items()
            }
        except UserError as error:
            raise UserError(
                f"Cannot watch these {len(documents)} texts. {error} --watch-data names other "
                "labelled text, and a larger train.checkpoint_every lets it read more."
            ) from None

    def check(self, model: Probeable) -> None:
        self._questions(model)

    def metrics(self, model: Probeable) -> dict[str, float]:
        rows, questions = self._questions(model)
        found = model.read(
            texts_for(model, self.documents),
            rows.positions_by_document(len(self.documents)) if len(rows.document) else (),
            {site for sites, _ in questions.values() for site in sites},
        )
        units = found.of_documents | found.of_positions
        metrics: dict[str, float] = {}
        for name, (sites, targets) in questions.items():
            y = np.stack([target.y for target in targets], 1)
            known = (y != NEITHER).all(1)
            x = np.hstack([units[site][known] for site in sites])
            best, every = quick_scores(x, y[known], targets[0].rows.family[known])
            metrics |= {f"{name}/best_unit_mcc": best, f"{name}/all_units_mcc": every}
        return metrics
