"""With few labels: every row is scored by a model that never saw it, and the last sees them all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from textnets.corpus.manifest import Corpus
from textnets.features.cache import FeatureSet, label_column, labelled_rows
from textnets.features.featurizer import ENCODER_CHARS, FeatureSettings, Featurizer
from textnets.features.fitting.featurizers import Inherited, fit_featurizer
from textnets.features.ragged import Columns, Shards, take_rows
from textnets.training.objectives import LabelObjective, targets_of

# From a featurizer, training rows and held-out rows to an objective whose model is trained.
Train = Callable[[Featurizer, Shards[Columns], Columns], LabelObjective]


def assign_folds(rows: Sequence[tuple[str, list[str]]], folds: int) -> np.ndarray:
    """Each class is dealt out in turn. Copies of a text share a fold."""
    first_labels = dict(rows[::-1])
    in_order = sorted(first_labels, key=first_labels.__getitem__)
    fold_of = {text: at % folds for at, text in enumerate(in_order)}
    return np.array([fold_of[text] for text, _ in rows])


@dataclass(frozen=True)
class Folds:
    corpus: Corpus  # pooled
    features: FeatureSet
    settings: FeatureSettings
    count: int
    inherited: Inherited | None = None

    def _rows(self) -> tuple[list[tuple[str, list[str]]], Columns]:
        """In the order of the feature shards."""
        shards = sorted(self.corpus.shards("train"), key=lambda shard: shard.file.split("/")[1])
        rows = [row for shard in shards for row in labelled_rows(self.corpus, shard, shard.rows)]
        stored = self.features.training_rows()
        return rows, take_rows([(stored.load(n), range(k)) for n, k in enumerate(stored.sizes)])

    def held_out_scores(self, train: Train) -> tuple[Tensor, Tensor]:
        """Each path's scores, and the targets. Features are refitted, since they read labels."""
        (rows, stored), whole = self._rows(), self.features.featurizer()
        texts, classes = [text for text, _ in rows], self.features.index["labels"]
        known = {}
        if whole.encoder_width:  # these are computed already
            known = {t[:ENCODER_CHARS]: stored["encoded"][at] for at, t in enumerate(texts)}

        def embed(wanted: list[str]) -> np.ndarray:
            return np.stack([known[text] for text in wanted])

        scores, targets, fold_of = [], [], assign_folds(rows, self.count)
        for fold in np.unique(fold_of):
            kept, held_out = np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)
            seen = [rows[at] for at in kept]
            if self.inherited:
                featurizer = self.inherited.for_rows(seen, classes)
                featurizer.embed = lambda wanted: (
                    embed(wanted) * whole.arrays["encoder_scale"] + whole.arrays["encoder_mean"]
                )
            else:
                featurizer = fit_featurizer(self.settings, seen, classes, embed if known else None)
            labels = label_column([own for _, own in rows], classes)
            columns = featurizer.encode(texts) | {"label": labels}
            training = Shards([len(kept)], [take_rows([(columns, kept)])].__getitem__)
            objective = train(featurizer, training, take_rows([(columns, held_out)]))
            scores.append(objective.held_out_scores())
            targets.append(targets_of(labels.take(held_out), len(classes), self.corpus.multi_label))
        return torch.cat(scores), torch.cat(targets)
