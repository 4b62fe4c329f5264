"""A whole probe: from a model, documents and concepts to findings, and exhibits for the report."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from textnets.bundle import Model, untrained_twin, with_units
from textnets.corpus.splitting import TEST
from textnets.errors import UserError
from textnets.models.char_lm import CharLM
from textnets.models.lm_inference import LANES
from textnets.probing.activations import Activations, extract
from textnets.probing.concepts import NO, YES, Rows, Target, is_per_byte, targets_of
from textnets.probing.controls import NGRAM_STRENGTH, Ngrams
from textnets.probing.documents import Document
from textnets.probing.passages import SHOWN_CHARS, colour
from textnets.probing.search import Problem, part_of
from textnets.probing.steering import Steering
from textnets.probing.verdict import investigate

MOST_BYTES, MOST_BYTE_VALUES = 40_000, 2**26  # sampled bytes, and bytes times units
BATCH_DOCUMENTS = 1024
RANGE_TEXTS, RANGE_CHARS = 64, 256  # enough to see the range of each unit's state
LISTED_UNITS, PASSAGES = 8, 2  # passages for each class, or each extreme
Batch = tuple[Sequence[Document], Sequence[np.ndarray]]


class Extractor:
    """Activations of the trained model and of its untrained twin."""

    def __init__(self, model: Model) -> None:
        self.models = model, untrained_twin(model)
        self.models[1]._network.to(next(model._network.parameters()).device)

    def __call__(self, batch: Batch) -> tuple[Activations, ...]:
        return tuple(extract(model, *batch) for model in self.models)


@dataclass
class Study:
    model: Model
    documents: list[Document]
    concepts: Sequence[str]
    seed: int
    _ngrams: dict[bool, Ngrams] = field(default_factory=dict)  # both by `per_byte`
    _steerings: dict[bool, Steering[Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Refuses what cannot be probed, before any long work."""
        self.network = with_units(self.model)
        byte_limit = 0
        if per_byte := list(filter(is_per_byte, self.concepts)):
            if not isinstance(self.network, CharLM):
                raise UserError(
                    f"{per_byte[0]} is about single bytes, and a {self.model.kind} reads whole "
                    "documents. Probe it for sentiment or label, or probe a language model."
                )
            byte_limit = min(MOST_BYTES, MOST_BYTE_VALUES // self.network.num_units)
        if len(self.documents) < 2:
            raise UserError("The data has fewer than two texts to probe. Give --data more.")
        self.byte_rows = Rows.of_bytes(self.documents, byte_limit, self.seed)
        self.targets = [
            t for c in self.concepts for t in targets_of(c, self.documents, self.byte_rows)
        ]

    @cached_property
    def _dealt(self) -> list[np.ndarray]:
        """Texts of like length keep a model's lanes full, so they are dealt out in such groups."""
        longest_first = np.argsort([-len(d.text) for d in self.documents], kind="stable")
        count = -(-len(longest_first) // BATCH_DOCUMENTS)
        batch = np.arange(len(longest_first)) // LANES % count
        return [longest_first[batch == number] for number in range(count)]

    def batches(self) -> list[Batch]:
        positions = self.byte_rows.positions_by_document(len(self.documents))
        return [
            ([self.documents[at] for at in rows], [positions[at] for at in rows])
            for rows in self._dealt
        ]

    def receive(self, extracted: Sequence[tuple[Activations, ...]]) -> None:
        place = np.concatenate(self._dealt).argsort()  # of each document, among the results
        byte_place = place[self.byte_rows.document].argsort(kind="stable").argsort()
        self.trained, self.untrained = (
            Activations.joined(part, place, byte_place) for part in zip(*extracted, strict=True)
        )

    def _steering(self, per_byte: bool) -> Steering[Any]:
        assert isinstance(self.network, CharLM)
        if per_byte not in self._steerings:
            sample = [replace(d, text=d.text[:RANGE_CHARS]) for d in self.documents[:RANGE_TEXTS]]
            states = extract(self.model, sample, [np.arange(len(d.framed)) for d in sample])
            self._steerings[per_byte] = Steering(
                self.network, states.of_bytes, self._ngrams[per_byte].of_texts, self.seed
            )
        return self._steerings[per_byte]

    def finding(self, target: Target) -> tuple[dict[str, Any], dict[str, Any]]:
        """The finding, and what the report shows beside it."""
        if target.per_byte not in self._ngrams:
            self._ngrams[target.per_byte] = Ngrams(self.documents, target.rows)
        ngrams = self._ngrams[target.per_byte]
        surface = Problem.of(ngrams.matrix, target).fit(NGRAM_STRENGTH)
        trained, untrained = (
            a.of_bytes if target.per_byte else a.of_documents
            for a in (self.trained, self.untrained)
        )
        finding = investigate(target, trained, untrained, surface, self.seed)
        best, test = finding["best_unit"], part_of(target, TEST)

        def judge(encoded: tuple[Any, np.ndarray]) -> np.ndarray:
            rows, owners = encoded
            chances = surface.model.predict_proba(rows)[:, YES]
            return np.bincount(owners, chances) / np.bincount(owners)

        if isinstance(self.network, CharLM):
            steering = self._steering(target.per_byte)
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
        for side in (YES,) if target.per_byte else (YES, NO):
            rows = test[target.y[test] == side]
            if target.rows.position is not None:  # those where the concept shows early come first
                rows = rows[np.argsort(target.rows.position[rows] > SHOWN_CHARS, kind="stable")]
            documents = [self.documents[at] for at in dict.fromkeys(target.rows.document[rows])]
            if not target.per_byte:
                documents.sort(key=lambda d: not SHOWN_CHARS / 3 < len(d.text) <= SHOWN_CHARS)
            caption = "test text" if target.per_byte else target.classes[side]
            chosen += [(caption, d) for d in documents[: PASSAGES * (1 + target.per_byte)]]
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
