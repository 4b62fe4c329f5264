"""What a probe's rows are, documents or positions in them, and reading a model's units for them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from textnets.models.probeable import Activations, Features, Probeable, has_positions
from textnets.probing.documents import Document

WIDE = 16_384  # units in all the sites read, above which they are kept in half precision
Batch = tuple[Sequence[Document], Sequence[np.ndarray]]  # and the positions to read in each


@dataclass(frozen=True)
class ProbeRows:
    """Positions are in the order of their documents."""

    document: np.ndarray
    split: np.ndarray
    family: np.ndarray  # numbered in the order in which they first occur
    position: np.ndarray | None = None  # among the model's positions in the document
    character: np.ndarray | None = None  # the last one that the position reads
    byte: np.ndarray | None = None  # likewise, in the text as UTF-8
    noun: str = "documents"

    @classmethod
    def of_documents(cls, documents: Sequence[Document]) -> "ProbeRows":
        numbers: dict[int, int] = {}
        family = np.array([numbers.setdefault(d.family_key, len(numbers)) for d in documents], int)
        return cls(np.arange(len(documents)), np.array([d.split for d in documents]), family)

    @classmethod
    def of_positions(
        cls,
        model: Probeable,
        documents: Sequence[Document],
        limit: int,
        seed: int,
        tagged_only: bool = False,
    ) -> "ProbeRows":
        """A sample of those that read some of the text."""
        used = [limit and (d.tags or not tagged_only) for d in documents]
        ends = np.cumsum(
            [
                _places(model, d.text).shape[1] if use else 0
                for d, use in zip(documents, used, strict=True)
            ]
        )
        drawn = np.random.default_rng(seed).choice(ends[-1], min(limit, ends[-1]), replace=False)
        drawn.sort()
        document = np.searchsorted(ends, drawn, side="right")
        chosen = by_document(drawn - np.append(0, ends)[document], document, len(documents))
        places = [
            _places(model, d.text)[:, at]
            for d, at in zip(documents, chosen, strict=True)
            if len(at)
        ]
        whole = cls.of_documents(documents)
        split, family = whole.split[document], whole.family[document]
        position, character, byte = np.hstack([np.zeros((3, 0), int), *places])
        return cls(document, split, family, position, character, byte, model.position_noun)

    def positions_by_document(self, count: int) -> list[np.ndarray]:
        assert self.position is not None
        return by_document(self.position, self.document, count)


def by_document(values: np.ndarray, document: np.ndarray, count: int) -> list[np.ndarray]:
    return np.split(values, np.searchsorted(document, np.arange(1, count)))


def _places(model: Probeable, text: str) -> np.ndarray:
    """(3, positions that read some of the text): each one's number, last character and byte."""
    spans = model.spans(text)
    position = np.flatnonzero(spans[:, 1] > spans[:, 0])
    end, encoded = spans[position, 1], np.frombuffer(text.encode(), np.uint8)
    byte_starts = np.append(np.flatnonzero(encoded & 0xC0 != 0x80), len(encoded))
    # Of positions that share a character, only the last has read all of its bytes.
    later = np.searchsorted(end, end, side="right") - 1 - np.arange(len(end))
    return np.stack([position, end - 1, byte_starts[end] - 1 - later])


def texts_for(model: Probeable, documents: Sequence[Document]) -> list[str]:
    cleaned = has_positions(model)
    return [document.text if cleaned else document.raw for document in documents]


def bytes_for_a_row(model: Probeable, sites: Sequence[str]) -> int:
    """To keep these sites of both models. A sparse one takes little, but is read whole."""
    widths = [model.sites[s].width // (8 if model.sites[s].sparse else 1) for s in sites]
    return 2 * sum(widths) * (2 if sum(widths) > WIDE else 4)


class Extractor:
    def __init__(self, model: Probeable, sites: Sequence[str]) -> None:
        self.models, self.sites = (model, model.untrained()), {s: model.sites[s] for s in sites}

    def _compact(self, features: Features) -> Features:
        is_wide = sum(x.shape[1] for x in features.values()) > WIDE
        largest = np.finfo(np.float16).max

        def compact(name: str, x: np.ndarray) -> Any:
            if self.sites[name].sparse:
                return scipy.sparse.csr_matrix(x)
            return x.clip(-largest, largest).astype(np.float16) if is_wide else x

        return {name: compact(name, x) for name, x in features.items()}

    def __call__(self, batch: Batch) -> tuple[Activations, ...]:
        found = (m.read(texts_for(m, batch[0]), batch[1], list(self.sites)) for m in self.models)
        return tuple(
            Activations(self._compact(a.of_documents), self._compact(a.of_positions)) for a in found
        )


def join_activations(
    parts: Sequence[Activations], document_rows: np.ndarray, position_rows: np.ndarray
) -> Activations:
    """The parts end to end, and of that the given rows. It empties them, to save memory."""

    def join(features: list[Features], rows: np.ndarray) -> Features:
        stack = {True: scipy.sparse.vstack, False: np.concatenate}
        return {
            name: stack[scipy.sparse.issparse(features[0][name])]([f.pop(name) for f in features])[
                rows
            ]
            for name in list(features[0])
        }

    return Activations(
        join([part.of_documents for part in parts], document_rows),
        join([part.of_positions for part in parts], position_rows),
    )
