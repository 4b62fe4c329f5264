"""The pipeline with a small budget, on the user's files or on made-up reviews."""

import json
import logging
from collections.abc import Sequence

from textnets.corpus.inputs import input_files
from textnets.corpus.manifest import claim
from textnets.io.outputs import Outputs
from textnets.io.readers.options import ReadOptions, Splitting
from textnets.io.storage import Location, PathLike, storage_root
from textnets.pipeline.demo_reviews import demo_reviews
from textnets.pipeline.folder import owning_folder, pipeline_files
from textnets.pipeline.inputs import CORPUS, Inputs
from textnets.pipeline.journal import INDEX, JOURNAL
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.request import PipelineRequest
from textnets.pipeline.submission import submit
from textnets.records import Json
from textnets.runs.workers import WorkerRequest
from textnets.stages.prepare import prepare

logger = logging.getLogger(__name__)

SECONDS, REVIEWS, SYNTHETIC = 120, 6000, "synthetic.jsonl"
SMALL = {
    "features.max_tokens": 64,
    "model.growth_rate": [8, 16],
    "classifier.model.embedding_size": 32,
}


def demo(
    paths: Sequence[PathLike], folder: Location, overwrite: bool, options: ReadOptions
) -> Json:
    """Each demo starts afresh, so it replaces even an earlier demo only if told to."""
    is_synthetic = not paths
    names = [*pipeline_files(), JOURNAL, *([SYNTHETIC] if is_synthetic else [])]
    outputs = Outputs.claim(folder, names, overwrite, input_files(paths))
    claim(folder / CORPUS, overwrite, input_files(paths))
    with owning_folder(folder):
        if is_synthetic:
            logger.warning(
                "No files were given, so the demo makes up its reviews. They are synthetic."
            )
            lines = (json.dumps(review) + "\n" for review in demo_reviews(REVIEWS))
            outputs.write({SYNTHETIC: "".join(lines).encode()})
            paths = [folder / SYNTHETIC]
        corpus = prepare(paths, folder / CORPUS, options, Splitting(), overwrite)
        outputs.delete([JOURNAL, INDEX])
        request = PipelineRequest(
            Inputs([corpus.location], ReadOptions(), Splitting()),
            folder,
            "demo",
            Recipes.of("char_lstm", "token_densenet", SMALL),
            WorkerRequest.of(None, None),
            storage_root(None),
            SECONDS,
            overwrite=overwrite,
            can_raise_time=False,
            is_synthetic=is_synthetic,
            lm_ending="lstm",
        )
        return submit(request)
