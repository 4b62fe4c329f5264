"""Scoring one model on labelled text, or two and their difference."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from textnets.bundle import Model
from textnets.cluster.corpus_writing import make_corpus
from textnets.cluster.inference import Inference
from textnets.cluster.routing import SMALL_INPUT_BYTES
from textnets.corpus.inputs import as_paths, listed_inputs, plan_reading
from textnets.corpus.manifest import Corpus
from textnets.corpus.preparing import Preparation
from textnets.corpus.shards import SPLITS, Shard, holds_shards
from textnets.corpus.splitting import TEST
from textnets.errors import UserError, suggest
from textnets.evaluation.outcomes import outcomes_of
from textnets.evaluation.pages import evaluation_page
from textnets.evaluation.pictures import confusion_picture
from textnets.evaluation.scores import difference, scores_of
from textnets.io.cache_folders import new_cache_folder
from textnets.io.progress import progress_bar
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, storage_root, write_together
from textnets.io.tables import is_table
from textnets.registry.opening import NamedModel, open_model

SCORES, PAGE, PICTURE = "evaluation.json", "evaluation.html", "confusion.png"
PARTS = 4  # of each shard, so that a corpus of one shard still keeps several workers busy


@contextmanager
def _as_corpus(data: Any, options: ReadOptions, labelled: bool) -> Iterator[tuple[Corpus, str]]:
    """With its name. Files and tables become a corpus of test rows for the time being."""
    paths = [] if is_table(data) else list(map(Location.of, as_paths(data)))
    if len(paths) == 1 and holds_shards(paths[0]):
        yield Corpus.open(paths[0]), str(paths[0])
        return
    readings = plan_reading(listed_inputs(data), options, text_only=not labelled)
    scratch = new_cache_folder(storage_root(None) / "scratch")
    job = Preparation(scratch, 0, 0, False, options.max_malformed, options.multi_label)
    try:
        corpus = make_corpus([(TEST, reading) for reading in readings], job)
        yield corpus, ", ".join(map(str, paths)) or "a table"
    finally:
        scratch.delete_folder()


def _scorer(corpus: Corpus, as_sets: bool, model: Model) -> Callable[[tuple[Shard, int]], Any]:
    return lambda item: outcomes_of(
        model, corpus.read(item[0]).to_pylist()[item[1] :: PARTS], as_sets
    )


def _outcomes(opened: NamedModel, corpus: Corpus, shards: list[Shard], as_sets: bool) -> list[Any]:
    items = [(shard, part) for shard in shards for part in range(min(PARTS, shard.rows))]
    small = sum(shard.bytes for shard in shards) <= SMALL_INPUT_BYTES
    inference, rows = Inference(opened.model, partial(_scorer, corpus, as_sets), small), []
    with progress_bar(f"Evaluating {opened.name}", len(items)) as update:
        for done, part in enumerate(inference.over_items(items, [corpus.location]), 1):
            rows += part
            update(done, f"{len(rows):,} rows")
    return rows


def _files(result: dict[str, Any]) -> dict[str, bytes]:
    files = {PICTURE: confusion_picture(**result["confusion"])} if "confusion" in result else {}
    return files | {PAGE: evaluation_page(result), SCORES: json.dumps(result, indent=1).encode()}


def _log(
    opened: NamedModel, corpus: Corpus, scores: dict[str, Any], files: dict[str, bytes]
) -> None:
    from textnets.registry.tracking import log_results

    assert opened.registered
    (store, version), split = opened.registered, scores["split"]
    is_own = opened.model.info.get("corpus", {}).get("fingerprint") == corpus.fingerprint
    prefix = split if is_own else f"{split}_{corpus.fingerprint}"
    metrics = {f"{prefix}_{k}": value for k, value in scores.items() if isinstance(value, float)}
    with store.explaining_failure():
        folder = f"evaluation/version-{version.version}/{prefix}"
        log_results(store, str(version.run_id), folder, files, metrics)


def _opened(model: Any) -> list[NamedModel]:
    models = list(map(open_model, model if isinstance(model, list | tuple) else [model]))
    if len(models) not in (1, 2):
        raise UserError(f"evaluate takes one model, or two to compare, and not {len(models)}.")
    if len({bool(opened.model.labels) for opened in models}) > 1:
        raise UserError("Only one of these is a classifier. Compare two, or two language models.")
    return models


def evaluate(
    model: PathLike | Model | Sequence[PathLike | Model],
    data: Any,
    split: str = "test",
    out: PathLike | None = None,
    overwrite: bool = False,
    **read_options: Any,
) -> dict[str, Any]:
    """Scores a model on a corpus's `split`, or on all rows of labelled files or a table.

    With a list of two models, `second` has the other's scores and `comparison` the difference.
    `out` is a folder for the page and the JSON. `read_options` are those of `prepare`.
    """
    if split not in (*SPLITS, "all"):
        raise UserError(f"There is no split {split}. {suggest(split, [*SPLITS, 'all'])}")
    if out:
        claim_folder(Location.of(out), [SCORES, PAGE, PICTURE], overwrite)
    models, splits = _opened(model), SPLITS if split == "all" else (split,)
    as_sets, labelled = any(m.model.multi_label for m in models), bool(models[0].model.labels)
    read_options["multi_label"] = as_sets or read_options.get("multi_label", False)
    options = ReadOptions(**read_options)
    with _as_corpus(data, options, labelled) as (corpus, name):
        shards = [shard for part in splits for shard in corpus.shards(part)]
        if not shards:
            raise UserError(f"{name} has no {split} rows. Choose another --split, or all.")
        if labelled and not any(map(corpus.labels, splits)):
            raise UserError(f"{name} has no labels. Read or prepare it with --label-column.")
        as_sets |= labelled and corpus.multi_label
        outcomes = [_outcomes(opened, corpus, shards, as_sets) for opened in models]

    scores = [
        {"model": opened.name, "corpus": name, "split": split}
        | scores_of(rows, opened.model.labels, as_sets)
        for opened, rows in zip(models, outcomes, strict=True)
    ]
    result = scores[0]
    if len(models) == 2:
        comparison = difference(outcomes[0], outcomes[1], as_sets)
        result = result | {"second": scores[1], "comparison": comparison}
    files = _files(result) if out or any(opened.registered for opened in models) else {}
    if out:
        write_together(folder := Location.of(out), files)
        if PICTURE not in files:  # of the evaluation that this one replaced
            (folder / PICTURE).delete()
    for opened, own in zip(models, scores, strict=True):
        if opened.registered:
            _log(opened, corpus, own, files if own is result else _files(own))
    return result | ({"page": str(Location.of(out) / PAGE)} if out else {})
