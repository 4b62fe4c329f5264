"""The texts that a model has learned from, as hashes, so that no score includes them."""

import json
import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import safetensors.numpy

from textnets.errors import UserError

logger = logging.getLogger(__name__)

LEARNED_FILE = "learned.safetensors"
FEWEST_UNSEEN_ROWS = 10
SKETCH_BYTES = 64
MOST_SKETCHES = 5_000_000  # 320 MB. A corpus is shuffled, so its first texts are a random sample.


def _no_keys() -> np.ndarray:
    return np.zeros(0, np.int64)


def _no_sketches() -> np.ndarray:
    return np.zeros((0, SKETCH_BYTES), np.uint8)


@dataclass(frozen=True, eq=False)
class LearnedTexts:
    keys: np.ndarray = field(default_factory=_no_keys)  # sorted and distinct
    sketches: np.ndarray = field(default_factory=_no_sketches)  # by which near copies are found
    unknown: tuple[str, ...] = ()  # the models behind this one whose texts were never recorded
    # A cross-validated classifier keeps what it said of each text while a fold held that text out.
    fold_keys: np.ndarray = field(default_factory=_no_keys)
    fold_probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    @classmethod
    def of(
        cls, parts: Iterable[tuple[np.ndarray, np.ndarray]], unknown: Iterable[str] = ()
    ) -> "LearnedTexts":
        """Each part has some texts' keys and their sketches."""
        all_keys, all_sketches, room = [_no_keys()], [_no_sketches()], MOST_SKETCHES
        for keys, sketches in parts:
            all_keys.append(keys)
            all_sketches.append(sketches[:room][sketches[:room].any(1)])
            room -= len(all_sketches[-1])
        keys = np.concatenate(all_keys)
        keys.sort()  # In place, since np.unique would need several times the memory.
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        return cls(keys[is_first], np.vstack(all_sketches), tuple(dict.fromkeys(unknown)))

    @classmethod
    def union(cls, parts: Iterable["LearnedTexts"]) -> "LearnedTexts":
        # The smallest comes first, so that a huge one cannot take all the room for sketches.
        listed = list(parts)
        by_size = sorted(listed, key=lambda part: len(part.keys))
        # A run often learns the same texts as its parent or source.
        distinct = [
            part
            for at, part in enumerate(by_size)
            if not any(larger.covers(part) for larger in by_size[at + 1 :])
        ]
        unknown = (name for part in listed for name in part.unknown)
        return cls.of(((part.keys, part.sketches) for part in distinct), unknown)

    def covers(self, other: "LearnedTexts") -> bool:
        has_sketches = len(other.sketches) <= len(self.sketches) < MOST_SKETCHES
        return has_sketches and bool(self.contains(other.keys).all())

    def contains(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.zeros(len(keys), bool)
        return self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys

    def to_bytes(self) -> bytes:
        unknown = np.frombuffer(json.dumps(self.unknown).encode(), np.uint8)
        return safetensors.numpy.save(vars(self) | {"unknown": unknown})

    @classmethod
    def from_bytes(cls, content: bytes) -> "LearnedTexts":
        arrays = safetensors.numpy.load(content)
        unknown = tuple(json.loads(arrays.pop("unknown").tobytes()))
        return cls(unknown=unknown, **arrays)


def check_left_out(left_out: int, total: int, what: str, remedy: str) -> None:
    """Says how many of the rows to be scored were learned from, and refuses if too few remain."""
    if total - left_out < min(FEWEST_UNSEEN_ROWS, total / 2):
        raise UserError(
            f"Of the {total:,} {what}, {left_out:,} are the same, or nearly, as a text that the "
            "model or one that it builds on has learned from. "
            f"That leaves too few to score. {remedy}."
        )
    if left_out:
        logger.info(
            "Leaving out %s of the %s %s: the model, or one that it builds on, has learned from "
            "their texts or from near copies.",
            *(f"{left_out:,}", f"{total:,}", what),
        )


def warn_of_unknown_texts(learned: LearnedTexts) -> None:
    if learned.unknown:
        logger.warning(
            "There is no record of the texts that %s learned from. If these are among them, the "
            "scores are too good.",
            " or ".join(learned.unknown),
        )
