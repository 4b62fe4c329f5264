"""The stage that trains a dictionary of sentences and finds themes with it."""

import logging
from contextlib import suppress
from pathlib import Path

from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.pipeline.planner import INFERENCE_GAIN, LANGUAGE_MODEL, Estimate, Planner, Stage
from textnets.pipeline.runner import StageRun
from textnets.records import Json, from_json
from textnets.stages import themes
from textnets.theming.results import ThemesResult

logger = logging.getLogger(__name__)


def _estimate(plan: Planner, stage: Stage) -> Estimate:
    """The dictionary reads about as much again as the search for themes does."""
    speed = plan.speeds.encoder or INFERENCE_GAIN * plan.speeds.at_width(plan.units)
    each = 2 * plan.size.row_bytes / speed
    documents = plan.documents(stage, each, 1500, themes.MOST_DOCUMENTS)
    forecast = plan.reading(stage, documents * each, documents * plan.size.row_bytes)
    return forecast, {"documents": documents, "dictionary_rows": max(2 * documents, 3000)}


def _outcome_to_explain(corpus: Corpus, documents: int) -> str | None:
    for by in ("rating", "label"):
        with suppress(UserError):
            themes.sampled_parts(corpus, by, documents)
            return by
    logger.info("Skipping themes, which need ratings or labels and a few hundred texts.")
    return None


def _run(run: StageRun) -> Json:
    if not (by := _outcome_to_explain(run.corpus, documents := run.sizes["documents"])):
        return {}
    space = themes.sentence_dictionary(run.source, run.sizes["dictionary_rows"])
    given = {key: x for key, x in run.recipes.for_dictionary.items() if "train." in key}
    model = run.train(space.with_values(given)).model
    if stored := run.stored_report(model, *themes.FILES):
        return {"themes": from_json(ThemesResult, stored)}
    with run.reporting(model):
        request = themes.ThemesRequest(
            model,
            [run.corpus.location],
            run.folder,
            by,
            max_documents=documents,
            overwrite=run.ledger,
        )
        return {"themes": themes.themes(request)}


THEMES = Stage(
    name="themes",
    needs=LANGUAGE_MODEL,
    share=0.02,
    starts=1.5,
    estimate=_estimate,
    run=_run,
    trains=("train", "themes"),
    reads_encoder=True,
    free_sizes=("documents",),
    folder="themes",
    files=themes.FILES,
    summary=Path(__file__).with_name("themes.html").read_text(),
)
