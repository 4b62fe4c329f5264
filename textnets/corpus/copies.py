"""Near copies among texts, and the families that copies and groups make.

A family lies on one side of every split and fold, and counts once in an interval.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from textnets.corpus.learned import SKETCH_BYTES, LearnedTexts
from textnets.corpus.sketches import sketches_of
from textnets.corpus.text_keys import group_key, text_key
from textnets.io.rows import Row

# These are the shares of two sketches that agree.
RESEMBLING, COPY, FORMULAIC_COPY = 0.2, 0.4, 0.8
BACKGROUND_TEXTS, FEW_RESEMBLING = 2000, 5
BOILERPLATE_SHARE, FEWEST_WITH_BOILERPLATE = 0.25, 20  # of the background
MOST_IN_BUCKET = 8  # The rest of a large family is found through these.
LARGEST_FAMILY_SHARE, SMALL_FAMILY_ROWS = 0.1, 20
TEXTS_AT_ONCE = 2**14


class Signature(NamedTuple):
    """All that is needed to recognise a row's copies and its family."""

    key: int  # of its text
    owner: int  # the key of its group, or else of its text
    sketch: bytes

    @classmethod
    def of(cls, key: int, group: str | None, sketch: bytes) -> "Signature":
        return cls(key, key if group is None else group_key(group), sketch)


class Matches(NamedTuple):
    indexed: np.ndarray  # the number of each pair's text in the index
    other: np.ndarray
    agreement: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Matches"]) -> "Matches":
        return cls(*map(np.concatenate, zip(cls(*np.zeros((3, 0), int)), *parts, strict=True)))

    def where(self, mask: np.ndarray) -> "Matches":
        return Matches(*(column[mask] for column in self))


def _bands(sketches: np.ndarray) -> np.ndarray:
    """(bands, texts). Only texts that agree in all four places of some band are compared."""
    across = sketches.reshape(-1, 4, SKETCH_BYTES // 4).swapaxes(1, 2).reshape(-1, SKETCH_BYTES)
    return np.hstack([sketches, across]).view(np.uint32).T


def _agreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    # Counting the bits of eight bytes at once is several times faster than summing booleans.
    return np.bitwise_count((first == second).view(np.uint64)).sum(-1) / SKETCH_BYTES


class CopyIndex:
    """Holds the sketches of some texts, so that any number of others can be streamed past them."""

    def __init__(self, sketches: np.ndarray) -> None:
        self.sketches = sketches
        long = np.flatnonzero(sketches.any(1))
        bands = _bands(sketches[long])
        order = bands.argsort(axis=1, kind="stable")
        self.bands, self.texts = np.take_along_axis(bands, order, 1), long.astype(np.int32)[order]

    def _candidates(self, sketches: np.ndarray) -> Iterator[np.ndarray]:
        """Yields each pair as one number, whose high bits are the other text's."""
        for own, texts, asked in zip(self.bands, self.texts, _bands(sketches), strict=True):
            others = asked.argsort()  # A search in order is much faster.
            places = own.searchsorted(asked[others])
            for _ in range(MOST_IN_BUCKET):
                is_found = (places < len(own)) & (own.take(places, mode="clip") == asked[others])
                others, places = others[is_found], places[is_found]
                yield others << 32 | texts[places]
                places += 1

    def matches(self, sketches: np.ndarray) -> Matches:
        """Returns the pairs that may be copies. `confirmed` settles which are."""
        parts = []
        for start in range(0, len(sketches) if self.texts.size else 0, TEXTS_AT_ONCE):
            batch = sketches[start : start + TEXTS_AT_ONCE]
            other, indexed = divmod(np.unique(np.concatenate([*self._candidates(batch)])), 2**32)
            agreement = _agreement(self.sketches[indexed], batch[other])
            parts.append(Matches(indexed, start + other, agreement).where(agreement >= COPY))
        return Matches.join(parts)

    def confirmed(self, matches: Matches, background: np.ndarray) -> Matches:
        """Returns the pairs that are copies. `background` is a sample of all the texts."""
        background, least = background[background.any(1)], np.zeros(len(self.sketches))
        for text in np.unique(matches.indexed[matches.agreement < 1]):
            least[text] = _least_agreement(_agreement(background, self.sketches[text]))
        return matches.where(matches.agreement >= least[matches.indexed])


def _least_agreement(with_background: np.ndarray) -> float:
    """Returns how close a text's copy must be, given how close that text is to others."""
    close = (with_background >= COPY).sum()
    # What a large part of all texts share, such as a form's questions, tells no copy.
    if close > max(BOILERPLATE_SHARE * len(with_background), FEWEST_WITH_BOILERPLATE):
        return 1
    # A text made of stock phrases resembles many others, and is close to some of them by chance.
    resembling = (with_background >= RESEMBLING).sum() - close
    return FORMULAIC_COPY if resembling > max(close, FEW_RESEMBLING) else COPY


def joined_keys(keys: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns for each key the smallest one that the links from `first` to `second` join it to."""
    nodes, numbers = np.unique(np.concatenate([first, second, keys]), return_inverse=True)
    # Importing SciPy's connected_components would add a fifth to the time of a small `prepare`.
    links, roots = numbers[: 2 * len(first)].reshape(2, -1), np.arange(len(nodes))
    while ((ends := roots[links])[0] != ends[1]).any():
        np.minimum.at(roots, ends.max(0), ends.min(0))
        while (roots[roots] != roots).any():
            roots = roots[roots]
    return nodes[roots[numbers[2 * len(first) :]]]


def signatures_of(rows: Sequence[Row]) -> list[Signature]:
    sketches = sketches_of([row.text for row in rows])
    return [
        Signature.of(text_key(row.text), row.group, sketch.tobytes())
        for row, sketch in zip(rows, sketches, strict=True)
    ]


def _columns(signatures: Sequence[Signature]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    keys, owners = np.array([own[:2] for own in signatures], np.int64).reshape(-1, 2).T
    sketches = np.frombuffer(b"".join(own.sketch for own in signatures), np.uint8)
    return keys, owners, sketches.reshape(-1, SKETCH_BYTES)


def background_of(keys: np.ndarray, sketches: np.ndarray) -> np.ndarray:
    """Returns a random sample of the distinct texts, which does not depend on their order."""
    return sketches[np.unique(keys, return_index=True)[1][:BACKGROUND_TEXTS]]


def too_large(families: np.ndarray, rows: int) -> np.ndarray:
    """Returns the families that would make one part of so many rows unlike the others."""
    distinct, sizes = np.unique(families, return_counts=True)
    return distinct[sizes > max(LARGEST_FAMILY_SHARE * rows, SMALL_FAMILY_ROWS)]


def families_of(signatures: Sequence[Signature]) -> np.ndarray:
    """Returns a key for each row, which it shares with its copies and with its group."""
    if not signatures:
        return np.zeros(0, np.int64)
    keys, owners, sketches = _columns(signatures)
    index = CopyIndex(sketches)
    copies = index.confirmed(index.matches(sketches), background_of(keys, sketches))
    families = joined_keys(owners, owners[copies.indexed], owners[copies.other])
    # A few copies can chain most groups together. Those groups then stay families of their own.
    is_chained = (owners != keys) & np.isin(families, too_large(families, len(families)))
    return np.where(is_chained, owners, families)


def effective_count(families: np.ndarray) -> float:
    """Returns how many independent rows these are worth, if a family's rows all fare alike."""
    sizes = np.unique(families, return_counts=True)[1]
    return float(sizes.sum() ** 2 / max((sizes**2).sum(), 1))


def as_learned(signatures: Sequence[Signature]) -> LearnedTexts:
    keys, _, sketches = _columns(signatures)
    return LearnedTexts.of([(keys, sketches)])


def find_learned(signatures: Sequence[Signature], learned: LearnedTexts) -> np.ndarray:
    """Says for each row whether its text, or a near copy of it, is among the learned texts."""
    keys, _, sketches = _columns(signatures)
    found = learned.contains(keys)
    if not (len(keys) and len(learned.sketches)):
        return found
    index = CopyIndex(sketches)
    background = np.vstack([background_of(keys, sketches), learned.sketches[:BACKGROUND_TEXTS]])
    found[index.confirmed(index.matches(learned.sketches), background).indexed] = True
    # The index finds only the first few of a large family, so their own copies go with them.
    copies = index.confirmed(index.matches(sketches), background)
    found[copies.other[found[copies.indexed]]] = True
    return found
