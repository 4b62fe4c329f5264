"""A whole probe: from a model, documents and concepts to findings, and exhibits for the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from textnets.corpus.polarity import NO, YES
from textnets.corpus.splitting import TEST
from textnets.errors import UserError
from textnets.models.probeable import (
    Activations,
    Probeable,
    Steerable,
    choose_site,
    has_positions,
    related_sites,
)
from textnets.models.provenance import Direction
from textnets.probing.concepts import PART_OF_SPEECH, Concept, Target, targets_of
from textnets.probing.controls import NGRAM_STRENGTH, Ngrams
from textnets.probing.directions import Steering, find_direction, steerable_sites
from textnets.probing.documents import Document
from textnets.probing.passages import SHOWN_CHARS, Passage, colour
from textnets.probing.results import Finding
from textnets.probing.rows import Batch, ProbeRows, bytes_for_a_row, join_activations
from textnets.probing.search import Problem, part_of
from textnets.probing.verdict import investigate

MOST_POSITIONS, POSITION_BYTES = 40_000, 2**30  # sampled positions, and the memory for them
DOCUMENT_BYTES = 2**33
BATCH_DOCUMENTS, BATCH_BYTES, ALIKE_DOCUMENTS = 1024, 2**27, 128
RANGE_TEXTS, RANGE_CHARS = 64, 256  # enough to see the range of each unit's state
PASSAGES = 2  # for each class
MOST_STEERED = 4  # targets of one probe, since the search for each writes many samples


@dataclass(frozen=True)
class Exhibit:
    """What the report shows beside a finding."""

    values: list[np.ndarray]  # the best unit's on the test part, for each side
    passages: list[Passage]
    direction: Direction | None = None


def sites_for(model: Probeable, concept: Concept, site: str | None = None) -> list[str]:
    """Those that can hold the concept: all of them, or `site` and those related to it."""
    per_position, names = concept.per_position, list(model.sites)
    if per_position and not has_positions(model):
        raise UserError(
            f"{concept.name} is about single bytes or tokens, and this model reads whole "
            "documents. Probe it for sentiment or label, or probe a language model."
        )
    if site:
        chosen = choose_site(model, site, per_position)
        names = [chosen] if chosen == site else related_sites(model, site)
    return [name for name in names if model.sites[name].per_position == per_position]


@dataclass
class Study:
    model: Probeable
    documents: list[Document]
    concepts: Sequence[Concept]
    seed: int
    site: str | None = None  # or else validation chooses among them all
    _ngrams: dict[bool, Ngrams] = field(default_factory=dict)  # by `per_position`
    _steerings: dict[bool, list[tuple[Steerable, Steering[Any]]]] = field(
        default_factory=lambda: {False: [], True: []}
    )

    def __post_init__(self) -> None:
        """Refuses what cannot be probed, before any long work."""
        by_position = [concept for concept in self.concepts if concept.per_position]
        sites = {c.per_position: sites_for(self.model, c, self.site) for c in self.concepts}
        of_positions, of_documents = sites.get(True, []), sites.get(False, [])
        self.sites = of_documents + of_positions
        self._document_bytes = bytes_for_a_row(self.model, of_documents)
        if (size := self._document_bytes * len(self.documents)) > DOCUMENT_BYTES:
            raise UserError(
                f"Every site's units would take {size / 2**30:.0f} GiB for these texts. "
                "Name one with --site, or lower --max-documents."
            )
        limit = by_position and POSITION_BYTES // max(bytes_for_a_row(self.model, of_positions), 1)
        self.position_rows = ProbeRows.of_positions(
            self.model,
            self.documents,
            min(limit or 0, MOST_POSITIONS),
            self.seed,
            by_position == [PART_OF_SPEECH],
        )
        self.targets = [
            t for c in self.concepts for t in targets_of(c, self.documents, self.position_rows)
        ]

    @cached_property
    def _dealt(self) -> list[np.ndarray]:
        """Texts of like length keep a model's batches full, so they are dealt out together."""
        longest_first = np.argsort([-len(d.text) for d in self.documents], kind="stable")
        size = min(
            BATCH_DOCUMENTS, max(BATCH_BYTES // max(self._document_bytes, 1), ALIKE_DOCUMENTS)
        )
        count = -(-len(longest_first) // size)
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

    def _steering(self, site: str, per_position: bool) -> Steering[Any] | None:
        if (model := self.model.steering(site)) is None:
            return None
        for known, steering in self._steerings[per_position]:
            if known == model:  # sites that hold the same units share their samples
                return steering
        texts = [d.text[:RANGE_CHARS] for d in self.documents[:RANGE_TEXTS]]
        steering = Steering(model, texts, self._ngrams[per_position].of_texts, self.seed)
        self._steerings[per_position].append((model, steering))
        return steering

    def finding(
        self, target: Target, say: Callable[[str], None] = lambda _phase: None
    ) -> tuple[Finding, Exhibit]:
        if target.per_position not in self._ngrams:
            self._ngrams[target.per_position] = Ngrams(self.documents, target.rows)
        ngrams = self._ngrams[target.per_position]
        surface = Problem.of(ngrams.matrix, target).fit(NGRAM_STRENGTH)
        trained, untrained = (
            a.of_positions if target.per_position else a.of_documents
            for a in (self.trained, self.untrained)
        )
        finding = investigate(target, trained, untrained, surface, self.seed, say)
        best, test = finding.best_unit.rule, part_of(target, TEST)

        def judge(encoded: tuple[Any, np.ndarray]) -> np.ndarray:
            rows, owners = encoded
            chances = surface.model.predict_proba(rows)[:, YES]
            return np.bincount(owners, chances) / np.bincount(owners)

        if steering := self._steering(finding.feature, target.per_position):
            say("clamping units")
            clamping = steering.measure(best.unit, best.sign, judge)
            finding = replace(finding, controls=replace(finding.controls, steering=clamping))
        direction, sites = (
            None,
            {k: x for k, x in steerable_sites(self.model).items() if k in trained},
        )
        if sites and not finding.verdict.is_rejection and len(self.targets) <= MOST_STEERED:
            direction, steered = find_direction(
                self.model, self.documents, target, trained, self.seed, say
            )
            finding = replace(finding, steering=steered)
        values = (
            Problem.of(trained[finding.feature][:, [best.unit]], target).only([0]).x[TEST][:, 0]
        )
        examples = self._examples(target)
        return finding, Exhibit(
            [values[target.y[test] == side] for side in (NO, YES)],
            colour(self.model, examples, finding.feature, finding.unit_details, target.spans),
            direction,
        )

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
