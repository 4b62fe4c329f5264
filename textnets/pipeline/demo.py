"""The pipeline with a small budget, on the user's files or on made-up reviews."""

import json
import logging
from collections.abc import Sequence

from textnets.corpus.manifest import MANIFEST
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, PathLike, claim_folder, storage_root
from textnets.pipeline.demo_reviews import demo_reviews
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.journal import JOURNAL
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.results import PipelineResult
from textnets.pipeline.stages import ModelNames, PipelineRequest, pipeline
from textnets.pipeline.summary import INDEX
from textnets.runs.workers import WorkerRequest
from textnets.stages.prepare import Splitting, prepare
from textnets.stages.probe import REPORT

logger = logging.getLogger(__name__)

SECONDS, REVIEWS, SYNTHETIC = 120, 6000, "synthetic.jsonl"
NAMES = ModelNames("demo-lstm", "demo-classifier", "demo-dictionary", "demo-themes")
SMALL = {
    "features.max_tokens": 64,
    "model.growth_rate": [8, 16],
    "classifier.model.embedding_size": 32,
}


def demo(
    paths: Sequence[PathLike], folder: Location, overwrite: bool, options: ReadOptions
) -> PipelineResult:
    claim_folder(
        folder, [f"corpus/{MANIFEST}", f"probe/{REPORT}", SYNTHETIC, JOURNAL, INDEX], overwrite
    )
    if synthetic := not paths:
        logger.warning("No files were given, so the demo makes up its reviews. They are synthetic.")
        lines = (json.dumps(review) + "\n" for review in demo_reviews(REVIEWS))
        (folder / SYNTHETIC).write_bytes("".join(lines).encode())
    corpus = prepare(paths or [folder / SYNTHETIC], folder / "corpus", options, Splitting(), True)
    for name in (JOURNAL, INDEX):  # Each demo starts afresh.
        (folder / name).delete()
    request = PipelineRequest(
        Inputs([corpus.location], ReadOptions(), Splitting()),
        folder,
        NAMES,
        Recipes.of("char_lstm", "token_densenet", SMALL),
        WorkerRequest.of(None, None),
        storage_root(None),
        SECONDS,
        can_raise_time=False,
    )
    return pipeline(request, synthetic)
