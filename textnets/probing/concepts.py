"""Concepts as yes-or-no targets, for whole documents or for single positions."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import regex

from textnets.corpus.polarity import NEITHER, NO, YES, agreed, polarity
from textnets.errors import UserError, suggest
from textnets.probing.documents import Document, Sampler, Span
from textnets.probing.rows import ProbeRows, by_document

logger = logging.getLogger(__name__)

FEWEST = (6, 1, 3)  # examples of each class, in the training, validation and test parts
MOST_CLASSES = 100
PATTERN_SECONDS = 10  # for all of a sample


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, str]  # what NO and YES stand for
    rows: ProbeRows
    y: np.ndarray
    spans: Callable[[Document], Iterable[Span]] = lambda _document: ()  # where it is true

    @property
    def per_position(self) -> bool:
        return self.rows.position is not None

    @property
    def has_enough(self) -> bool:
        return all(
            ((self.y == value) & (self.rows.split == split)).sum() >= fewest
            for split, fewest in enumerate(FEWEST)
            for value in (NO, YES)
        )


@dataclass(frozen=True)
class Concept:
    name: str
    per_position: bool
    reads: Literal["ratings", "labels", "tags", "text"]  # which part of the data says where it is
    targets: Callable[[Sequence[Document], ProbeRows], Iterable[Target]]  # given sampled positions


def character_tags(text: str, spans: Iterable[Span]) -> np.ndarray:
    """The tag of each character, or the empty string."""
    tags = np.full(len(text), "", dtype=object)
    for start, end, tag in spans:
        tags[start:end] = tag
    return tags


def _matches(concept: str, documents: Sequence[Document]) -> dict[str, list[Span]]:
    """By text."""
    pattern, deadline = (
        regex.compile(concept.removeprefix("regex:")),
        time.monotonic() + PATTERN_SECONDS,
    )

    def spans(text: str) -> list[Span]:
        found = pattern.finditer(text, timeout=max(deadline - time.monotonic(), 1e-9))
        return [(*match.span(), "match") for match in found]

    try:
        return {document.text: spans(document.text) for document in documents}
    except TimeoutError:
        raise UserError(
            f"{concept} was still matching after {PATTERN_SECONDS} s. A repeat inside a repeat, as "
            r"in (\w+\s?)+, can take for ever. Write it without one, such as [\w\s]+."
        ) from None


def _sampled_tags(
    spans: Callable[[Document], Iterable[Span]], documents: Sequence[Document], rows: ProbeRows
) -> np.ndarray:
    assert rows.character is not None
    characters = by_document(rows.character, rows.document, len(documents))
    tags = [
        character_tags(d.text, spans(d))[at]
        for d, at in zip(documents, characters, strict=True)
        if len(at)
    ]
    return np.concatenate([np.zeros(0, object), *tags])


def _each_against_the_rest(
    concept: str,
    values: Sequence[Sequence[str]],
    rows: ProbeRows,
    remedy: str,
    are_sets: bool = False,
) -> Iterator[Target]:
    """A row is a yes for each of its values, and a no for the others."""
    classes = sorted({value for own in values for value in own})
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise UserError(
            f"The {concept} concept needs 2 to {MOST_CLASSES} classes, and this data has "
            f"{len(classes)}. {remedy}."
        )
    if len(classes) == 2 and not are_sets:
        y = np.array([agreed(map(classes.index, own)) for own in values])
        yield Target(concept, (classes[0], classes[1]), rows, y, partial(_tagged, classes[1]))
        return
    for value in classes:
        y = np.array([value in own if own or are_sets else NEITHER for own in values], int)
        yield Target(f"{concept}:{value}", ("other", value), rows, y, partial(_tagged, value))


def _tagged(tag: str, document: Document) -> list[Span]:
    return [span for span in document.tags if span[2] == tag]


def _matched(matches: Mapping[str, list[Span]], document: Document) -> list[Span]:
    return matches[document.text]


def _sentiment_targets(documents: Sequence[Document], _positions: ProbeRows) -> list[Target]:
    classes, y = polarity(documents)
    return [Target("sentiment", classes, ProbeRows.of_documents(documents), y)]


def _label_targets(documents: Sequence[Document], _positions: ProbeRows) -> Iterator[Target]:
    labels, are_sets = [d.labels for d in documents], all(d.multi_label for d in documents)
    rows = ProbeRows.of_documents(documents)
    return _each_against_the_rest("label", labels, rows, "Choose with --label-column", are_sets)


def _tag_targets(documents: Sequence[Document], positions: ProbeRows) -> Iterator[Target]:
    tags = [(tag,) if tag else () for tag in _sampled_tags(lambda d: d.tags, documents, positions)]
    return _each_against_the_rest("pos", tags, positions, "Give --data a .conllu file")


def _pattern_targets(
    name: str, documents: Sequence[Document], positions: ProbeRows
) -> list[Target]:
    spans = partial(_matched, _matches(name, documents))
    y = (_sampled_tags(spans, documents, positions) != "").astype(int)
    return [Target(name, ("outside", "inside"), positions, y, spans)]


SENTIMENT = Concept("sentiment", False, "ratings", _sentiment_targets)
LABEL_CONCEPT = Concept("label", False, "labels", _label_targets)
PART_OF_SPEECH = Concept("pos", True, "tags", _tag_targets)
_NAMED = {concept.name: concept for concept in (SENTIMENT, LABEL_CONCEPT, PART_OF_SPEECH)}


def concept_named(name: str) -> Concept:
    if name in _NAMED:
        return _NAMED[name]
    if not name.startswith("regex:"):
        raise UserError(f"There is no concept {name}. {suggest(name, [*_NAMED, 'regex:PATTERN'])}")
    try:
        regex.compile(name.removeprefix("regex:"))
    except regex.error as error:
        raise UserError(f"{name} is not a regular expression: {error}. Mend it.") from None
    return Concept(name, True, "text", partial(_pattern_targets, name))


def concepts_named(names: str | Iterable[str]) -> list[Concept]:
    return list(map(concept_named, dict.fromkeys([names] if isinstance(names, str) else names)))


def sampler_for(concepts: Iterable[Concept], seed: int) -> Sampler:
    return Sampler({concept.reads for concept in concepts}, seed)


def targets_of(
    concept: Concept, documents: Sequence[Document], position_rows: ProbeRows
) -> list[Target]:
    targets = list(concept.targets(documents, position_rows))
    rare = [target.name for target in targets if not target.has_enough]
    if len(rare) == len(targets):
        raise UserError(
            f"Too few examples for {concept.name}: each side needs {FEWEST[0]} to train on, "
            f"{FEWEST[1]} to validate and {FEWEST[2]} to test. Add data, or raise --max-documents."
        )
    if rare:
        logger.warning("Too few examples to probe: %s.", ", ".join(rare))
    return [target for target in targets if target.has_enough]
