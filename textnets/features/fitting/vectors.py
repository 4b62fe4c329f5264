"""Word vectors: read from a user's file, or trained with gensim."""

import itertools
import logging
import os
import pickle
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from textnets.errors import UserError
from textnets.io.readers.sources import Source
from textnets.io.storage import Location
from textnets.io.temporary import temporary_folder

logger = logging.getLogger(__name__)


Line = tuple[int, list[bytes]]  # as bytes, since a word may hold a space that is not ASCII
Vectors = tuple[list[str], np.ndarray]
ONE_THREAD_WORDS = 1_000_000


def is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def header_of(fields: list[bytes]) -> tuple[int, int] | None:
    """How many words there are, and how many numbers each has."""
    is_header = len(fields) == 2 and all(map(bytes.isdigit, fields))
    return (int(fields[0]), int(fields[1])) if is_header else None


def _entry(fields: list[bytes], size: int) -> tuple[bytes, np.ndarray]:
    word, numbers = fields[:-size], fields[-size:]
    try:
        vector = np.array(numbers, np.float32)
        if word and not (len(word) > 1 and is_number(word[-1])):
            if not np.isfinite(vector).all():
                raise ArithmeticError("has a value that is not a finite number")
            return b" ".join(word), vector
    except ValueError:
        pass
    raise ArithmeticError(f"has {sum(map(is_number, fields[1:]))} numbers, and should have {size}")


def _entries(source: Source, lines: Iterator[Line], size: int) -> Iterator[tuple[str, np.ndarray]]:
    for number, fields in lines:
        try:
            word, vector = _entry(fields, size)
        except ArithmeticError as fault:
            raise UserError(
                f"{source}, line {number}: {fields[0].decode(errors='replace')[:40]!r} {fault}. "
                "Mend that line, or give features.vectors another word2vec file or GloVe file."
            ) from None
        yield word.decode(errors="replace"), vector


def read_vector_lines(source: Source, limit: int) -> tuple[list[str], np.ndarray]:
    with source.open() as file:
        split = (line.removeprefix(b"\xef\xbb\xbf").split() for line in file)
        lines = ((number, fields) for number, fields in enumerate(split, 1) if fields)
        first = list(itertools.islice(lines, 100))
        if header := header_of(first[0][1]) if first else None:
            del first[0]
        widths = Counter(len(fields) - 1 for _, fields in first)
        if not (size := header[1] if header else max(widths, key=widths.__getitem__, default=0)):
            raise ValueError("it holds none")
        entries = _entries(source, itertools.chain(first, lines), size)
        found = list(itertools.islice(entries, limit))
    if header and len(found) < min(header[0], limit):
        raise UserError(
            f"{source} has {len(found):,} words, and its first line promises {header[0]:,}. "
            "Download or copy it again, or mend that line."
        )
    by_word: dict[str, np.ndarray] = {}
    for word, vector in found:
        by_word.setdefault(word, vector)
    if repeats := len(found) - len(by_word):
        logger.warning("%s repeats %d word(s). The first vector of each is used.", source, repeats)
    return list(by_word), np.array(list(by_word.values()), np.float32)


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
