"""A file, or a member of an archive, as decompressed bytes."""

import bz2
import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from textnets.errors import UserError
from textnets.io.readers.in_memory import columns_of
from textnets.io.storage import Location

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".zip")


@dataclass(frozen=True)
class Source:
    location: Location
    member: str | None = None  # of a zip archive
    labels: "Source | None" = None  # a file with the label of each of this file's lines
    documents: tuple[tuple["Source", str], ...] = ()  # files of one text each, with their labels
    content: bytes | None = field(default=None, repr=False)  # of a table in memory, as Parquet

    @classmethod
    def of_table(cls, table: Any, name: str) -> "Source":
        file = pa.BufferOutputStream()
        try:
            columns = columns_of(table).items()
            pq.write_table(pa.table({k: pa.array(v, from_pandas=True) for k, v in columns}), file)
        except (pa.ArrowException, UnicodeError) as error:
            raise UserError(
                f"Cannot read the table ({error}). Give each column values of one type and the "
                "same number of them, or leave out the columns that are not needed."
            ) from None
        return cls(Location(name), content=file.getvalue().to_pybytes())

    def __str__(self) -> str:
        return f"{self.location}:{self.member}" if self.member else str(self.location)

    @property
    def _name(self) -> PurePosixPath:
        name = PurePosixPath(self.member or self.location.name)
        return name.with_suffix("") if name.suffix.lower() in COMPRESSION_SUFFIXES else name

    @property
    def stem(self) -> str:
        return self._name.stem

    @property
    def suffix(self) -> str:
        return self._name.suffix.lower()

    def stored_bytes(self) -> int:
        """Roughly: a member counts as its whole archive, and a document as a kilobyte."""
        return 1000 * len(self.documents) or len(self.content or b"") or self.location.size()

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Decompressed bytes. Damage found while reading is reported with the file's name."""
        try:
            with ExitStack() as stack:
                file: Any = stack.enter_context(self._open_stored())
                magic = file.read(10)
                file.seek(0)
                if magic.startswith(b"\x1f\x8b"):
                    file = gzip.GzipFile(fileobj=file)
                elif magic.startswith(b"BZh") and magic[4:] == b"1AY&SY":
                    file = bz2.BZ2File(file)
                elif magic.startswith(b"\x28\xb5\x2f\xfd"):
                    file = io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
                yield stack.enter_context(file)
        except (EOFError, OSError, zlib.error, zipfile.BadZipFile, pa.ArrowInvalid) as error:
            if isinstance(error, PermissionError | FileNotFoundError):
                raise UserError(f"Cannot read {self}: {error}. Check its permissions.") from error
            raise _damaged(self, error) from error

    def _open_stored(self) -> IO[bytes]:
        if self.content:
            return io.BytesIO(self.content)
        if self.member is None:
            return io.BufferedReader(self.location.open(), 2**20)
        try:
            return open_archive(self.location, self.location.size()).open(self.member)
        except (RuntimeError, NotImplementedError) as error:  # a password, or a rare compression
            raise UserError(f"Cannot open {self}: {error}. Unpack the archive first.") from error


def _damaged(source: object, error: Exception) -> UserError:
    return UserError(f"{source} is cut off or damaged ({error}). Download or copy it again.")


@lru_cache(maxsize=2)
def open_archive(location: Location, _size: int) -> zipfile.ZipFile:
    """Kept open, because an archive may hold thousands of one-text files."""
    try:
        return zipfile.ZipFile(io.BufferedReader(location.open()))
    except (zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise _damaged(location, error) from error
