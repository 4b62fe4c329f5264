"""Concepts as yes-or-no targets, for whole documents or for single positions."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from textnets.errors import UserError, suggest
from textnets.io.readers.columns import parse_rating
from textnets.models.probeable import Probeable
from textnets.probing.documents import Document, Span

logger = logging.getLogger(__name__)

FEWEST = (6, 1, 3)  # examples of each class, in the training, validation and test parts
MOST_CLASSES = 100
NO, YES, NEITHER = 0, 1, -1
_POSITIVE, _NEGATIVE = {"pos", "positive", "good"}, {"neg", "negative", "bad"}


@dataclass(frozen=True)
class Rows:
    """What a probe's rows are: documents, or sampled positions in the order of their documents."""

    document: np.ndarray
    split: np.ndarray
    position: np.ndarray | None = None  # among the model's positions in the document
    character: np.ndarray | None = None  # the last one that the position reads
    byte: np.ndarray | None = None  # likewise, in the text as UTF-8

    @classmethod
    def of_documents(cls, documents: Sequence[Document]) -> "Rows":
        return cls(np.arange(len(documents)), np.array([d.split for d in documents]))

    @classmethod
    def of_positions(
        cls, model: Probeable, documents: Sequence[Document], limit: int, seed: int
    ) -> "Rows":
        """A sample of those that read some of the text."""
        ends = np.cumsum([_places(model, d.text).shape[1] if limit else 0 for d in documents])
        drawn = np.random.default_rng(seed).choice(ends[-1], min(limit, ends[-1]), replace=False)
        drawn.sort()
        document = np.searchsorted(ends, drawn, side="right")
        chosen = _by_document(drawn - np.append(0, ends)[document], document, len(documents))
        places = [
            _places(model, d.text)[:, at]
            for d, at in zip(documents, chosen, strict=True)
            if len(at)
        ]
        split = cls.of_documents(documents).split[document]
        return cls(document, split, *np.hstack([np.zeros((3, 0), int), *places]))

    def positions_by_document(self, count: int) -> list[np.ndarray]:
        assert self.position is not None
        return _by_document(self.position, self.document, count)


def _by_document(values: np.ndarray, document: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(values, np.searchsorted(document, np.arange(1, count)))


def _places(model: Probeable, text: str) -> np.ndarray:
    """(3, positions that read some of the text): each one's number, last character and byte."""
    spans = model.spans(text)
    assert spans is not None
    position = np.flatnonzero(spans[:, 1] > spans[:, 0])
    end, encoded = spans[position, 1], np.frombuffer(text.encode(), np.uint8)
    byte_starts = np.append(np.flatnonzero(encoded & 0xC0 != 0x80), len(encoded))
    # Of positions that share a character, only the last has read all of its bytes.
    later = np.searchsorted(end, end, side="right") - 1 - np.arange(len(end))
    return np.stack([position, end - 1, byte_starts[end] - 1 - later])


@dataclass(frozen=True)
class Target:
    name: str
    classes: tuple[str, str]  # what NO and YES stand for
    rows: Rows
    y: np.ndarray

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


def is_per_position(concept: str) -> bool:
    """Also refuses a concept that does not exist."""
    if concept.startswith("regex:"):
        try:
            re.compile(concept.removeprefix("regex:"))
        except re.error as error:
            raise UserError(f"{concept} is not a regular expression: {error}. Mend it.") from None
    elif concept not in ("sentiment", "label", "pos"):
        known = ("sentiment", "label", "pos", "regex:PATTERN")
        raise UserError(f"There is no concept {concept}. {suggest(concept, known)}")
    return concept not in ("sentiment", "label")


def _polarity(documents: Sequence[Document]) -> tuple[tuple[str, str], list[int]]:
    labels = {d.label for d in documents if d.label is not None}
    numbers = [d.rating for d in documents]
    if len(set(numbers) - {None}) < 2 and all(parse_rating(label) is not None for label in labels):
        numbers = [parse_rating(d.label) for d in documents]
    values = sorted(number for number in set(numbers) if number is not None)
    if len(values) == 2 or (len(values) == 3 and values == [-1, 0, 1]):
        sides = {values[0]: NO, values[-1]: YES}
    elif len(values) > 2 and values[0] >= 1 and values[-1] <= 5:
        sides = {value: YES if value >= 4 else NO if value <= 2 else NEITHER for value in values}
    else:
        named = {
            x: int(x.lower() in _POSITIVE) for x in labels if x.lower() in _POSITIVE | _NEGATIVE
        }
        if len(set(named.values())) == 2:
            return ("negative", "positive"), [named.get(d.label or "", NEITHER) for d in documents]
        if len(labels) != 2:
            raise UserError(
                "Sentiment needs ratings of 1 to 5 stars, or a rating or label with two "
                "values, and this data has neither. Name such a column with --rating-column."
            )
        first, second = sorted(labels)
        return (first, second), [
            {first: NO, second: YES}.get(d.label or "", NEITHER) for d in documents
        ]
    return ("negative", "positive"), [
        NEITHER if n is None else sides.get(n, NEITHER) for n in numbers
    ]


def character_tags(text: str, spans: Iterable[Span]) -> np.ndarray:
    """The tag of each character, or the empty string."""
    tags = np.full(len(text), "", dtype=object)
    for start, end, tag in spans:
        tags[start:end] = tag
    return tags


def _sampled_tags(concept: str, documents: Sequence[Document], rows: Rows) -> np.ndarray:
    def spans(document: Document) -> Iterable[Span]:
        if concept == "pos":
            return document.tags
        return (
            (*m.span(), "match") for m in re.finditer(concept.removeprefix("regex:"), document.text)
        )

    assert rows.character is not None
    characters = _by_document(rows.character, rows.document, len(documents))
    return np.concatenate(
        [
            character_tags(d.text, spans(d))[at]
            for d, at in zip(documents, characters, strict=True)
            if len(at)
        ]
    )


def _each_against_the_rest(
    concept: str, values: np.ndarray, rows: Rows, remedy: str
) -> Iterator[Target]:
    classes = sorted(set(values) - {""})
    if not 2 <= len(classes) <= MOST_CLASSES:
        raise UserError(
            f"The {concept} concept needs 2 to {MOST_CLASSES} classes, and this data has "
            f"{len(classes)}. {remedy}."
        )
    for value in classes[1:] if len(classes) == 2 else classes:
        y = np.where(values == "", NEITHER, values == value)
        name, rest = (concept, classes[0]) if len(classes) == 2 else (f"{concept}:{value}", "other")
        yield Target(name, (rest, value), rows, y)


def targets_of(concept: str, documents: Sequence[Document], position_rows: Rows) -> list[Target]:
    rows = Rows.of_documents(documents)
    if concept == "sentiment":
        classes, y = _polarity(documents)
        targets = [Target(concept, classes, rows, np.array(y))]
    elif concept == "label":
        labels = np.array([d.label or "" for d in documents], dtype=object)
        targets = list(_each_against_the_rest(concept, labels, rows, "Choose with --label-column"))
    elif concept == "pos":
        tags = _sampled_tags(concept, documents, position_rows)
        targets = list(
            _each_against_the_rest(concept, tags, position_rows, "Give --data a .conllu file")
        )
    else:
        matched = _sampled_tags(concept, documents, position_rows) != ""
        targets = [Target(concept, ("outside", "inside"), position_rows, matched.astype(int))]
    rare = [target.name for target in targets if not target.has_enough]
    if len(rare) == len(targets):
        raise UserError(
            f"Too few examples for {concept}: each side needs {FEWEST[0]} to train on, "
            f"{FEWEST[1]} to validate and {FEWEST[2]} to test. Add data, or raise --max-documents."
        )
    if rare:
        logger.warning("Too few examples to probe: %s.", ", ".join(rare))
    return [target for target in targets if target.has_enough]
