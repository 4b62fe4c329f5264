"""Word vectors: read from a user's file, or trained with gensim."""

import logging
import os
import pickle
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from textnets.errors import UserError
from textnets.features.fitting.vector_lines import header_of, is_number, read_vector_lines
from textnets.io.readers.sources import Source
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder

logger = logging.getLogger(__name__)
Vectors = tuple[list[str], np.ndarray]
ONE_THREAD_WORDS = 1_000_000


@contextmanager
def _local_copy(location: Location) -> Iterator[str]:
    if location.is_local:
        yield location.path
        return
    with temporary_folder() as folder:
        path = folder / location.name
        with location.open() as remote, path.open("wb") as local:
            shutil.copyfileobj(remote, local)
        yield str(path)


def _through_gensim(location: Location, is_pickle: bool, limit: int) -> Vectors:
    from gensim.models import KeyedVectors
    from gensim.utils import SaveLoad

    with _local_copy(location) as path:
        if is_pickle:
            logger.warning(
                "%s is a gensim model, which is a pickle: use only files you trust.", path
            )
            loaded = getattr(model := SaveLoad.load(path), "wv", model)
        else:
            loaded = KeyedVectors.load_word2vec_format(
                path, binary=True, limit=limit, unicode_errors="replace"
            )
        words = [word for word in loaded.index_to_key[:limit] if word is not None]
        return words, np.asarray(loaded.vectors[: len(words)], np.float32)


def _is_binary(head: bytes) -> bool:
    first, second, *_ = (*head.split(b"\n", 2), b"")
    numbers = second.split()[1:]
    is_text = b"\0" not in head and sum(map(is_number, numbers)) >= len(numbers) / 2
    return bool(header_of(first.split())) and not is_text


def read_vectors(location: Location, limit: int) -> Vectors:
    """word2vec (binary or text), GloVe, or a gensim model: its first `limit` words."""
    with Source(location).open() as file:
        head = file.read(2**16)
    try:
        if (is_pickle := head.startswith(pickle.PROTO)) or _is_binary(head):
            words, vectors = _through_gensim(location, is_pickle, limit)
        else:
            words, vectors = read_vector_lines(Source(location), limit)
        if not vectors.size:
            raise ValueError("it holds none")
        if not (is_finite := np.isfinite(vectors).all(1)).all():
            row = is_finite.argmin()
            raise ValueError(f"word {row + 1}, {words[row]!r}, has a value that is not finite")
    except (ValueError, EOFError, AttributeError, TypeError, OSError, pickle.PickleError) as error:
        raise UserError(
            f"Cannot read word vectors from {location}: {error}. "
            "Give features.vectors a word2vec file, a GloVe file or a gensim model."
        ) from error
    if garbled := sum("\ufffd" in word for word in words):
        logger.warning("%d word(s) of %s are not UTF-8, and will match no text.", garbled, location)
    return words, vectors


def passes_over(words: float) -> int:
    return int(min(max(5_000_000 // max(words, 1), 3), 20))


def train_vectors(documents: Sequence[list[str]], size: int, limit: int) -> Vectors:
    """Skip-gram. A small corpus gets more passes, and one thread, which makes it repeatable."""
    from gensim.models import Word2Vec

    count = sum(map(len, documents))
    model = Word2Vec(
        vector_size=size,
        sg=1,
        min_count=2 if count > 1000 else 1,
        max_final_vocab=limit,
        epochs=passes_over(count),
        workers=1 if count <= ONE_THREAD_WORDS else os.cpu_count(),
        seed=0,
    )
    model.build_vocab(documents)
    if not model.wv.index_to_key:
        raise UserError("The training texts have no repeated words to learn from. Use more text.")
    model.train(documents, total_examples=model.corpus_count, epochs=model.epochs)
    return list(model.wv.index_to_key), model.wv.vectors
