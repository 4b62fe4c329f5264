"""The stage that finds and registers themes."""

import logging
from contextlib import suppress
from pathlib import Path

from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.models.provenance import CorpusFacts
from textnets.models.themes.network import CONFIRMED
from textnets.models.themes.network import THEMES as THEMES_TASK
from textnets.pipeline.journal import run_key
from textnets.pipeline.planner import LANGUAGE_MODEL, Estimate, Planner, Stage, between
from textnets.pipeline.runner import StageRun
from textnets.records import Json, from_json
from textnets.runs.folder import RunFolder
from textnets.runs.life import running
from textnets.runs.record import RunRecord, RunResult, Status
from textnets.stages import themes
from textnets.theming.fitting import ENCODED_CHARS, LEAST_ENCODED_SHARE, encoded_share
from textnets.theming.results import ThemesResult
from textnets.theming.sample import sampled_parts

logger = logging.getLogger(__name__)

SEARCHED_BYTES_PER_SECOND = 200_000  # on one core, for all but the encoder's work
MOST_SHARE, MOST_SHARE_WITH_ENCODER = 0.08, 0.25  # of the time. Rare complaints need many texts.
LEAST_DOCUMENTS = 1500
# The judge is smaller than the encoder, and the encoder then reads only what has a tone.
READINGS, TEACHING_BYTES = 1.2, 350_000


def _estimate(plan: Planner, stage: Stage) -> Estimate:
    size, speed = plan.size, (plan.speeds.encoder or 0) / READINGS
    teaching = TEACHING_BYTES / speed if speed else 0
    allowed = plan.spare * (MOST_SHARE_WITH_ENCODER if speed else MOST_SHARE) - teaching
    each = 1 / SEARCHED_BYTES_PER_SECOND
    readable = allowed / each
    if speed:  # The encoder reads all of a small corpus, and a part of a larger one.
        small = allowed / (each + 1 / speed)
        middle = (allowed - ENCODED_CHARS / speed) / each
        large = allowed / (each + LEAST_ENCODED_SHARE / speed)
        readable = min(max(small, middle), large)
    # At most half of the documents are held out, so the limit must be above the corpus's size.
    rows = size.training_rows + size.test_rows
    documents = between(readable / size.row_bytes, LEAST_DOCUMENTS, themes.MOST_DOCUMENTS)
    read = min(documents, rows) * size.row_bytes
    seconds = teaching + read * (each + (encoded_share(read) / speed if speed else 0))
    return plan.reading(stage, seconds, read), {"documents": documents}


def _outcome_to_explain(corpus: Corpus, documents: int) -> str | None:
    for by in ("rating", "label"):
        with suppress(UserError):
            sampled_parts(corpus, by, documents)
            return by
    logger.info("Skipping themes, which need ratings or labels and a few hundred texts.")
    return None


def _stored(run: StageRun) -> Json | None:
    """Earlier releases wrote no themes.yaml, and their run trained a dictionary."""
    before = run.journal.runs_before.get(run_key(run.stage.name, run.source))
    if before is None or not (folder := run.latest_folder()) or folder.location.name == before:
        return None
    if not (result := folder.record().result):
        return None
    return run.stored_report(result.model, themes.RESULT, themes.REPORT, themes.TABLE)


def _run(run: StageRun) -> Json:
    if stored := _stored(run):
        return {"themes": from_json(ThemesResult, stored)}
    if not (by := _outcome_to_explain(corpus := run.corpus, documents := run.sizes["documents"])):
        return {}
    pipeline, latest = run.request, run.latest_folder()
    name = pipeline.model_name("themes")
    # The texts' own words give better themes than a small language model's units do.
    request = themes.ThemesRequest(
        model=pipeline.themes_encoder,
        data=[corpus.location],
        out=run.folder,
        by=by,
        name=name,
        max_documents=documents,
        overwrite=run.ledger,
        storage=pipeline.storage,
        takes_champion=True,
        reads_every_row=False,
    )
    key = run_key(run.stage.name, run.source)
    run.journal.runs_before.setdefault(key, latest.location.name if latest else "")
    facts = CorpusFacts(str(corpus.location), corpus.fingerprint, corpus.rows("train"))
    record = RunRecord("train", name, Status.RUNNING, {"model.kind": "themes"}, CONFIRMED, facts)
    with run.counting(), running(folder := RunFolder.new(pipeline.storage, name), record):
        found = themes.themes(request)
        folder.update(result=RunResult(found.model, True, None, "", "themes", THEMES_TASK.name))
        run.journal.reports[run.stage.name] = found.model
    return {"themes": found}


THEMES = Stage(
    name="themes",
    needs=LANGUAGE_MODEL,
    share=0.02,
    starts=0.5,
    estimate=_estimate,
    run=_run,
    trains=("train", "themes"),
    reads_encoder=True,
    free_sizes=("documents",),
    folder="themes",
    place=20,
    files=themes.FILES,
    summary=Path(__file__).with_name("themes.html").read_text(),
)
