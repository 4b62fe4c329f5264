"""Finding the themes that go with a rating or with each class, and writing their page."""

import itertools
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np

from textnets.bundle import (
    Model,
    as_trained,
    learned_texts,
    probeable_of,
    task_of,
)
from textnets.cluster.inference import Inference
from textnets.cluster.routing import READING_SENTENCES
from textnets.config.spaces import Space
from textnets.corpus.copies import as_learned, families_of, find_learned, signatures_of
from textnets.corpus.inputs import corpus_among, input_files
from textnets.corpus.learned import check_left_out, warn_of_unknown_texts
from textnets.corpus.manifest import Corpus
from textnets.corpus.text_keys import text_key
from textnets.errors import UserError
from textnets.io.outputs import Outputs, Overwrite, csv_bytes
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.rows import Row
from textnets.io.storage import Location, PathLike, storage_root
from textnets.models.dictionary.network import RECONSTRUCTION
from textnets.models.dictionary.units import DictionaryUnits
from textnets.records import to_json
from textnets.registry.opening import open_model
from textnets.runs.workspace import RunRequest
from textnets.stages.prepare import prepare
from textnets.stages.training import train
from textnets.theming.results import Theme, ThemesResult, themes_page
from textnets.theming.search import ThemeSearch
from textnets.theming.sentences import Sentences

logger = logging.getLogger(__name__)

RESULT, REPORT, TABLE = FILES = ("themes.json", "report.html", "themes.csv")
MOST_DOCUMENTS, LEAST_DOCUMENTS, BATCH_DOCUMENTS = 100_000, 50, 512
DICTIONARY_SENTENCES = 12_000


@dataclass(frozen=True)
class ThemesRequest:
    model: PathLike
    data: Sequence[PathLike]
    out: Location
    by: str = "rating"
    name: str = "themes"  # of the dictionary, if one must be trained
    max_documents: int = MOST_DOCUMENTS
    overwrite: Overwrite = False
    options: ReadOptions = field(default_factory=ReadOptions)


def sentence_dictionary(source: str, most_rows: int = DICTIONARY_SENTENCES) -> Space:
    values = {"model.source": source, "model.per": "sentence", "model.max_rows": most_rows}
    return Space.of_recipe("dictionary", values)


def _distinct(rows: Iterator[Row], by: str, limit: float) -> list[Row]:
    """A text counts once, or its copies would pass for evidence."""
    found: dict[int, Row] = {}
    for row in rows:
        if len(found) >= limit:
            break
        if (row.rating if by == "rating" else row.labels) is not None:
            found.setdefault(text_key(row.text), row)
    return list(found.values())


def _varies(rows: Sequence[Row], by: str) -> bool:
    return len({row.rating if by == "rating" else tuple(row.labels or ()) for row in rows}) > 1


def sampled_parts(corpus: Corpus, by: str, limit: int) -> tuple[list[Row], list[Row]]:
    """To choose themes on, and to confirm them on. Refuses a corpus that cannot have themes."""
    if by not in ("rating", "label"):
        raise UserError(f"--by cannot be {by}. Give rating or label.")
    held_out = itertools.chain(corpus.records("test"), corpus.records("validation"))
    test = _distinct(held_out, by, limit / 2)
    training = _distinct(corpus.records("train"), by, limit - len(test))
    if not _varies(training, by):
        other = "label" if by == "rating" else "rating"
        can_swap = _varies(_distinct(corpus.records("train"), other, limit), other)
        raise UserError(
            f"Themes by {by} need texts with different {by}s, and {corpus.location} has none. "
            f"Name their column with --{by}-column{f', or pass --by {other}' * can_swap}."
        )
    if min(len(training), len(test)) < LEAST_DOCUMENTS:
        raise UserError(
            f"Themes need {LEAST_DOCUMENTS} texts to be chosen on and as many held-out ones, and "
            f"there are {len(training)} and {len(test)}. Add texts."
        )
    return training, test


def _corpus(request: ThemesRequest, model: Model) -> Corpus:
    if corpus := corpus_among(request.data):
        return corpus
    options, overwrite = as_trained(request.options, model), request.overwrite is True
    options = replace(options, uses_ratings=request.by == "rating")
    corpus = prepare(request.data, request.out / "corpus", options, Splitting(), overwrite)
    try:
        sampled_parts(corpus, request.by, request.max_documents)
    except UserError:
        corpus.delete()  # It would stand in the way of the corrected command.
        raise
    return corpus


def _dictionary(opened: Model, corpus: Corpus, name: str) -> Model:
    if task_of(opened) is RECONSTRUCTION:
        return opened
    logger.info("First training a dictionary of sentences, as %s.", name)
    request = RunRequest(
        "train", name, sentence_dictionary(opened.name), corpus, storage_root(None)
    )
    return open_model(train(request).model)


def _sentence_reader(model: Model) -> Callable[[Sequence[str]], Sentences]:
    return partial(Sentences.read, cast(DictionaryUnits, probeable_of(model)).of_sentences)


def read_sentences(model: Model, texts: Sequence[str]) -> Sentences:
    batches = [texts[at : at + BATCH_DOCUMENTS] for at in range(0, len(texts), BATCH_DOCUMENTS)]
    inference = Inference(model, _sentence_reader, sum(map(len, texts)), READING_SENTENCES)
    return Sentences.join(inference.over_items("Reading sentences", batches))


def _table(search: ThemeSearch, found: list[tuple[Theme, np.ndarray]]) -> bytes:
    confirmed = [(theme.name, has_theme) for theme, has_theme in found if theme.confirmed]
    rows = [
        {
            "text": row.text,
            "rating": row.rating,
            "label": "; ".join(row.labels or ()),
            "part": "test" if search.is_test[at] else "training",
            "themes": "; ".join(dict.fromkeys(name for name, has in confirmed if has[at])),
        }
        for at, row in enumerate(search.rows)
    ]
    return csv_bytes(rows, last="themes".__eq__)


def themes(request: ThemesRequest) -> ThemesResult:
    out = request.out
    outputs = Outputs.claim(out, FILES, request.overwrite, input_files(request.data))
    opened = open_model(request.model)
    probeable_of(opened)
    corpus = _corpus(request, opened)
    training, test = sampled_parts(corpus, request.by, request.max_documents)
    opened = _dictionary(opened, corpus, request.name)
    learned = learned_texts(opened)
    signatures = signatures_of(training + test)
    families = families_of(signatures)
    chosen_on, held_out = as_learned(signatures[: len(training)]), signatures[len(training) :]
    is_seen = find_learned(held_out, learned) | find_learned(held_out, chosen_on)
    is_seen |= np.isin(families[len(training) :], families[: len(training)])
    check_left_out(int(is_seen.sum()), len(test), "texts to confirm on", "Give --data other texts")
    warn_of_unknown_texts(learned)
    rows, is_test = training + test, np.concatenate([np.zeros(len(training), bool), ~is_seen])
    directions = cast(DictionaryUnits, probeable_of(opened)).directions("units")
    search = ThemeSearch(
        rows, is_test, read_sentences(opened, [r.text for r in rows]), directions, families
    )
    logger.info("Choosing and confirming themes.")
    found = search.themes(request.by)
    result = ThemesResult(
        model=opened.name,
        data=", ".join(str(Location.of(path)) for path in request.data),
        by=request.by,
        training_texts=int((~is_test).sum()),
        test_texts=int(is_test.sum()),
        left_out=int(is_seen.sum()),
        unknown_texts_of=learned.unknown,
        themes=[theme for theme, _ in found],
        report=str(out / REPORT),
        table=str(out / TABLE),
    )
    stored = json.dumps(to_json(result), indent=1).encode()
    outputs.write({TABLE: _table(search, found), REPORT: themes_page(result), RESULT: stored})
    return result
