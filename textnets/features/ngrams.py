"""The word and character n-grams of many texts at once. Stored models depend on their hashes."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from textnets.features.ragged import Ragged

BUCKETS = 2**23  # for each kind of n-gram
FIRST_PAIR, FIRST_CHARACTERS, ALL_BUCKETS = BUCKETS, 2 * BUCKETS, 3 * BUCKETS  # words start at 0
LONGEST_WORD = 40  # only this much of a word gives character n-grams
MOST_NGRAM_TOKENS = 20_000
BATCH_CHARS = 32_000  # A batch's arrays then stay in a core's cache.
_ONES = 0xFFFFFFFF
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.uint32)


def character_buckets(words: Sequence[str], longest: int, seed: int) -> Ragged:
    """For each word between two spaces, the `zlib.crc32` of every run of 2 to `longest` characters.

    All runs grow by a character together, since a call to zlib for each would be most of the time
    that a prediction takes. An empty word has none.
    """
    padded = [f" {word[:LONGEST_WORD]} " if word else "" for word in words]
    lengths = np.array(list(map(len, padded)), np.int64)
    ends, count = lengths.cumsum(), int(lengths.sum())
    content = np.frombuffer(("".join(padded) + " " * longest).encode(), np.uint8)
    starts = np.flatnonzero(content & 0xC0 != 0x80)  # of the characters
    widths, crc = np.diff(starts), np.full(count, seed ^ _ONES, np.uint32)
    hashes = np.empty((count, longest), np.uint32)
    for last in range(longest):
        first_byte, width = starts[last : last + count], widths[last : last + count]
        for byte in range(width.max(initial=0)):
            taken = content.take(first_byte + byte, mode="clip")
            crc = np.where(
                byte < width, _CRC_TABLE.take(taken ^ crc.astype(np.uint8)) ^ (crc >> 8), crc
            )
        hashes[:, last] = ~crc
    is_whole = np.arange(2, longest + 1) <= (ends.repeat(lengths) - np.arange(count))[:, None]
    runs = (lengths[:, None] - np.arange(1, longest)).clip(0).sum(1)
    return Ragged(hashes[:, 1:][is_whole] % BUCKETS + FIRST_CHARACTERS, np.append(0, runs.cumsum()))


@dataclass(frozen=True)
class TokenBatch:
    """Documents end to end. What depends on a token alone is computed once for each spelling."""

    spellings: list[str]
    lower_case: list[str]
    documents: int
    # These three have an entry for each token.
    spelling: np.ndarray
    document: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[list[str]]) -> "TokenBatch":
        numbers: dict[str, int] = defaultdict(itertools.count().__next__)
        spelling = np.fromiter(map(numbers.__getitem__, itertools.chain(*documents)), np.int64)
        lengths = np.array(list(map(len, documents)), np.int64)
        document = np.arange(len(documents)).repeat(lengths)
        position = np.arange(len(document)) - (lengths.cumsum() - lengths)[document]
        lower_case = list(map(str.lower, numbers))
        return cls([*numbers], lower_case, len(documents), spelling, document, position)

    def offsets(self, document: np.ndarray) -> np.ndarray:
        """Where each document begins, among entries that are sorted by `document`."""
        return np.searchsorted(document, np.arange(self.documents + 1))

    def ngrams(self, meaning: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """For every word, pair of words and run of characters: the `meaning` of its bucket, and
        the number of its first token in the batch."""
        tokens = np.flatnonzero(self.position < MOST_NGRAM_TOKENS)
        spelling, seconds = self.spelling[tokens], tokens[self.position[tokens] > 0]
        hashes = np.array([zlib.crc32(word.encode()) for word in self.lower_case], np.int64)
        pairs = hashes[self.spelling[seconds - 1]] * 1_000_003 + hashes[self.spelling[seconds]]
        found = [
            (meaning(hashes % BUCKETS)[spelling], tokens),
            (meaning((pairs >> 5) % BUCKETS + FIRST_PAIR), seconds - 1),
        ]
        # A first capital may only start a sentence. A later one marks a name or a shout.
        marked = [
            word if word != lower and word[1:] != word[1:].lower() else ""
            for word, lower in zip(self.spellings, self.lower_case, strict=True)
        ]
        for runs in (character_buckets(self.lower_case, 5, 0), character_buckets(marked, 4, 1)):
            by_token = Ragged(meaning(runs.values), runs.offsets).take(spelling)
            found.append((by_token.values, tokens.repeat(by_token.lengths)))
        meanings, first_tokens = map(np.concatenate, zip(*found, strict=True))
        return meanings, first_tokens

    def buckets(self) -> Ragged:
        """Each document's, in order, and each one once."""
        buckets, tokens = self.ngrams(lambda buckets: buckets)
        keys = np.sort(self.document[tokens] * ALL_BUCKETS + buckets)
        document, distinct = np.divmod(keys[np.diff(keys, prepend=-1) > 0], ALL_BUCKETS)
        return Ragged(distinct.astype(np.int32), self.offsets(document))
