"""A pipeline's folder: the files that it writes there, and whether the folder is its own."""

import fnmatch
import itertools
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from textnets.corpus.manifest import SKIPPED, Corpus
from textnets.corpus.shards import holds_shards
from textnets.errors import UserError
from textnets.io.outputs import Ledger, Outputs, files_at
from textnets.io.storage import Location, PathLike
from textnets.pipeline.inputs import CORPUS, STAMP, PipelineRequest
from textnets.pipeline.journal import INDEX, JOURNAL, Journal
from textnets.pipeline.planner import Stage
from textnets.pipeline.replanning import Progress, progress_of
from textnets.pipeline.stages import all_stages
from textnets.pipeline.stages.language_model import SWEEP as FIRST_SWEEP
from textnets.runs import sweep_report
from textnets.runs.life import owning


def _report_files(stages: Iterable[Stage]) -> list[str]:
    return [f"{stage.folder}/{name}" for stage in stages for name in stage.files]


def pipeline_files() -> list[str]:
    return [*_report_files(all_stages()), INDEX]


def owning_folder(out: Location) -> AbstractContextManager[None]:
    """Refuses if another pipeline is running in the folder."""
    return owning(out, prefix=".textnets-")


def _resolved(location: Location) -> str:
    if location.is_local:
        return str(Path(location.path).resolve())
    return f"{location.origin}/{location.path}"


def require_outside(out: Location, inputs: Iterable[PathLike]) -> None:
    """Refuses inputs that would include the pipeline's own files when it is run again."""
    names = (*pipeline_files(), JOURNAL, f"{CORPUS}/{SKIPPED}", f"{CORPUS}/train/part-0.parquet")
    written = [_resolved(out / name) for name in names]
    for given in map(Location.of, inputs):
        pattern = _resolved(given)
        if given.is_file() or holds_shards(given):
            continue
        if given.is_folder():
            is_read = any(file.startswith(f"{pattern.rstrip('/')}/") for file in written)
        else:  # A star of fnmatch also matches slashes, which in a glob only ** does.
            is_read = any(
                fnmatch.fnmatchcase(file, pattern.replace("**/", "*"))
                and ("**" in pattern or file.count("/") == pattern.count("/"))
                for file in written
            )
        if is_read:
            raise UserError(
                f"The input {given} would include what the pipeline writes in {out}, so a second "
                "run would read that as data. Choose an --out outside the input."
            )


def _name_in_report(out: Location) -> str | None:
    """Older journals lack the language model's name, but its sweep's page has it."""
    page = out / FIRST_SWEEP.folder / sweep_report.REPORT
    found = page.is_file() and re.search(rb"sweep for models:/([^/]+)/", page.read_bytes())
    return found[1].decode() if found else None


def _require_same_name(journal: Journal, request: PipelineRequest) -> None:
    name = journal.name or _name_in_report(request.out)
    if name and name != request.model_name("lm"):
        raise UserError(
            f"{request.out} holds another pipeline, whose language model is {name}. "
            "Choose another --out, or give the --name of that pipeline to go on with it."
        )


def require_same_corpus(
    journal: Journal, progress: Progress, corpus: Corpus, out: Location
) -> None:
    sweep = progress.runs.get(FIRST_SWEEP.name)
    fingerprint = journal.corpus or (sweep and sweep.record().corpus.fingerprint)
    if fingerprint and fingerprint != corpus.fingerprint:
        raise UserError(
            f"{out} holds a pipeline that began on another corpus than {corpus.location}. "
            "Choose another --out and --name, or give the first input to go on with it."
        )


def _ledger(request: PipelineRequest, journal: Journal | None, progress: Progress) -> Ledger:
    out = request.out
    ledger = Ledger(out, f"pipeline {request.model_name('lm')}", request.overwrite)
    if not journal or journal.name:
        return ledger
    # The journal is of a release without ledgers, and says which stages wrote their reports.
    sweeps = [stage for stage in all_stages() if stage.is_sweep and stage.name in progress.finished]
    reported = [stage for stage in all_stages() if stage.name in journal.reports]
    names = [STAMP, *_report_files(sweeps + reported), *([INDEX] * ("atlas" in journal.reports))]
    return ledger.adopt([out / name for name in names], written_last=out / JOURNAL)


def claim_folder(request: PipelineRequest) -> tuple[Journal | None, Ledger]:
    """Refuses unless the pipeline may start or go on in its folder. It writes nothing."""
    out, inputs = request.out, request.inputs
    require_outside(out, inputs.all_paths)
    journal = Journal.read(out)
    progress = progress_of(journal, request, all_stages()) if journal else Progress()
    given = inputs.given_corpus()
    if journal:
        _require_same_name(journal, request)
        if given:
            require_same_corpus(journal, progress, given, out)
    ledger = _ledger(request, journal, progress)
    spaces = files_at(request.recipes.lm.space, request.recipes.classifier.space)
    Outputs.claim(
        out,
        [*pipeline_files(), *([] if given else [STAMP])],
        ledger if journal else request.overwrite,
        itertools.chain(spaces, inputs.files()),
    )
    inputs.claim_corpus(out, request.overwrite)
    return journal, ledger
