"""The data that the user's paths stand for: files, folders, globs, archives and other corpora."""

import fnmatch
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import PurePosixPath
from typing import Any

from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS, holds_shards
from textnets.errors import UserError, listing
from textnets.io.progress import quietly
from textnets.io.readers.examples import Reading, record_size
from textnets.io.readers.in_memory import is_table
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.planning import readings_of
from textnets.io.readers.records import raw_records
from textnets.io.readers.sources import Source, open_archive
from textnets.io.storage import Location, PathLike

logger = logging.getLogger(__name__)

Paths = PathLike | Iterable[PathLike]
Input = PathLike | Source
_NOT_DATA = re.compile(
    r"(^|/)(\.|__MACOSX/|~\$|(readme|licen[cs]e)(\.\w+)?$|(desktop\.ini|thumbs\.db|icon\r)$)"
    r"|(^|/)dataset_infos?\.json$",
    re.IGNORECASE,
)
_ONE_TEXT = re.compile(r"|\.txt|\.\d+")  # the suffix of such a file
MOST_UNPACKED_BYTES = 200_000_000  # of a tiny file
MOST_STRAYS = 0.2  # of the files in a folder for each class
_GLOB = re.compile(r"[*?\[]")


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


def _leave_out(container: Location, names: Sequence[str], level: int = logging.INFO) -> None:
    if names:
        logger.log(level, "Leaving out of %s: %s.", container, listing(names))


def _collection(container: Location, named: dict[str, Source]) -> list[Source]:
    """What a folder or an archive holds: texts with labels from its layout, or else data files."""
    _leave_out(container, [name for name in named if _NOT_DATA.search(name)])
    named = {name: source for name, source in named.items() if not _NOT_DATA.search(name)}
    for index in (name for name in named if PurePosixPath(name).name == "cats.txt"):
        if listed := _listed_documents(index, named):
            return [Source(container, documents=listed)]
    texts = {n: s for n, s in named.items() if "/" in n and _ONE_TEXT.fullmatch(s.suffix)}
    if len({PurePosixPath(name).parent.name for name in texts}) > 1:
        if len(strays := [name for name in named if name not in texts]) > MOST_STRAYS * len(named):
            raise UserError(
                f"{container} has a folder of texts for each class, and also {strays[0]}, which is "
                "no such text. Move that file, or name the files to read."
            )
        _leave_out(container, strays, logging.WARNING)
        documents = tuple((s, PurePosixPath(name).parent.name) for name, s in texts.items())
        return [Source(container, documents=documents)]
    return [
        found
        for source in named.values()
        for found in ([source] if source.member else _expand(source.location))
    ]


def _listed_documents(index: str, named: dict[str, Source]) -> tuple[tuple[Source, str], ...]:
    """NLTK's layout: each line of cats.txt has a document's path, then its labels.

    There are none if the file is about cats.
    """
    with named[index].open() as file:
        lines = list(filter(None, map(str.split, file.read().decode("latin-1").splitlines())))
    documents = [named.get(str(PurePosixPath(index).parent / path)) for path, *_ in lines]
    if any(documents) and None in documents:
        missing = lines[documents.index(None)][0]
        raise UserError(f"{named[index]} lists {missing}, which is missing. Unpack the set again.")
    listed = zip(documents, lines, strict=True)
    return tuple((d, label) for d, line in listed if d for label in dict.fromkeys(line[1:]))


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
        names = sorted(open_archive(location, location.size()).namelist())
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


def listed_inputs(inputs: Any, table_name: str = "The table") -> Sequence[Input]:
    """From a path, several paths, or a table in memory."""
    return [Source.of_table(inputs, table_name)] if is_table(inputs) else as_paths(inputs)


def as_paths(inputs: Paths) -> list[PathLike]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike | Location) else list(inputs)
    if not paths:
        raise UserError("There is nothing to read. Give at least one file, folder or glob.")
    return paths


def corpus_among(inputs: Sequence[Input]) -> Corpus | None:
    """Returns the prepared corpus, if that is what the inputs are."""
    if len(inputs) != 1 or isinstance(inputs[0], Source):
        return None
    return Corpus.open(inputs[0]) if holds_shards(Location.of(inputs[0])) else None


def find_sources(inputs: Iterable[Input]) -> list[Source]:
    """In the order given. A file that is named twice is read once."""
    sources = []
    for given in inputs:
        if isinstance(given, Source):
            sources.append(given)
            continue
        found = _expand(location := Location.of(given))
        if not found:
            problem = "holds no data files" if location.is_folder() else "does not exist"
            raise UserError(f"{location} {problem}. Check the path.")
        sources += found
    return _pair_titles_with_labels(sources)


def plan_reading(
    inputs: Iterable[Input], options: ReadOptions, text_only: bool = False
) -> list[Reading]:
    return readings_of(find_sources(inputs), options, text_only)


def published_split(reading: Reading) -> tuple[Reading, Reading] | None:
    """The training and the test documents, where cats.txt lists them in folders of those names."""
    layout, parts = reading.layout, []
    folders = [PurePosixPath(str(part)).parent.name for part, _ in layout.source.documents]
    if set(folders) != {"training", "test"}:
        return None
    for wanted in ("training", "test"):
        chosen = [folder == wanted for folder in folders]
        source = replace(layout.source, documents=(*compress(layout.source.documents, chosen),))
        encodings = (*compress(layout.part_encodings, chosen),)
        parts.append(
            replace(reading, layout=replace(layout, source=source, part_encodings=encodings))
        )
    return parts[0], parts[1]


def in_memory(readings: Iterable[Reading]) -> bool:
    return any(reading.layout.source.content for reading in readings)


def size_up_to(readings: Iterable[Reading], limit: float) -> int:
    """Roughly how much the files hold, read no further than needed to pass `limit`."""
    size = 0
    for reading in readings:
        for raw in raw_records(reading.layout):
            if (size := size + record_size(raw)) > limit:
                return size
    return size


def input_files(inputs: Iterable[Input]) -> Iterator[Location]:
    """Yields each file that reading the inputs opens."""
    with quietly():  # The reading itself says which files it leaves out.
        sources = find_sources(inputs)
    for source in sources:
        parts = (source, source.labels, *(document for document, _ in source.documents))
        yield from (part.location for part in parts if part and not part.content)


def require_modest(readings: Iterable[Reading]) -> None:
    """The copies of a text must be in memory together, so a tiny file could exhaust it."""
    for reading in readings:
        is_tiny = reading.layout.source.stored_bytes() < MOST_UNPACKED_BYTES / 1000
        if is_tiny and size_up_to([reading], MOST_UNPACKED_BYTES) > MOST_UNPACKED_BYTES:
            raise UserError(
                f"{reading.name} unpacks to over a thousand times its size, and more than "
                f"{MOST_UNPACKED_BYTES // 10**6} MB. Remove the rows that it repeats."
            )
