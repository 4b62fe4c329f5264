"""A corpus as the bytes that a language model reads."""

from collections.abc import Iterable

from textnets.corpus.framing import frame
from textnets.corpus.manifest import Corpus
from textnets.features.ragged import Ragged, Shards, byte_rows

VALIDATION_BYTES = 2**18  # the same for every language model, so that their scores compare


def training_bytes(corpus: Corpus, fraction: float) -> Shards[Ragged]:
    chosen = corpus.training_shards(fraction)

    def load(number: int) -> Ragged:
        shard, rows = chosen[number]
        return byte_rows(map(frame, corpus.read(shard)["text"][:rows].to_pylist()))

    sizes = [
        shard.bytes if rows == shard.rows else len(load(number).values)
        for number, (shard, rows) in enumerate(chosen)
    ]
    return Shards(sizes, load)


def validation_bytes(texts: Iterable[str]) -> Ragged:
    documents, left = [], VALIDATION_BYTES
    for text in texts:
        # Each is cut, so that one huge text cannot be all of validation.
        documents.append(frame(text)[: VALIDATION_BYTES // 32])
        if (left := left - len(documents[-1])) <= 0:
            break
    return byte_rows(documents)
