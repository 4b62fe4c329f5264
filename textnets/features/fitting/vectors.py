"""Word vectors: read from a user's file, or trained with gensim."""

import logging
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from textnets.errors import UserError
from textnets.io.readers.sources import Source
from textnets.io.storage import Location

logger = logging.getLogger(__name__)
Vectors = tuple[list[str], np.ndarray]
ONE_THREAD_WORDS = 1_000_000


@contextmanager
def _local_copy(location: Location) -> Iterator[str]:
    if location.is_local:
        yield location.path
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / location.name
        with location.open() as remote, path.open("wb") as local:
            shutil.copyfileobj(remote, local)
        yield str(path)


def _load(path: str, head: bytes, limit: int) -> Any:
    from gensim.models import KeyedVectors
    from gensim.utils import SaveLoad

    if head.startswith(pickle.PROTO):
        logger.warning("%s is a gensim model, which is a pickle: use only files you trust.", path)
        model = SaveLoad.load(path)
        return getattr(model, "wv", model)
    first, second, *_ = (*head.split(b"\n", 2), b"")
    has_header = len(first.split()) == 2 and all(map(bytes.isdigit, first.split()))
    is_text = (
        not b"".join(second.split()[1:]).translate(None, b"0123456789+-.eE")
        and len(second.split()) > 1
    )
    return KeyedVectors.load_word2vec_format(
        path,
        binary=has_header and not is_text,
        no_header=not has_header,
        limit=limit,
        unicode_errors="replace",
    )


def read_vectors(location: Location, limit: int) -> Vectors:
    """word2vec (binary or text), GloVe, or a gensim model: its first `limit` words."""
    with Source(location).open() as file:
        head = file.read(2**16)
    try:
        with _local_copy(location) as path:
            loaded = _load(path, head, limit)
            words = [word for word in loaded.index_to_key[:limit] if word is not None]
            vectors = np.asarray(loaded.vectors[: len(words)], np.float32)
        if not vectors.size:
            raise ValueError("it holds none")
    except (ValueError, EOFError, AttributeError, TypeError, OSError, pickle.PickleError) as error:
        raise UserError(
            f"Cannot read word vectors from {location}: {error}. "
            "Give features.vectors a word2vec file, a GloVe file or a gensim model."
        ) from error
    return words, vectors


def train_vectors(documents: Sequence[list[str]], size: int, limit: int) -> Vectors:
    """Skip-gram. A small corpus gets more passes, and one thread, which makes it repeatable."""
    from gensim.models import Word2Vec

    count = sum(map(len, documents))
    model = Word2Vec(
        vector_size=size,
        sg=1,
        min_count=2 if count > 1000 else 1,
        max_final_vocab=limit,
        epochs=min(max(5_000_000 // max(count, 1), 3), 20),
        workers=1 if count <= ONE_THREAD_WORDS else os.cpu_count(),
        seed=0,
    )
    model.build_vocab(documents)
    if not model.wv.index_to_key:
        raise UserError("The training texts have no repeated words to learn from. Use more text.")
    model.train(documents, total_examples=model.corpus_count, epochs=model.epochs)
    return list(model.wv.index_to_key), model.wv.vectors
