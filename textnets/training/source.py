"""Another model that a run reads through: a dictionary's source, or a classifier's encoder."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from textnets import bundle
from textnets.io.storage import Location
from textnets.models.probeable import Probeable


@dataclass(frozen=True)
class Source:
    name: str  # with its version, if it is registered
    model: bundle.Model

    @cached_property
    def units(self) -> Probeable:
        return bundle.probeable_of(self.model)

    @cached_property
    def fingerprint(self) -> str:
        """Without its descriptions, which a later probe adds to."""
        digest = hashlib.sha256()
        for name, content in bundle.to_files(self.model).items():
            digest.update(b"" if name.endswith(bundle.DESCRIPTION) else content)
        return digest.hexdigest()[:16]

    def save(self, folder: Location) -> None:
        """Beside what was computed from it, so that workers need neither registry nor network."""
        for name, content in bundle.to_files(self.model).items():
            (folder / "source" / name).write_bytes(content)

    @staticmethod
    def reopen(folder: Location, device: str = "cpu") -> bundle.Model:
        def read(name: str) -> bytes:
            return (folder / "source" / name).read_bytes()

        return bundle.from_files(read, str(folder), device)
