"""Scoring one model on labelled text, or two and their difference."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

from textnets.bundle import (
    Model,
    as_trained,
    learned_texts,
)
from textnets.cluster.inference import Inference
from textnets.corpus.copies import find_learned
from textnets.corpus.inputs import as_paths, corpus_among, input_files, listed_inputs, plan_reading
from textnets.corpus.learned import LearnedTexts, check_left_out, warn_of_unknown_texts
from textnets.corpus.manifest import Corpus
from textnets.corpus.preparing import Preparation
from textnets.corpus.shards import SPLITS, Shard
from textnets.corpus.splitting import TEST
from textnets.errors import UserError, listing, suggest
from textnets.evaluation.outcomes import outcomes_of
from textnets.evaluation.pages import confusion_picture, evaluation_page
from textnets.evaluation.scores import (
    Evaluation,
    classifier_scores,
    compare_classifiers,
    compare_language_models,
    language_model_scores,
)
from textnets.io.labels import known_spellings, respellings
from textnets.io.outputs import Outputs, Overwrite, has_key
from textnets.io.readers.in_memory import is_table
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.sources import Source
from textnets.io.storage import Location, PathLike, new_cache_folder, storage_root
from textnets.records import to_json
from textnets.registry.opening import open_model
from textnets.stages.prepare import make_corpus

logger = logging.getLogger(__name__)

SCORES, PAGE, PICTURE = FILES = ("evaluation.json", "evaluation.html", "confusion.png")
PARTS = 4  # of each shard, so that a corpus of one shard still keeps several workers busy


@contextmanager
def _as_corpus(
    data: Any, options: ReadOptions, labelled: bool
) -> Iterator[tuple[Corpus, str, bool]]:
    """Also its name, and whether it was one already. Files become one for the time being."""
    if corpus := data if isinstance(data, Corpus) else corpus_among(inputs := listed_inputs(data)):
        yield corpus, str(corpus.location), True
        return
    paths = [Location.of(path) for path in inputs if not isinstance(path, Source)]
    readings = plan_reading(inputs, options, text_only=not labelled)
    scratch = new_cache_folder(storage_root(None) / "scratch")
    job = Preparation(scratch, 0, 0, False, options.max_malformed, options.multi_label)
    job = replace(job, exact_labels=options.exact_labels)
    try:
        corpus = make_corpus([(TEST, reading) for reading in readings], job)
        yield corpus, ", ".join(map(str, paths)) or "a table", False
    finally:
        scratch.delete_folder()


def _scorer(
    corpus: Corpus, spellings: dict[str, str], as_sets: bool, model: Model
) -> Callable[[tuple[Shard, int]], Any]:
    def outcomes(item: tuple[Shard, int]) -> list[Any]:
        rows = corpus.shard_records(item[0])[item[1] :: PARTS]
        return outcomes_of(model, [row.respelled(spellings) for row in rows], as_sets)

    return outcomes


def _spellings(opened: Model, corpus: Corpus, exact: bool) -> dict[str, str]:
    """The model's spelling of each label of the data that it knows."""
    known, given = opened.labels, corpus.manifest.labels
    spellings = known_spellings(given.keys() & known if exact else given, known)
    if known and not spellings:
        raise UserError(
            f"{opened.name} knows none of the data's labels ({listing(list(given))}). Its own are "
            f"{listing(known)}. Check --label-column, or rename the labels."
        )
    if differing := {label: own for label, own in spellings.items() if label != own}:
        logger.info("For %s, reading the label %s.", opened.name, respellings(differing))
    return spellings


def _outcomes(
    opened: Model, corpus: Corpus, shards: list[Shard], as_sets: bool, exact_labels: bool
) -> list[Any]:
    scorer = partial(_scorer, corpus, _spellings(opened, corpus, exact_labels), as_sets)
    items = [(shard, part) for shard in shards for part in range(min(PARTS, shard.rows))]
    inference = Inference(opened, scorer, sum(shard.bytes for shard in shards))
    parts = inference.over_items(f"Evaluating {opened.name}", items, [corpus.location])
    return [row for part in parts for row in part]


def _files(result: Evaluation) -> dict[str, bytes]:
    shown = to_json(result)
    files = {PICTURE: confusion_picture(**shown["confusion"])} if "confusion" in shown else {}
    return files | {PAGE: evaluation_page(shown), SCORES: json.dumps(shown, indent=1).encode()}


def _log(opened: Model, corpus: Corpus, result: Evaluation, files: dict[str, bytes]) -> None:
    from textnets.registry.tracking import log_results

    assert opened.registered
    (store, version), trained_on = opened.registered, opened.provenance.corpus
    is_own = trained_on and trained_on.fingerprint == corpus.fingerprint
    prefix = result.split if is_own else f"{result.split}_{corpus.fingerprint}"
    metrics = {f"{prefix}_{k}": x for k, x in vars(result.scores).items() if isinstance(x, float)}
    with store.explaining_failure():
        folder = f"evaluation/version-{version.version}/{prefix}"
        log_results(store, str(version.run_id), folder, files, metrics)


def _opened(references: Sequence[PathLike | Model]) -> list[Model]:
    models = list(map(open_model, references))
    if len(models) not in (1, 2):
        raise UserError(f"evaluate takes one model, or two to compare, and not {len(models)}.")
    if len({bool(opened.labels) for opened in models}) > 1:
        raise UserError("Only one of these is a classifier. Compare two, or two language models.")
    return models


def _unseen(outcomes: list[list[Any]], learned: LearnedTexts) -> list[list[Any]]:
    """Each model's outcomes on the same rows: those that no model has learned from."""
    is_learned = find_learned([row.signature for row in outcomes[0]], learned)
    remedy = "Give --data other texts, or pass --split train to score what it has learned"
    check_left_out(int(is_learned.sum()), len(is_learned), "rows", remedy)
    warn_of_unknown_texts(learned)
    return [list(compress(rows, ~is_learned)) for rows in outcomes]


def evaluate(
    references: Sequence[PathLike | Model],
    data: Any,
    split: str,
    options: ReadOptions,
    out: Location | None = None,
    overwrite: Overwrite = False,
) -> Evaluation:
    if split not in (*SPLITS, "all"):
        raise UserError(f"There is no split {split}. {suggest(split, [*SPLITS, 'all'])}")
    if isinstance(data, Corpus) or is_table(data):
        paths: list[PathLike] = [data.location] if isinstance(data, Corpus) else []
    else:
        data = paths = as_paths(data)
    outputs = Outputs.claim(out, FILES, overwrite, input_files(paths)) if out else None
    models = _opened(references)
    as_sets, labelled = any(m.multi_label for m in models), bool(models[0].labels)
    exact = options.exact_labels
    options = as_trained(options, *(opened for opened in models))
    options = replace(options, multi_label=as_sets or options.multi_label, uses_ratings=False)
    with _as_corpus(data, options, labelled) as (corpus, name, is_prepared):
        splits = (split,) if is_prepared and split != "all" else SPLITS
        shards = [shard for part in splits for shard in corpus.shards(part)]
        if not shards:
            raise UserError(f"{name} has no {split} rows. Choose another --split, or all.")
        if labelled and not any(map(corpus.labels, splits)):
            raise UserError(f"{name} has no labels. Read or prepare it with --label-column.")
        as_sets |= labelled and corpus.multi_label
        outcomes = [_outcomes(opened, corpus, shards, as_sets, exact) for opened in models]
    learned = LearnedTexts()
    if split != "train":
        learned = LearnedTexts.union(learned_texts(own) for own in models)
    read, outcomes = len(outcomes[0]), _unseen(outcomes, learned)
    each = [
        Evaluation(
            model=opened.name,
            corpus=name,
            split=split,
            left_out=read - len(rows),
            unknown_texts_of=learned.unknown,
            scores=classifier_scores(rows, opened.labels, as_sets)
            if labelled
            else language_model_scores(rows),
        )
        for opened, rows in zip(models, outcomes, strict=True)
    ]
    result = each[0]
    if len(models) == 2:
        first, second = outcomes
        comparison = (
            compare_classifiers(first, second, as_sets)
            if labelled
            else compare_language_models(first, second)
        )
        if (low := comparison.interval[0]) * comparison.interval[1] > 0:
            is_second = (low > 0) == labelled  # A language model's bits are better when fewer.
            comparison = replace(comparison, better=models[is_second].name)
        result = replace(result, second=each[1], comparison=comparison)
    files = _files(result) if out or any(opened.registered for opened in models) else {}
    if outputs:
        has_old_picture = has_key(outputs.folder / SCORES, "confusion")
        outputs.write(files, obsolete=[PICTURE] if has_old_picture else [])
    for opened, own in zip(models, each, strict=True):
        if opened.registered:
            _log(opened, corpus, own, files if own is result else _files(own))
    return replace(result, page=str(out / PAGE) if out else None)
