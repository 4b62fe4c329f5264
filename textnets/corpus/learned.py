"""The texts that a model has learned from, as keys, so that no score includes them."""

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


def _no_keys() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class LearnedTexts:
    keys: np.ndarray = field(default_factory=_no_keys)  # sorted and distinct
    unknown: tuple[str, ...] = ()  # the models behind this one whose texts were never recorded
    # A cross-validated classifier keeps what it said of each text while a fold held that text out.
    fold_keys: np.ndarray = field(default_factory=_no_keys)
    fold_probabilities: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], unknown: Iterable[str] = ()) -> "LearnedTexts":
        keys = np.concatenate([_no_keys(), *parts])
        keys.sort()  # In place, since np.unique would need several times the memory.
        is_first = np.ones(len(keys), bool)
        is_first[1:] = keys[1:] != keys[:-1]
        return cls(keys[is_first], tuple(dict.fromkeys(unknown)))

    @classmethod
    def union(cls, parts: Iterable["LearnedTexts"]) -> "LearnedTexts":
        listed = list(parts)
        return cls.of((p.keys for p in listed), (name for p in listed for name in p.unknown))

    def contains(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.zeros(len(keys), bool)
        return self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys

    def __contains__(self, key: int) -> bool:
        return bool(self.contains(np.array([key]))[0])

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
            f"Of the {total:,} {what}, {left_out:,} have a text that the model, or one that it "
            f"builds on, has learned from. That leaves too few to score. {remedy}."
        )
    if left_out:
        logger.info(
            "Leaving out %s of the %s %s: the model, or one that it builds on, has learned from "
            "their texts.",
            *(f"{left_out:,}", f"{total:,}", what),
        )


def warn_of_unknown_texts(learned: LearnedTexts) -> None:
    if learned.unknown:
        logger.warning(
            "There is no record of the texts that %s learned from. If these are among them, the "
            "scores are too good.",
            " or ".join(learned.unknown),
        )
