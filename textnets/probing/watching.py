"""A quick probe for each checkpoint of a run. Every text is scored by a fit that never saw it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.linear_model import Ridge

from textnets.corpus.inputs import Paths, as_paths
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import holds_shards
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.models.probeable import Probeable
from textnets.probing.activations import texts_for
from textnets.probing.concepts import NEITHER, Target, is_per_position, targets_of
from textnets.probing.documents import (
    TEST_SHARE,
    VALIDATION_SHARE,
    Document,
    Sampler,
    from_files,
    from_validation,
)
from textnets.probing.rows import Rows
from textnets.probing.scoring import mcc_of
from textnets.probing.search import mean_gaps
from textnets.probing.study import sites_for

logger = logging.getLogger(__name__)

FEWEST_TEXTS, MOST_TEXTS, MOST_CHARS, POSITIONS_FOR_A_TEXT = 150, 3000, 400, 4
FOLDS = 4
# Of the bytes trained on between two checkpoints. Reading one costs a third of learning from it.
READ_SHARE = 0.15


def _above_usual_share(scores: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Says yes as often as the training rows do, which leaves no threshold to overfit."""
    cuts = [np.quantile(own, 1 - share) for own, share in zip(scores.T, known.mean(0), strict=True)]
    return scores > cuts


def quick_scores(x: np.ndarray, y: np.ndarray, document: np.ndarray) -> tuple[float, float]:
    """The MCC of the best unit and of all units, as means over the columns of `y`."""
    x = (x - x.mean(0)) / (x.std(0) + 1e-6)
    said = np.zeros((2, *y.shape), bool)
    for fold in np.unique(document % FOLDS):
        held = document % FOLDS == fold
        gaps = mean_gaps(x[~held], y[~held].T)
        best = np.abs(gaps).argmax(1)
        alone = x[held][:, best] * np.sign(gaps[np.arange(len(best)), best])
        together = Ridge(x.shape[1] / 2).fit(x[~held], y[~held]).predict(x[held])
        for own, scores in zip(said, (alone, together.reshape(alone.shape)), strict=True):
            own[held] = _above_usual_share(scores, y[~held])
    return float(mcc_of(said[0], y).mean()), float(mcc_of(said[1], y).mean())


@dataclass(frozen=True)
class Watch:
    concepts: dict[str, str]  # by the name that their figures have
    documents: list[Document]

    @classmethod
    def of(cls, concepts: Sequence[str], corpus: Corpus, data: Paths | None) -> "Watch":
        """On the validation split, unless `data` names files or another corpus."""
        names: dict[str, str] = {}
        for concept in dict.fromkeys(concepts):
            is_per_position(concept)
            name = concept.partition(":")[0]  # MLflow allows few characters in a figure's name
            names[f"{name}_{len(names) + 1}" if name in names else name] = concept
        paths, sampler = as_paths(data) if data else [corpus.location], Sampler(concepts, 0)
        if len(paths) == 1 and holds_shards(Location.of(paths[0])):
            documents = from_validation(Corpus.open(paths[0]), MOST_TEXTS, sampler)
        else:
            documents = from_files(paths, ReadOptions(), MOST_TEXTS, sampler)
        cut = [replace(d, raw=d.raw[:MOST_CHARS], text=d.text[:MOST_CHARS]) for d in documents]
        return cls(names, sampler.split(cut, TEST_SHARE, VALIDATION_SHARE))

    def sized(self, bytes_between_checkpoints: float) -> "Watch":
        sizes = np.cumsum([len(d.text.encode()) for d in self.documents])
        count = max(int((sizes <= READ_SHARE * bytes_between_checkpoints).sum()), FEWEST_TEXTS)
        logger.info("Watching %s on %d texts.", ", ".join(self.concepts), min(count, len(sizes)))
        return replace(self, documents=self.documents[:count])

    def _questions(
        self, model: Probeable
    ) -> tuple[Rows, dict[str, tuple[list[str], list[Target]]]]:
        concepts, documents = list(self.concepts.values()), self.documents
        positions = POSITIONS_FOR_A_TEXT * len(documents) * any(map(is_per_position, concepts))
        sites = {name: sites_for(model, concept) for name, concept in self.concepts.items()}
        rows = Rows.of_positions(model, documents, positions and max(positions, 4000), 0)
        try:
            return rows, {
                name: (sites[name], targets_of(concept, documents, rows, warn=False))
                for name, concept in self.concepts.items()
            }
        except UserError as error:
            raise UserError(
                f"Cannot watch these {len(documents)} texts. {error} --watch-data names other "
                "labelled text, and a larger train.checkpoint_every lets it read more."
            ) from None

    def check(self, model: Probeable) -> None:
        self._questions(model)

    def figures(self, model: Probeable) -> dict[str, float]:
        rows, questions = self._questions(model)
        found = model.read(
            texts_for(model, self.documents),
            rows.positions_by_document(len(self.documents)) if len(rows.document) else (),
            {site for sites, _ in questions.values() for site in sites},
        )
        units = found.of_documents | found.of_positions
        figures: dict[str, float] = {}
        for name, (sites, targets) in questions.items():
            y = np.stack([target.y for target in targets], 1)
            known = (y != NEITHER).all(1)
            x = np.hstack([units[site][known] for site in sites])
            best, every = quick_scores(x, y[known], targets[0].rows.document[known])
            figures |= {f"{name}/best_unit_mcc": best, f"{name}/all_units_mcc": every}
        return figures
