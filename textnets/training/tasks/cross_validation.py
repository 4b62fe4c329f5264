"""With few labels: every row is scored by a model that never saw it, and the last sees them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textnets.corpus.copies import as_learned, families_of, find_learned, signatures_of
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.features.cache import FeatureSet, label_column, rows_in_feature_order
from textnets.features.featurizer import FeatureSettings, Featurizer
from textnets.features.fitting.featurizers import Inherited, fit_featurizer
from textnets.features.ragged import FeatureColumns, Shards, take_rows
from textnets.io.rows import Row
from textnets.training.tasks.label_objective import LabelObjective, label_targets

# From a featurizer, training rows and held-out rows to an objective whose model is trained.
Train = Callable[[Featurizer, Shards[FeatureColumns], FeatureColumns], LabelObjective]


def assign_folds(rows: Sequence[Row], folds: int) -> np.ndarray:
    """Each class is dealt out in turn. The rows of a family share a fold."""
    families = families_of(signatures_of(rows)).tolist()
    first_labels = dict(zip(families[::-1], (row.labels or [] for row in rows[::-1]), strict=True))
    if len(first_labels) < 2:
        raise UserError(
            "All labelled rows are near copies of one text or lie in one group, so none can be "
            "held out. Add other texts, or prepare the corpus without --group-column."
        )
    in_order = sorted(first_labels, key=first_labels.__getitem__)
    fold_of = {family: at % folds for at, family in enumerate(in_order)}
    return np.array([fold_of[family] for family in families])


@dataclass(frozen=True)
class Folds:
    corpus: Corpus  # pooled
    features: FeatureSet
    settings: FeatureSettings
    count: int
    inherited: Inherited | None = None

    def _rows(self) -> tuple[list[Row], FeatureColumns]:
        rows, stored = rows_in_feature_order(self.corpus, "train"), self.features.training_rows()
        return rows, take_rows([(stored.load(n), range(k)) for n, k in enumerate(stored.sizes)])

    def held_out_scores(self, train: Train) -> tuple[list[str], Tensor, Tensor]:
        """The texts, their scores and their targets. Features read labels, so they are refitted."""
        (rows, stored), whole = self._rows(), self.features.featurizer()
        texts, classes = [row.text for row in rows], self.features.labels
        known = {}
        if whole.encoder_width:  # these are computed already
            known = {text: stored["encoded"][at] for at, text in enumerate(texts)}

        def embed(wanted: list[str]) -> np.ndarray:
            return np.stack([known[text] for text in wanted])

        scores, targets, fold_of = [], [], assign_folds(rows, self.count)
        signatures = signatures_of(rows)
        for fold in np.unique(fold_of):
            kept, held_out = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            # Copies in different groups can lie in different folds.
            scored = as_learned([signatures[at] for at in held_out])
            kept = kept[~find_learned([signatures[at] for at in kept], scored)]
            seen = [(texts[at], rows[at].labels) for at in kept]
            if self.inherited:
                featurizer = self.inherited.for_rows(seen, classes)
                featurizer.embed = lambda wanted: (
                    embed(wanted) * whole.arrays["encoder_scale"] + whole.arrays["encoder_mean"]
                )
            else:
                featurizer = fit_featurizer(
                    self.settings, seen, classes, embed if known else None, whole.static_vectors
                )
            labels = label_column([row.labels or () for row in rows], classes)
            columns = featurizer.encode(texts) | {"label": labels}
            training = Shards([len(kept)], [take_rows([(columns, kept)])].__getitem__)
            objective = train(featurizer, training, take_rows([(columns, held_out)]))
            scores.append(objective.held_out_scores())
            targets.append(
                label_targets(labels.take(held_out), len(classes), self.corpus.multi_label)
            )
        in_order = [texts[at] for at in np.argsort(fold_of, kind="stable")]
        return in_order, torch.cat(scores), torch.cat(targets)
