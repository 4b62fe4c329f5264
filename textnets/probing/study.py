"""A whole probe: from a model, documents and concepts to findings, and exhibits for the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from textnets.corpus.splitting import TEST
from textnets.errors import UserError
from textnets.models.probeable import Activations, Probeable, Steerable, has_positions
from textnets.probing.activations import extract, join_activations
from textnets.probing.concepts import NO, YES, Rows, Target, is_per_position, targets_of
from textnets.probing.controls import NGRAM_STRENGTH, Ngrams
from textnets.probing.documents import Document
from textnets.probing.passages import SHOWN_CHARS, colour
from textnets.probing.search import Problem, part_of
from textnets.probing.steering import Steering
from textnets.probing.verdict import investigate

MOST_POSITIONS, MOST_VALUES = 40_000, 2**26  # sampled positions, and those times the units
BATCH_DOCUMENTS, ALIKE_DOCUMENTS = 1024, 128
RANGE_TEXTS, RANGE_CHARS = 64, 256  # enough to see the range of each unit's state
LISTED_UNITS, PASSAGES = 8, 2  # passages for each class, or each extreme
Batch = tuple[Sequence[Document], Sequence[np.ndarray]]


class Extractor:
    """Activations of the trained model and of its untrained twin."""

    def __init__(self, model: Probeable) -> None:
        self.models = model, model.untrained()

    def __call__(self, batch: Batch) -> tuple[Activations, ...]:
        return tuple(extract(model, *batch) for model in self.models)


@dataclass
class Study:
    model: Probeable
    documents: list[Document]
    concepts: Sequence[str]
    seed: int
    _ngrams: dict[bool, Ngrams] = field(default_factory=dict)  # both by `per_position`
    _steerings: dict[bool, Steering[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Refuses what cannot be probed, before any long work."""
        limit = 0
        if per_position := list(filter(is_per_position, self.concepts)):
            if not has_positions(self.model):
                raise UserError(
                    f"{per_position[0]} is about single bytes, and this model reads whole "
                    "documents. Probe it for sentiment or label, or probe a language model."
                )
            widest = max(site.width for site in self.model.sites.values())
            limit = min(MOST_POSITIONS, MOST_VALUES // widest)
        if len(self.documents) < 2:
            raise UserError("The data has fewer than two texts to probe. Give --data more.")
        self.position_rows = Rows.of_positions(self.model, self.documents, limit, self.seed)
        self.targets = [
            t for c in self.concepts for t in targets_of(c, self.documents, self.position_rows)
        ]

    @cached_property
    def _dealt(self) -> list[np.ndarray]:
        """Texts of like length keep a model's lanes full, so they are dealt out in such groups."""
        longest_first = np.argsort([-len(d.text) for d in self.documents], kind="stable")
        count = -(-len(longest_first) // BATCH_DOCUMENTS)
        batch = np.arange(len(longest_first)) // ALIKE_DOCUMENTS % count
        return [longest_first[batch == number] for number in range(count)]

    def batches(self) -> list[Batch]:
        positions = self.position_rows.positions_by_document(len(self.documents))
        return [
            ([self.documents[at] for at in rows], [positions[at] for at in rows])
            for rows in self._dealt
        ]

    def receive(self, extracted: Sequence[tuple[Activations, ...]]) -> None:
        place = np.concatenate(self._dealt).argsort()  # of each document, among the results
        position_place = place[self.position_rows.document].argsort(kind="stable").argsort()
        self.trained, self.untrained = (
            join_activations(part, place, position_place) for part in zip(*extracted, strict=True)
        )

    def _steering(self, model: Steerable, per_position: bool) -> Steering[Any]:
        if per_position not in self._steerings:
            texts = [d.text[:RANGE_CHARS] for d in self.documents[:RANGE_TEXTS]]
            spans = (found for found in map(self.model.spans, texts) if found is not None)
            states = self.model.read(texts, [np.arange(len(found)) for found in spans])
            self._steerings[per_position] = Steering(
                model, states.of_positions, self._ngrams[per_position].of_texts, self.seed
            )
        return self._steerings[per_position]

    def finding(self, target: Target) -> tuple[dict[str, Any], dict[str, Any]]:
        """The finding, and what the report shows beside it."""
        if target.per_position not in self._ngrams:
            self._ngrams[target.per_position] = Ngrams(self.documents, target.rows)
        ngrams = self._ngrams[target.per_position]
        surface = Problem.of(ngrams.matrix, target).fit(NGRAM_STRENGTH)
        trained, untrained = (
            a.of_positions if target.per_position else a.of_documents
            for a in (self.trained, self.untrained)
        )
        finding = investigate(target, trained, untrained, surface, self.seed)
        best, test = finding["best_unit"], part_of(target, TEST)

        def judge(encoded: tuple[Any, np.ndarray]) -> np.ndarray:
            rows, owners = encoded
            chances = surface.model.predict_proba(rows)[:, YES]
            return np.bincount(owners, chances) / np.bincount(owners)

        if self.model.steering:
            steering = self._steering(self.model.steering, target.per_position)
            finding["controls"]["steering"] = steering.measure(best["unit"], best["sign"], judge)
        values = trained[finding["feature"]][test, best["unit"]]
        return finding, {
            "values": [values[target.y[test] == side] for side in (NO, YES)],
            "passages": colour(
                self.model, self._examples(target), finding["feature"], finding["unit_details"]
            ),
        }

    def _examples(self, target: Target) -> list[tuple[str, Document]]:
        """Test documents chosen by class and length, never by how well the unit does on them."""
        test, chosen = part_of(target, TEST), []
        for side in (YES,) if target.per_position else (YES, NO):
            rows = test[target.y[test] == side]
            if target.rows.character is not None:  # those where the concept shows early come first
                rows = rows[np.argsort(target.rows.character[rows] > SHOWN_CHARS, kind="stable")]
            documents = [self.documents[at] for at in dict.fromkeys(target.rows.document[rows])]
            if not target.per_position:
                documents.sort(key=lambda d: not SHOWN_CHARS / 3 < len(d.text) <= SHOWN_CHARS)
            caption = "test text" if target.per_position else target.classes[side]
            chosen += [(caption, d) for d in documents[: PASSAGES * (1 + target.per_position)]]
        return chosen

    def structured_units(self) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """Without labels: the units whose values fall most clearly into two groups."""
        feature, x = list(self.trained.of_documents.items())[-1]
        ordered = np.sort(x, axis=0).astype(np.float64)
        count = len(x)
        left = np.arange(1, count)[:, None]
        # Otsu's measure: the share of variance that the best cut explains (0.64 if normal).
        between = (ordered - ordered.mean(0)).cumsum(0)[:-1] ** 2 / (left * (count - left))
        between[(np.minimum(left, count - left) < count / 50).ravel()] = 0  # not for a few outliers
        structure = between.max(0) / (ordered.var(0) + 1e-12)
        listed = []
        for unit in np.argsort(-structure, kind="stable")[:LISTED_UNITS].tolist():
            cut, ranked = between[:, unit].argmax(), np.argsort(x[:, unit], kind="stable")
            ends = {"most": ranked[::-1][:PASSAGES], "least": ranked[:PASSAGES]}
            found: dict[str, Any] = {
                "unit": unit,
                "feature": feature,
                "structure": float(structure[unit]),
                "sign": 1,
                "threshold": float(ordered[cut : cut + 2, unit].mean()),
                **{
                    end: [self.documents[at].text[:SHOWN_CHARS] for at in ends[end]] for end in ends
                },
            }
            captioned = [
                (f"excites it {end}", self.documents[at]) for end in ends for at in ends[end]
            ]
            listed.append((found, {"passages": colour(self.model, captioned, feature, [found])}))
        return listed
