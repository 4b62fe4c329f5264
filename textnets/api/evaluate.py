"""Scoring a model on a corpus."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from textnets.bundle import Model
from textnets.cluster.inference import Inference
from textnets.cluster.routing import SMALL_INPUT_BYTES
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS, Shard
from textnets.errors import UserError
from textnets.evaluation.pictures import confusion_picture
from textnets.evaluation.scores import Sums, confusion_matrix, scores_of, sum_up
from textnets.io.progress import progress_bar
from textnets.io.storage import Location, PathLike, claim_folder, write_together
from textnets.registry.opening import open_model

SCORES, PICTURE = "evaluation.json", "confusion.png"
PARTS = 4  # of each shard, so that a corpus of one shard still keeps several workers busy


def _scorer(corpus: Corpus, model: Model) -> Callable[[tuple[Shard, int]], Sums]:
    return lambda item: sum_up(model, corpus.read(item[0]).to_pylist()[item[1] :: PARTS])


def evaluate(
    model: PathLike,
    data: PathLike,
    split: str = "test",
    out: PathLike | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    corpus, splits = Corpus.open(data), SPLITS if split == "all" else (split,)
    shards = [shard for name in splits for shard in corpus.shards(name)]
    if not shards:
        raise UserError(
            f"The corpus {corpus.location} has no {split} rows. Choose another --split, or all."
        )
    if out:
        claim_folder(Location.of(out), [SCORES, PICTURE], overwrite)
    opened = open_model(model)
    labels = opened.model.labels
    if labels and not any(map(corpus.labels, splits)):
        raise UserError(
            f"The corpus {corpus.location} has no labels. Prepare it with --label-column."
        )

    items = [(shard, part) for shard in shards for part in range(PARTS)]
    small = sum(shard.bytes for shard in shards) <= SMALL_INPUT_BYTES
    inference = Inference(opened.model, partial(_scorer, corpus), small)
    parts = inference.over_items(items, [corpus.location])
    sums = Sums()
    with progress_bar("Evaluating", len(items)) as update:
        for done, part in enumerate(parts, 1):
            sums.add(part)
            update(done, f"{sums.totals['rows']:,} rows")

    result = {"model": opened.name, "corpus": str(corpus.location), "split": split}
    result |= scores_of(sums, labels)
    files = {PICTURE: confusion_picture(*confusion_matrix(sums))} if labels else {}
    files[SCORES] = json.dumps(result, indent=1).encode()
    if out:
        write_together(Location.of(out), files)
    if opened.registered:
        from textnets.registry.tracking import log_results

        store, version = opened.registered
        is_own = opened.model.info.get("corpus", {}).get("fingerprint") == corpus.fingerprint
        prefix = split if is_own else f"{split}_{corpus.fingerprint}"
        metrics = {
            f"{prefix}_{key}": value for key, value in result.items() if isinstance(value, float)
        }
        with store.explaining_failure("Run the command again when the store is back."):
            log_results(
                store,
                str(version.run_id),
                f"evaluation/version-{version.version}/{prefix}",
                files,
                metrics,
            )
    return result
