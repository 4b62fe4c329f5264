"""Files and folders by path or URI, on any filesystem that pyarrow knows."""

import hashlib
import io
import json
import os
import posixpath
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, cast

import platformdirs
import pyarrow as pa
from pyarrow import fs

from textnets.errors import RunError, UserError, redact
from textnets.io.temporary import temporary_file

PARTIAL = ".partial"
# The AWS SDK waits up to 20 s between attempts, so this rides out an outage of over five minutes.
# The client for Google Cloud Storage retries for 15 minutes by itself.
S3_ATTEMPTS = 40
MARKER = ".written-by-textnets"


@cache
def _filesystem_of(uri: str) -> tuple[fs.FileSystem, str]:
    """The filesystem and its root, with the few retries that pyarrow gives a URI."""
    if not uri:
        return fs.LocalFileSystem(), ""
    try:
        return fs.FileSystem.from_uri(uri)
    except (pa.ArrowException, OSError, ImportError, ValueError) as error:
        raise UserError(
            redact(f"Cannot open {uri}: {error}. Check the address and your credentials.")
        ) from error


@cache
def _with_retries(uri: str) -> fs.FileSystem:
    filesystem = _filesystem_of(uri)[0]
    if filesystem.type_name != "s3":
        return filesystem
    _, (options,) = filesystem.__reduce__()  # the only way to read what the URI said
    return fs.S3FileSystem(**options, retry_strategy=fs.AwsStandardS3RetryStrategy(S3_ATTEMPTS))


@cache
def _require_answer(uri: str) -> None:
    """Once, and impatiently, or a mistyped address would be retried for minutes."""
    filesystem, root = _filesystem_of(uri)
    try:
        filesystem.get_file_info(root)
    except OSError as error:
        if "NETWORK_CONNECTION" in str(error):  # a refusal is an answer too
            raise UserError(
                redact(f"Cannot reach {uri}: {error}. Check the address and the network.")
            ) from error


@dataclass(frozen=True)
class Location:
    """Small enough to send to a worker, which opens the filesystem anew."""

    path: str  # as the filesystem knows it
    origin: str = ""  # scheme and authority; empty for a local path
    query: str = ""

    @classmethod
    def of(cls, given: "PathLike") -> "Location":
        if isinstance(given, Location):
            return given
        text = os.fspath(given)
        scheme, is_uri, rest = text.partition("://")
        if not is_uri or scheme == "file":
            # Absolute, because workers start in another folder.
            local = _filesystem_of(text)[1] if is_uri else text
            return cls(posixpath.normpath(Path(local).expanduser().absolute()))
        rest, mark, query = rest.partition("?")
        authority, _, path = rest.partition("/")
        origin = f"{scheme}://{authority}"
        _require_answer(origin + mark + query)
        root = _filesystem_of(origin + mark + query)[1]
        return cls(posixpath.join(root, path).rstrip("/"), origin, mark + query)

    def __truediv__(self, name: str) -> "Location":
        return replace(self, path=posixpath.join(self.path, name))

    def __str__(self) -> str:
        """Without credentials, so it is safe to show or store."""
        if self.is_local:
            return self.path
        root = _filesystem_of(self.origin + self.query)[1]
        return redact(f"{self.origin}/{self.path.removeprefix(root).lstrip('/')}{self.query}")

    @property
    def filesystem(self) -> fs.FileSystem:
        return _with_retries(self.origin + self.query)

    @property
    def is_local(self) -> bool:
        return not self.origin

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def parent(self) -> "Location":
        return replace(self, path=posixpath.dirname(self.path))

    def is_file(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.File

    def is_folder(self) -> bool:
        return self.filesystem.get_file_info(self.path).type == fs.FileType.Directory

    def size(self) -> int:
        return self.filesystem.get_file_info(self.path).size

    def _list(self, kind: fs.FileType, recursive: bool) -> list["Location"]:
        found = self.filesystem.get_file_info(fs.FileSelector(self.path, True, recursive))
        return [replace(self, path=p) for p in sorted(i.path for i in found if i.type == kind)]

    def files(self) -> list["Location"]:
        """Every file below this folder, in order."""
        return self._list(fs.FileType.File, recursive=True)

    def folders(self) -> list["Location"]:
        return self._list(fs.FileType.Directory, recursive=False)

    def relative_to(self, folder: "Location") -> str:
        return posixpath.relpath(f"/{self.path}", f"/{folder.path}")

    def is_inside(self, folder: str | Path) -> bool:
        return self.is_local and Path(self.path).is_relative_to(folder)

    def open(self) -> pa.NativeFile:
        return self.filesystem.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def sha256(self) -> str:
        with io.BufferedReader(self.open(), 2**24) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def digest_of_ends(self) -> str:
        """Hashes the size and the first and last 4 MiB, because the file may hold gigabytes."""
        with self.open() as file:
            size, part = file.size(), min(file.size(), 2**22)
            ends = file.read_at(part, 0) + file.read_at(part, size - part)
        return hashlib.sha256(ends).hexdigest() + str(size)

    def usage(self) -> tuple[int, float]:
        """The bytes in this file or folder, and when any was last written."""
        own, below = (
            self.filesystem.get_file_info(self.path),
            fs.FileSelector(self.path, True, True),
        )
        found = [own] if own.is_file else self.filesystem.get_file_info(below)
        files = [info for info in found if info.is_file]
        return sum(f.size for f in files), max(((f.mtime_ns or 0) / 1e9 for f in files), default=0)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        """The file appears whole or not at all."""
        writer = self._renaming if self.is_local else self._uploading
        with self._naming_write_errors(), writer() as file:
            yield file

    @contextmanager
    def _renaming(self) -> Iterator[BinaryIO]:
        partial = self.parent / f".{self.name}.{uuid.uuid4().hex[:8]}{PARTIAL}"
        self.filesystem.create_dir(self.parent.path)
        try:
            with Path(partial.path).open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self.filesystem.move(partial.path, self.path)
        except BaseException:
            partial.delete()
            raise

    @contextmanager
    def _uploading(self) -> Iterator[BinaryIO]:
        """In place, since S3 renames by a copy that stops at 5 GiB. From a finished local file,
        since closing a stream after an error would publish half of it."""
        with temporary_file() as file:
            yield cast(BinaryIO, file)
            file.flush()
            fs.copy_files(file.name, self.path, destination_filesystem=self.filesystem)

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as file:
            file.write(content)

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")

    def delete(self) -> None:
        if self.is_file():
            self.filesystem.delete_file(self.path)

    def delete_folder(self) -> None:
        if self.is_folder():
            self.filesystem.delete_dir(self.path)

    @contextmanager
    def _naming_write_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Could not write {self}: {error}. Check the free space and permissions there, "
                "then run the command again."
            ) from error


PathLike = str | os.PathLike[str] | Location


def write_together(folder: Location, files: Mapping[str, bytes]) -> None:
    """Replaces no file until all are written. The last one marks the set as whole."""
    with ExitStack() as stack:
        for name in reversed(list(files)):  # they appear in the opposite order
            file = stack.enter_context((folder / name).writing())
            file.write(files[name])
            file.flush()
        (folder / list(files)[-1]).delete()  # so that a mix of old and new cannot pass for whole


def home() -> Path:
    return (
        Path(os.environ.get("TEXTNETS_HOME") or platformdirs.user_data_dir("textnets"))
        .expanduser()
        .absolute()
    )


def job_folder() -> Path | None:
    """Under `ray job submit`, the copy of --working-dir that the job runs in."""
    return Path.cwd() if "working_dir_files" in Path.cwd().parts else None


def require_durable(location: Location, what: str) -> None:
    if (temporary := job_folder()) and location.is_inside(temporary):
        raise UserError(
            f"{what} is inside the job's working folder, a temporary copy that Ray deletes. "
            "Give an absolute path outside it, or a URI such as s3://bucket/folder."
        )


def storage_root(given: PathLike | None) -> Location:
    """Where checkpoints and cached features go."""
    root = Location.of(given or os.environ.get("TEXTNETS_STORAGE") or home() / "storage")
    require_durable(root, "The storage folder (see --storage and TEXTNETS_HOME)")
    return root


def cache_key(recipe: object) -> str:
    """A folder's name, from everything that its content depends on."""
    return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:16]


def finished_folder(parent: Location, last_file: str) -> Location | None:
    return next((folder for folder in parent.folders() if (folder / last_file).is_file()), None)


def marked(folder: Location) -> Location:
    (folder / MARKER).write_bytes(b"")
    return folder


def new_cache_folder(parent: Location) -> Location:
    """Two commands may fill the same cache at once, so each writes a folder of its own."""
    return marked(parent / uuid.uuid4().hex[:8])
