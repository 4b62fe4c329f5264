"""Another model that a run builds on: a dictionary's source, an encoder, or a parent."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from textnets import bundle
from textnets.corpus.learned import LearnedTexts
from textnets.io.cache_folders import cache_key
from textnets.io.storage import Location
from textnets.models.probeable import Probeable


@dataclass(frozen=True)
class SourceModel:
    name: str  # with its version, if it is registered
    model: bundle.Model
    is_in_parent: bool = False  # and so the parent's texts include its own

    @cached_property
    def units(self) -> Probeable:
        return bundle.probeable_of(self.model)

    @cached_property
    def _checksums(self) -> dict[str, str]:
        """Of its files, without the descriptions, which a later probe adds to."""
        return {
            name: hashlib.sha256(content).hexdigest()
            for name, content in bundle.to_files(self.model).items()
            if not name.endswith(bundle.DESCRIPTION)
        }

    @property
    def fingerprint(self) -> str:
        return cache_key(self._checksums)

    def has_weights_of(self, copy: bundle.Model) -> bool:
        return SourceModel(self.name, copy)._checksums.items() <= self._checksums.items()

    @property
    def knows_labels(self) -> bool:
        """Whether it, or a model that it reads through, is a classifier."""
        source = self.model._source
        return bool(self.model.labels or (source and SourceModel(self.name, source).knows_labels))

    @cached_property
    def learned(self) -> LearnedTexts:
        return LearnedTexts() if self.is_in_parent else bundle.learned_texts(self.model, self.name)

    def save(self, folder: Location) -> None:
        """Beside what was computed from it, so that workers need neither registry nor network."""
        for name, content in bundle.to_files(self.model).items():
            (folder / "source" / name).write_bytes(content)

    @staticmethod
    def reopen(folder: Location, device: str = "cpu") -> bundle.Model:
        def read(name: str) -> bytes:
            return (folder / "source" / name).read_bytes()

        return bundle.from_files(read, str(folder), device)
