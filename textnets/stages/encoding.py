"""Encoding each distinct clause once, and keeping its vector for later commands."""

import hashlib
import itertools
from collections.abc import Callable

import numpy as np
import safetensors.numpy

from textnets.bundle import Model
from textnets.cluster.inference import Inference
from textnets.cluster.routing import READING_SENTENCES
from textnets.features.text import batches_by_size
from textnets.io.storage import Location, new_cache_folder

ENCODINGS, VECTORS = "encodings", "vectors.safetensors"
BATCH_CHARS = 50_000


def _key(clause: str) -> int:
    """An encoder may tell spellings apart, so this does too."""
    digest = hashlib.blake2b(clause.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _encoding(model: Model) -> Callable[[list[str]], np.ndarray]:
    return model.encode


class CachingEncoder:
    def __init__(self, model: Model, storage: Location) -> None:
        self.model, self.cache = model, storage / ENCODINGS / model.fingerprint
        self.vectors: dict[str, np.ndarray] = {}

    def _fetch(self, clauses: set[str]) -> None:
        """Reads one file at a time, and keeps only the vectors that are wanted."""
        wanted = {_key(clause): clause for clause in clauses}
        for file in (folder / VECTORS for folder in self.cache.folders()):
            if wanted and file.is_file():
                stored = safetensors.numpy.load(file.read_bytes())
                is_wanted = np.isin(stored["keys"], list(wanted))
                keys, vectors = stored["keys"][is_wanted].tolist(), stored["vectors"][is_wanted]
                self.vectors |= zip(map(wanted.pop, keys), vectors, strict=True)

    def _compute(self, clauses: list[str]) -> None:
        inference = Inference(self.model, _encoding, sum(map(len, clauses)), READING_SENTENCES)
        parts = inference.over_items("Encoding clauses", batches_by_size(clauses, BATCH_CHARS))
        self.vectors |= zip(clauses, itertools.chain(*parts), strict=True)
        stored = {"keys": np.array(list(map(_key, clauses))), "vectors": np.concatenate(parts)}
        (new_cache_folder(self.cache) / VECTORS).write_bytes(safetensors.numpy.save(stored))

    def __call__(self, clauses: list[str]) -> np.ndarray:
        self._fetch({*clauses} - self.vectors.keys())
        if new := sorted({*clauses} - self.vectors.keys(), key=lambda x: (len(x), x)):
            self._compute(new)
        return np.array([self.vectors[clause] for clause in clauses])
