"""Reading each distinct clause once, and keeping what the model gave for later commands."""

import hashlib
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
import safetensors.numpy

from textnets.bundle import Model
from textnets.cluster.inference import Inference, Work
from textnets.cluster.routing import READING_SENTENCES
from textnets.features.text import batches_by_size
from textnets.io.storage import Location, new_cache_folder
from textnets.models.huggingface.network import Pretrained
from textnets.models.themes.encoder import Encoder
from textnets.models.themes.judge import Judge
from textnets.theming.teaching import recipe_key, teach_judge

ENCODINGS, VECTORS, JUDGE = "encodings", "vectors.safetensors", "judge.safetensors"
BATCH_CHARS = 50_000
Read = Callable[[list[str]], np.ndarray]


def _key(clause: str) -> int:
    """An encoder may tell spellings apart, so this does too."""
    digest = hashlib.blake2b(clause.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)


def _encoding(model: Model) -> Read:
    return Encoder(model).vectors


def _judging(weights: dict[str, np.ndarray], model: Model) -> Read:
    return partial(Encoder(model).log_odds, Judge(weights))


class _Cache:
    """One vector for each clause, in memory and in a folder."""

    def __init__(self, model: Model, work: Work, title: str, folder: Location) -> None:
        self.model, self.work, self.title, self.folder = model, work, title, folder
        self.vectors: dict[str, np.ndarray] = {}

    def _fetch(self, clauses: set[str]) -> None:
        """Reads one file at a time, and keeps only the vectors that are wanted."""
        wanted = {_key(clause): clause for clause in clauses}
        for file in (folder / VECTORS for folder in self.folder.folders()):
            if wanted and file.is_file():
                stored = safetensors.numpy.load(file.read_bytes())
                is_wanted = np.isin(stored["keys"], list(wanted))
                keys, vectors = stored["keys"][is_wanted].tolist(), stored["vectors"][is_wanted]
                self.vectors |= zip(map(wanted.pop, keys), vectors, strict=True)

    def _compute(self, clauses: list[str]) -> None:
        inference = Inference(self.model, self.work, sum(map(len, clauses)), READING_SENTENCES)
        parts = inference.over_items(self.title, batches_by_size(clauses, BATCH_CHARS))
        self.vectors |= zip(clauses, itertools.chain(*parts), strict=True)
        stored = {"keys": np.array(list(map(_key, clauses))), "vectors": np.concatenate(parts)}
        (new_cache_folder(self.folder) / VECTORS).write_bytes(safetensors.numpy.save(stored))

    def __call__(self, clauses: list[str]) -> np.ndarray:
        self._fetch({*clauses} - self.vectors.keys())
        if new := sorted({*clauses} - self.vectors.keys(), key=lambda x: (len(x), x)):
            self._compute(new)
        return np.array([self.vectors[clause] for clause in clauses])


class CachingEncoder(Encoder):
    def __init__(self, model: Model, storage: Location) -> None:
        super().__init__(model)
        self.storage = storage
        self._vectors = _Cache(model, _encoding, "Encoding clauses", self._folder())

    def _folder(self, *keys: str) -> Location:
        return self.storage / ENCODINGS / "-".join((self.model.fingerprint, *keys))

    def vectors(self, clauses: list[str]) -> np.ndarray:
        return self._vectors(clauses)

    def log_odds(self, judge: Judge, clauses: list[str]) -> np.ndarray:
        work, folder = partial(_judging, judge.weights), self._folder(judge.fingerprint)
        return _Cache(self.model, work, "Judging clauses", folder)(clauses)

    def judge(self) -> Judge | None:
        """Teaches one at the first call. Only a pretrained text encoder can become a judge."""
        network = self.model.network
        if not isinstance(network, Pretrained) or network.causal:
            return None
        cache = self._folder(recipe_key())
        for file in (folder / JUDGE for folder in cache.folders()):
            if file.is_file():
                return Judge(safetensors.numpy.load(file.read_bytes()))
        judge = teach_judge(network)
        (new_cache_folder(cache) / JUDGE).write_bytes(safetensors.numpy.save(judge.weights))
        return judge
