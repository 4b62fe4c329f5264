"""From the paths, folders, globs and archives that a user names to things that can be opened."""

import bz2
import fnmatch
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from textnets.data.corpus import SPLITS, Corpus, holds_shards
from textnets.errors import UserError
from textnets.storage import Location, PathLike

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".zst", ".zip")
_NOT_DATA = re.compile(r"(^|/)(\.|__MACOSX/|~\$|(readme|licen[cs]e)(\.\w+)?$)", re.IGNORECASE)
_GLOB = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class Source:
    location: Location
    member: str | None = None  # of a zip archive
    labels: "Source | None" = None  # a file with the label of each of this file's lines
    documents: tuple[tuple["Source", str], ...] = ()  # files of one text each, with their labels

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
        return 1000 * len(self.documents) or self.location.size()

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
        if self.member is None:
            return io.BufferedReader(self.location.open(), 2**20)
        try:
            return _archive(self.location, self.location.size()).open(self.member)
        except (RuntimeError, NotImplementedError) as error:  # a password, or a rare compression
            raise UserError(f"Cannot open {self}: {error}. Unpack the archive first.") from error


def _damaged(source: object, error: Exception) -> UserError:
    return UserError(f"{source} is cut off or damaged ({error}). Download or copy it again.")


@lru_cache(maxsize=2)
def _archive(location: Location, _size: int) -> zipfile.ZipFile:
    """Kept open, because an archive may hold thousands of one-text files."""
    try:
        return zipfile.ZipFile(io.BufferedReader(location.open()))
    except (zipfile.BadZipFile, pa.ArrowInvalid) as error:
        raise _damaged(location, error) from error


def _glob(pattern: Location) -> list[Location]:
    root = pattern
    while _GLOB.search(root.path):
        root = root.parent
    wanted = pattern.relative_to(root).split("/")

    def matches(parts: list[str], rest: list[str]) -> bool:
        if not parts or not rest:
            return not parts and not rest
        if rest[0] == "**":
            return matches(parts, rest[1:]) or matches(parts[1:], rest)
        return fnmatch.fnmatchcase(parts[0], rest[0]) and matches(parts[1:], rest[1:])

    return [file for file in root.files() if matches(file.relative_to(root).split("/"), wanted)]


def _collection(container: Location, named: dict[str, Source]) -> list[Source]:
    """What a folder or an archive holds: texts with labels from its layout, or else data files."""
    named = {name: source for name, source in named.items() if not _NOT_DATA.search(name)}
    if index := next((name for name in named if PurePosixPath(name).name == "cats.txt"), None):
        return [Source(container, documents=tuple(_listed_documents(index, named)))]
    nested = {PurePosixPath(name): source for name, source in named.items() if "/" in name}
    one_text_each = all(re.fullmatch(r"|\.txt|\.\d+", source.suffix) for source in nested.values())
    if one_text_each and len({name.parent.name for name in nested}) > 1:
        if len(nested) < len(named):
            stray = next(name for name in named if "/" not in name)
            raise UserError(
                f"{container} has a folder for each class, and also {stray}, which is in none of "
                "them. Move that file, or name the files to read."
            )
        documents = tuple((source, name.parent.name) for name, source in nested.items())
        return [Source(container, documents=documents)]
    return [
        found
        for source in named.values()
        for found in ([source] if source.member else _expand(source.location))
    ]


def _listed_documents(index: str, named: dict[str, Source]) -> Iterator[tuple[Source, str]]:
    """NLTK's layout: each line of cats.txt has a document's path, then its labels."""
    with named[index].open() as file:
        lines = file.read().decode("latin-1").splitlines()
    for path, *labels in filter(None, map(str.split, lines)):
        document = named.get(str(PurePosixPath(index).parent / path))
        if document is None:
            raise UserError(f"{named[index]} lists {path}, which is missing. Unpack the set again.")
        yield from ((document, label) for label in dict.fromkeys(labels))


def _expand(location: Location) -> list[Source]:
    if location.is_folder() and holds_shards(location):
        corpus = Corpus.open(location)
        return [Source(location / shard.file) for split in SPLITS for shard in corpus.shards(split)]
    if location.is_folder():
        files = {file.relative_to(location): Source(file) for file in location.files()}
        return _collection(location, files)
    if not location.is_file():
        matches = _glob(location) if _GLOB.search(location.path) else []
        return [source for match in matches for source in _expand(match)]
    if location.name.lower().endswith(".zip"):
        names = sorted(_archive(location, location.size()).namelist())
        return _collection(location, {n: Source(location, n) for n in names if not n.endswith("/")})
    return [Source(location)]


def _pair_titles_with_labels(sources: list[Source]) -> list[Source]:
    """StackOverflow's layout: title_NAME.txt beside label_NAME.txt."""
    by_name = {str(source): source for source in sources}
    for name, source in list(by_name.items()):
        partner = re.sub(r"(?<=[/:])title(_[^/]*\.txt[^/]*)$", r"label\1", name)
        if partner != name and partner in by_name:
            by_name[name] = replace(source, labels=by_name.pop(partner))
    return list(by_name.values())


def find_sources(inputs: Iterable[PathLike]) -> list[Source]:
    """In the order given. A file that is named twice is read once."""
    sources = []
    for location in map(Location.of, inputs):
        found = _expand(location)
        if not found:
            problem = "holds no data files" if location.is_folder() else "does not exist"
            raise UserError(f"{location} {problem}. Check the path.")
        sources += found
    return _pair_titles_with_labels(sources)
