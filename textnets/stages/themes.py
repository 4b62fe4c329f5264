"""Finding the themes that go with a rating or with each class, and registering them."""

import itertools
import json
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from textnets.bundle import Model, as_trained, learned_texts, probeable_of, remember_texts, task_of
from textnets.cluster.inference import Inference
from textnets.cluster.routing import READING_SENTENCES
from textnets.corpus.copies import as_learned, families_of, signatures_of
from textnets.corpus.inputs import corpus_among, input_files, plan_reading
from textnets.corpus.learned import LearnedTexts, check_left_out, warn_of_unknown_texts
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.errors import UserError
from textnets.features.text import batches_by_size
from textnets.io.outputs import Outputs, Overwrite, require_not_inputs
from textnets.io.progress import quietly
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.readers.planning import read_alike
from textnets.io.storage import Location, PathLike, storage_root
from textnets.models.dictionary.network import RECONSTRUCTION
from textnets.models.provenance import CorpusFacts, Provenance
from textnets.models.settings import Settings
from textnets.models.themes.encoder import encoder_of
from textnets.models.themes.network import THEMES, Evidence, ThemeFinder, ThemesSettings
from textnets.models.themes.reader import FOLDS
from textnets.records import to_json
from textnets.registry.opening import open_model
from textnets.registry.publishing import register_alone
from textnets.registry.store import Store, check_name
from textnets.registry.versions import CHAMPION, load_version, move_alias, resolve
from textnets.stages.encoding import BATCH_CHARS, CachingEncoder
from textnets.stages.prepare import prepare
from textnets.theming.editing import Edits, editable_file, edited, read_edits
from textnets.theming.findings import Findings
from textnets.theming.fitting import Models
from textnets.theming.measuring import place_of, ratings_covered
from textnets.theming.results import Theme, ThemesResult, themes_page
from textnets.theming.sample import LEAST_DOCUMENTS, Parts, distinct_rows, sampled_parts, varies
from textnets.theming.search import find_themes
from textnets.theming.shares import with_periods, with_segments
from textnets.theming.table import InputRow, rows_of_corpus, rows_of_file, table_of

logger = logging.getLogger(__name__)

RESULT, REPORT, TABLE, EDITABLE = FILES = (
    "themes.json",
    "report.html",
    "themes.csv",
    "themes.yaml",
)
MOST_DOCUMENTS = 100_000


@dataclass(frozen=True, kw_only=True)
class ThemesRequest:
    model: PathLike | None
    data: Sequence[PathLike]
    out: Location
    by: str | None = None
    name: str | None = None
    max_documents: int = MOST_DOCUMENTS
    seed: int | None = None
    segment_column: str | int | None = None
    edit: Location | None = None
    overwrite: Overwrite = False
    options: ReadOptions = field(default_factory=ReadOptions)
    storage: Location | None = None  # for the vectors of clauses
    takes_champion: bool = False  # even from themes that it does not build on
    reads_every_row: bool = True  # or else the table has only the sample


def _finding(model: Model) -> Callable[[list[str]], list[Evidence]]:
    finder = cast(ThemeFinder, model.network)
    return partial(finder.find, encoder=encoder_of(model))


@dataclass(frozen=True)
class Start:
    """What the model that the user gave provides."""

    given: Model | None
    settings: ThemesSettings
    encoder: CachingEncoder | None
    registered: ThemeFinder | None  # if it has themes of the kind that is asked for
    learned: LearnedTexts

    @classmethod
    def of(cls, reference: PathLike | None, request: ThemesRequest) -> "Start":
        by, seed, storage = request.by, request.seed, storage_root(request.storage)
        if by not in (None, "rating", "label"):
            raise UserError(f"--by cannot be {by}. Give rating or label.")
        wanted = ThemesSettings(by=by or "rating", seed=seed or 0)
        if reference is None:
            return cls(None, wanted, None, None, LearnedTexts())
        given = open_model(reference)
        learned = learned_texts(given)
        if task_of(given) not in (THEMES, RECONSTRUCTION):
            probeable_of(given)
            return cls(
                given,
                replace(wanted, source=given.name),
                CachingEncoder(given, storage),
                None,
                learned,
            )
        # A dictionary, like themes, gives the model that it reads through.
        own = cast(ThemesSettings, given.settings.model)
        encoder = CachingEncoder(given.source, storage) if given.source else None
        if task_of(given) is RECONSTRUCTION or by not in (None, own.by):
            return cls(given, replace(wanted, source=own.source), encoder, None, learned)
        settings = own if seed is None else replace(own, seed=seed)
        return cls(given, settings, encoder, cast(ThemeFinder, given.network), learned)

    def search(self, parts: Parts, taken: Iterable[str] = ()) -> Findings:
        sample, encoder, seed = parts.sample, self.encoder, self.settings.seed
        needs_words = not (encoder and probeable_of(encoder.model).own_vectors)
        names = {name.lower() for name in taken}
        judge = encoder.judge() if encoder and sample.by == "rating" else None
        models = Models(encoder, judge, needs_words)
        finder, read = find_themes(sample, ~parts.is_test, models, seed, names)
        return Findings.of(sample, finder, read, np.ones_like(parts.is_test), parts.is_test)


class Outcome(NamedTuple):
    known: Findings  # the themes that are or will be registered
    new: Findings | None
    is_test: np.ndarray
    left_out: int


def _fresh_outcome(start: Start, corpus: Corpus, limit: int) -> Outcome:
    by = start.settings.by
    parts = Parts.of(*sampled_parts(corpus, by, limit), by, start.learned)
    held_out = int(parts.is_held_out.sum())
    left_out = held_out - int(parts.is_test.sum())
    check_left_out(left_out, held_out, "texts to confirm on", "Give --data other texts")
    return Outcome(start.search(parts).numbered(), None, parts.is_test, left_out)


def _registered_outcome(start: Start, finder: ThemeFinder, corpus: Corpus, limit: int) -> Outcome:
    """Every text that the themes have not learned from can test them."""
    by, parts = start.settings.by, None
    with suppress(UserError):
        parts = Parts.of(*sampled_parts(corpus, by, limit), by, start.learned)
    if parts is None:
        rows = [row for split in SPLITS for row in itertools.islice(corpus.records(split), limit)]
        rated = distinct_rows(rows, by, limit)
        rows = rated if len(rated) >= LEAST_DOCUMENTS else distinct_rows(rows, None, limit)
        parts = Parts.of(rows, [], by, start.learned)
    sample, is_test = parts.sample, ~parts.is_learned
    rated = distinct_rows(itertools.compress(sample.rows, is_test), by, limit)
    if len(rated) < LEAST_DOCUMENTS or not varies(rated, by):
        is_test = np.zeros_like(is_test)
    has_fold = finder.reader.folds.of(sample.clauses.keys) != FOLDS
    read = finder.read(sample.clauses, start.encoder)
    known = Findings.of(sample, finder, read, is_test | has_fold, is_test)
    is_other_data = (is_test & ~parts.is_held_out).sum() >= LEAST_DOCUMENTS
    new = None
    if is_other_data and parts.is_test.any():
        logger.info("Looking for what the registered themes do not cover.")
        new = start.search(parts, (theme.name for theme in finder.themes)).beyond(known)
    return Outcome(known, new, is_test, int((parts.is_held_out & parts.is_learned).sum()))


def _model_of(start: Start, finder: ThemeFinder) -> Model:
    source = start.encoder.model if start.encoder else None
    return Model(Settings(start.settings), finder, source=source)


def _register(
    request: ThemesRequest, name: str, start: Start, outcome: Outcome, corpus: Corpus
) -> str:
    model, store = _model_of(start, outcome.known.to_register()), Store.open()
    parent = start.given if start.registered else None
    if parent:
        model.provenance = replace(parent.provenance, parent=parent.name)
        remember_texts(model, start.learned)
    else:
        rows = list(itertools.compress(outcome.known.measurer.sample.rows, ~outcome.is_test))
        location, tested = str(corpus.location), int(outcome.is_test.sum())
        facts = CorpusFacts(location, corpus.fingerprint, len(rows), tested, corpus.columns)
        model.provenance = Provenance(corpus=facts)
        remember_texts(model, LearnedTexts.union([start.learned, as_learned(signatures_of(rows))]))
    logger.info("Registering the themes as %s.", name)
    result = register_alone(store, name, model, "themes")
    if result.champion_note:
        # Themes have no score to compare, so only an edit replaces the champion unasked.
        champion = load_version(store, resolve(store, name)) if parent else None
        if request.takes_champion or (champion and _share_a_search(champion, model)):
            move_alias(store, name, CHAMPION, result.model.rpartition("/")[2])
        else:
            logger.warning("%s", result.champion_note)
    return result.model


def _share_a_search(first: Model, second: Model) -> bool:
    is_alike = first.provenance.learned_texts == second.provenance.learned_texts
    return is_alike and first.settings == second.settings


def _tags(start: Start, findings: Findings, texts: Sequence[str]) -> np.ndarray:
    """(texts, the findings' themes). The texts that were not in the sample are read now."""
    measurer, places = findings.measurer, list(findings.themes)
    sampled = zip(measurer.sample.rows, measurer.has[:, places], strict=True)
    has = {row.text: own for row, own in sampled}
    if rest := [text for text in dict.fromkeys(texts) if text not in has and places]:
        model = _model_of(start, findings.finder)
        inference = Inference(model, _finding, sum(map(len, rest)), READING_SENTENCES)
        found = inference.over_items("Reading the other texts", batches_by_size(rest, BATCH_CHARS))
        for text, evidence in zip(rest, itertools.chain(*found), strict=True):
            has[text] = np.array([at in evidence for at in places])
    return np.array([has.get(text, ()) for text in texts], bool).reshape(len(texts), len(places))


def _input_rows(
    request: ThemesRequest, options: ReadOptions, given: Corpus | None
) -> list[InputRow]:
    segment = request.segment_column
    if given:
        rows = list(rows_of_corpus(given, str(segment)))
        if segment is not None and not any(str(segment) in own.cells for own in rows):
            raise UserError(
                f"The corpus {given.location} has not kept the column {segment}. Give --data the "
                f"files, or prepare them again with --keep-column {segment}."
            )
        return rows
    with quietly():  # Preparing the corpus has said how the files are read.
        readings = read_alike(plan_reading(request.data, options))
        names: list[str | None] = [None] * len(readings)
        if segment is not None:
            try:
                keeping = plan_reading(request.data, replace(options, keep_column=segment), True)
            except UserError as error:
                raise UserError(str(error).replace("--keep-column", "--segment-column")) from None
            names = [reading.roles.kept[0] for reading in keeping]
    return list(itertools.chain(*map(rows_of_file, readings, names)))


def _over_all_rows(
    request: ThemesRequest, start: Start, outcome: Outcome, inputs: Sequence[InputRow]
) -> tuple[list[Theme], bytes]:
    """Returns the themes with their periods and segments, and the table."""
    rows = [own.row for own in inputs if own.row]
    texts, each = [row.text for row in rows], [outcome.known, *filter(None, [outcome.new])]
    has = np.hstack([_tags(start, findings, texts) for findings in each])
    themes = [theme for findings in each for theme in findings.themes.values()]
    is_dated, is_segmented = any(row.date for row in rows), request.segment_column is not None
    families = families_of(signatures_of(rows if is_dated or is_segmented else []))
    if is_dated:
        themes = with_periods(themes, has, [row.date for row in rows], families)
    if is_segmented:
        themes = with_segments(themes, has, [own.segment for own in inputs if own.row], families)

    # After an edit, the table follows the new version. Otherwise it has all that `predict` gives.
    finder = outcome.known.to_register() if request.edit else outcome.known.finder
    applied = {theme.name for theme in finder.themes if theme.is_applied}
    order = sorted(range(len(themes)), key=lambda at: place_of(themes[at]))
    listed = [at for at in order if themes[at].confirmed or themes[at].name in applied]
    names = {
        text: [themes[at].name for at in listed if own[at]]
        for text, own in zip(texts, has, strict=True)
    }
    keys = outcome.known.measurer.sample.clauses.keys.tolist()
    parts = dict(zip(keys, np.where(outcome.is_test, "test", "training").tolist(), strict=True))
    return [themes[at] for at in order], table_of(
        inputs, parts if outcome.is_test.any() else {}, names
    )


def _outcome(request: ThemesRequest, start: Start, edits: Edits | None, corpus: Corpus) -> Outcome:
    if not (finder := start.registered):
        return _fresh_outcome(start, corpus, request.max_documents)
    finder = edited(finder, edits, start.encoder) if edits else finder
    outcome = _registered_outcome(start, finder, corpus, request.max_documents)
    if outcome.is_test.any():
        return outcome
    lack = f"Under {LEAST_DOCUMENTS} new texts have a {start.settings.by} to test the themes on"
    if edits:
        raise UserError(f"{lack}. Give --data the files in which the themes were found.")
    logger.info("%s, so their effects are the registered ones.", lack)
    return outcome


def _name_to_register(request: ThemesRequest, start: Start) -> str | None:
    """Returns None if registered themes are only applied."""
    if start.registered and not request.edit:
        return None
    version = start.given.registered if start.given and start.registered else None
    check_name(name := request.name or (version[1].name if version else "themes"))
    Store.open().require_usable_for(name)
    return name


def _claim(request: ThemesRequest) -> tuple[Outputs, list[str]]:
    """A themes.yaml that is being read with --edit stays as the user wrote it."""
    names, edit = list(FILES), [request.edit] if request.edit else []
    try:
        require_not_inputs([request.out / EDITABLE], edit)
    except UserError:
        names.remove(EDITABLE)
    inputs = itertools.chain(input_files(request.data), edit)
    return Outputs.claim(request.out, names, request.overwrite, inputs), names


def themes(request: ThemesRequest) -> ThemesResult:
    out, (outputs, names) = request.out, _claim(request)
    edits = read_edits(request.edit) if request.edit else None
    start = Start.of(edits.model if edits else request.model, request)
    by, name = start.settings.by, _name_to_register(request, start)
    if edits and not start.registered:
        raise UserError(
            f"{edits.model} has no themes by {by} to edit. Restore the file's `model`, and leave "
            "out --by."
        )
    options = as_trained(request.options, *filter(None, [start.given]))
    options, given = replace(options, uses_ratings=by == "rating"), corpus_among(request.data)
    splitting = Splitting(seed=start.settings.seed)
    overwrite = request.overwrite is True
    corpus = given or prepare(request.data, out / "corpus", options, splitting, overwrite)
    try:
        inputs = _input_rows(request, options, given) if request.reads_every_row else []
        outcome = _outcome(request, start, edits, corpus)
        inputs = inputs or [InputRow({}, row) for row in outcome.known.measurer.sample.rows]
        warn_of_unknown_texts(start.learned)
        found, table = _over_all_rows(request, start, outcome, inputs)
        model = _register(request, name, start, outcome, corpus) if name else None
    except UserError:
        if not given:
            corpus.delete()  # It would stand in the way of the corrected command.
        raise
    low, high = None, None
    if by == "rating" and outcome.is_test.any():
        complaints = [own.has_complaint() for own in (outcome.known, outcome.new) if own]
        stars = outcome.known.measurer.sample.outcome(None)
        low, high = ratings_covered(stars, np.any(complaints, 0))
    result = ThemesResult(
        model=model or cast(Model, start.given).name,
        encoder=start.settings.source,
        data=", ".join(str(Location.of(path)) for path in request.data),
        by=by,
        training_texts=int((~outcome.is_test).sum()),
        test_texts=int(outcome.is_test.sum()),
        left_out=outcome.left_out,
        unknown_texts_of=start.learned.unknown,
        low_ratings_covered=low,
        high_ratings_covered=high,
        themes=found,
        report=str(out / REPORT),
        table=str(out / TABLE),
        editable=str(out / EDITABLE),
    )
    files = {
        TABLE: table,
        EDITABLE: editable_file(result),
        REPORT: themes_page(result),
        RESULT: json.dumps(to_json(result), indent=1).encode(),
    }
    outputs.write({file: content for file, content in files.items() if file in names})
    return result
