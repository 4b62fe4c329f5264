"""The one rule for the files that commands write.

A command replaces or deletes a file only if the user said --overwrite, or if the command resumes
and its ledger shows that it wrote the file itself. It never replaces one of its inputs. A command
claims its outputs before it starts working, and writes them through that claim.
"""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from textnets.errors import UserError
from textnets.io.storage import Location, PathLike, require_durable, write_together
from textnets.io.temporary import temporary_folder
from textnets.io.writers import ColumnTypes, OutputRows, write_rows, writer_for

LEDGER = ".textnets-outputs.json"
COPYING_SECONDS = 300  # Copying a folder may give its files times that are this far apart.


@dataclass(frozen=True)
class Ledger:
    """Records what a resumable command has written below `folder`, so that it may rewrite that."""

    folder: Location
    owner: str  # the same for every submission of the same work
    overwrite: bool = False  # whether other files may be replaced too
    adopted: Mapping[str, str] = field(default_factory=dict)  # digests by name, not yet stored

    def _entries(self) -> dict[str, dict[str, list[str]]]:
        """Returns, for each file's name and each owner, the digests that the file may have."""
        file = self.folder / LEDGER
        if not file.is_file():
            return {name: {self.owner: [digest]} for name, digest in self.adopted.items()}
        try:
            return file.read_json()
        except ValueError:  # A damaged ledger vouches for no file.
            return {}

    def has_written(self, file: Location) -> bool:
        """Returns whether the file is still as this owner wrote it."""
        digests = self._entries().get(file.relative_to(self.folder), {}).get(self.owner)
        return digests is not None and file.is_file() and file.sha256() in digests

    def record(self, contents: Mapping[Location, bytes]) -> None:
        """Call this before writing. A kill then leaves the old content or the new, both known."""
        entries = self._entries()
        for file, content in contents.items():
            old = [file.sha256()] if self.has_written(file) else []
            new = hashlib.sha256(content).hexdigest()
            entries[file.relative_to(self.folder)] = {self.owner: [*old, new]}
        (self.folder / LEDGER).write_json(entries)

    def adopt(self, files: Iterable[Location], written_last: Location) -> "Ledger":
        """Returns a ledger that also allows the files of a release which kept no ledger.

        It leaves out a file that is newer than `written_last`, since the user has edited that.
        """
        if (self.folder / LEDGER).is_file():
            return self
        latest = written_last.usage()[1] + COPYING_SECONDS
        unedited = (file for file in files if file.is_file() and file.usage()[1] <= latest)
        adopted = {file.relative_to(self.folder): file.sha256() for file in unedited}
        return replace(self, adopted=adopted)


Overwrite = bool | Ledger  # A command may replace no file, any file, or what its ledger allows.


def _identity(file: Location) -> Hashable:
    """Returns a value that is equal for all paths to one file, also through links."""
    if file.is_local and Path(file.path).exists():
        status = Path(file.path).stat()
        return status.st_dev, status.st_ino
    return file.origin, file.path


def require_not_inputs(targets: Iterable[Location], inputs: Iterable[Location]) -> None:
    """Refuses targets that are inputs. It reads `inputs` only if a target exists."""
    existing = {_identity(target) for target in targets if target.is_file()}
    if not existing:
        return
    for file in inputs:
        if _identity(file) in existing:
            raise UserError(
                f"{file} is an input, and would be written over. Choose another --out. If it is "
                "an earlier output inside an input folder, also move it out of that folder."
            )


def files_at(*paths: PathLike | None) -> Iterator[Location]:
    """Yields the files that are inputs in whole: each file named, and all in each folder named."""
    for location in map(Location.of, filter(None, paths)):
        yield from location.files() if location.is_folder() else [location]


def _require_replaceable(target: Location, overwrite: Overwrite) -> None:
    if target.is_folder():
        raise UserError(f"{target} is a folder, and a file is to go there. Choose another --out.")
    if not target.is_file() or overwrite is True:
        return
    if overwrite is False:
        raise UserError(f"{target} already exists. Choose another --out, or pass --overwrite.")
    if not (overwrite.overwrite or overwrite.has_written(target)):
        raise UserError(
            f"{target} already exists, and was edited or written by something else. "
            "Move it away, or pass --overwrite."
        )


def _require_room_for(targets: Iterable[Location]) -> None:
    """Refuses a file that lies where a folder of the targets must go."""
    for folder in {target.parent for target in targets}:
        while folder.name and not folder.is_folder():
            if folder.is_file():
                raise UserError(
                    f"{folder} is a file, and a folder is to go there. Choose another --out."
                )
            folder = folder.parent


@dataclass(frozen=True)
class Outputs:
    """A folder in which a command has claimed some files. Other files there do not matter."""

    folder: Location
    overwrite: Overwrite

    @classmethod
    def claim(
        cls,
        folder: Location,
        names: Iterable[str],
        overwrite: Overwrite,
        inputs: Iterable[Location] = (),
    ) -> "Outputs":
        """Refuses unless every one of the files may be written or deleted. It writes nothing."""
        require_durable(folder, "--out")
        targets = [folder / name for name in names]
        _require_room_for(targets)
        require_not_inputs(targets, inputs)
        for target in targets:
            _require_replaceable(target, overwrite)
        return cls(folder, overwrite)

    def write(self, files: Mapping[str, bytes], obsolete: Iterable[str] = ()) -> None:
        """Writes the files together, and then deletes the claimed files that are `obsolete`."""
        for name in files:  # A file may have appeared while the command worked.
            _require_replaceable(self.folder / name, self.overwrite)
        if isinstance(self.overwrite, Ledger):
            self.overwrite.record({self.folder / name: files[name] for name in files})
        write_together(self.folder, files)
        self.delete(name for name in obsolete if name not in files)

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            _require_replaceable(self.folder / name, self.overwrite)
            (self.folder / name).delete()


@dataclass(frozen=True)
class OutputTable:
    """A claimed file for rows that may be too many for memory. Its name gives its format."""

    file: Location
    overwrite: bool

    @classmethod
    def claim(cls, file: Location, overwrite: bool, inputs: Iterable[Location]) -> "OutputTable":
        writer_for(file)
        Outputs.claim(file.parent, [file.name], overwrite, inputs)
        return cls(file, overwrite)

    def write(
        self, batches: Iterable[OutputRows], last: Callable[[str], object], types: ColumnTypes
    ) -> int:
        """Returns the number of rows. The `last` columns come after the others."""

        def then_check() -> Iterator[OutputRows]:
            yield from batches
            _require_replaceable(self.file, self.overwrite)  # It may have appeared meanwhile.

        return write_rows(self.file, then_check(), last, types)


def has_key(file: Location, key: str) -> bool:
    """Returns whether an earlier result has `key`, which tells what was written beside it."""
    try:
        return file.is_file() and key in file.read_json()
    except (ValueError, TypeError):
        return False


def csv_bytes(rows: OutputRows, last: Callable[[str], object]) -> bytes:
    """Returns a table as the content of an output. The `last` columns come after the others."""
    with temporary_folder() as folder:
        file = Location.of(folder) / "table.csv"
        write_rows(file, [rows], last)
        return file.read_bytes()
