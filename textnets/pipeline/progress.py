"""How far a pipeline has come, according to its journal and the records of its runs."""

from dataclasses import dataclass, field

from textnets.corpus.manifest import is_corpus
from textnets.pipeline import planner
from textnets.pipeline.inputs import CORPUS
from textnets.pipeline.journal import Journal, run_key
from textnets.pipeline.request import PipelineRequest
from textnets.pipeline.summary import INDEX
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunKind

CLASSIFYING = (planner.FEATURES, planner.CLASSIFIER_SWEEP, planner.CLASSIFIER, planner.TEST)


@dataclass
class Progress:
    runs: dict[str, RunFolder] = field(default_factory=dict)  # by stage, for those that have begun
    finished: set[str] = field(default_factory=set)


def progress_of(journal: Journal, request: PipelineRequest) -> Progress:
    progress, names = Progress(), request.names

    def trained(stage: str, kind: RunKind, name: str, after: str | None = "") -> str | None:
        """Returns the model that the stage has made from the model `after`, if it has finished."""
        before = None if after is None else journal.runs_before.get(run_key(stage, after))
        run = RunFolder.latest(request.storage, name, kind)
        if before is None or not run or run.location.name == before:
            return None
        progress.runs[stage], record = run, run.record()
        has_more_time = stage == planner.LANGUAGE_MODEL and (
            journal.work.allowed[stage] > (record.seconds or 0)
        )
        if not record.result or has_more_time:
            return None
        progress.finished.add(stage)
        return record.result.model

    def reported(stage: str, model: str | None) -> None:
        if model and journal.reports.get(stage) == model:
            progress.finished.add(stage)
        else:
            progress.finished.discard(stage)

    lm_sweep = trained(planner.LM_SWEEP, "sweep", names.lm)
    classifier_sweep = trained(planner.CLASSIFIER_SWEEP, "sweep", names.classifier)
    reported(planner.TEST, trained(planner.CLASSIFIER, "train", names.classifier, classifier_sweep))
    lm = trained(planner.LANGUAGE_MODEL, "train", names.lm, lm_sweep)
    reported(planner.PROBE, lm)
    reported(planner.ATLAS, trained(planner.DICTIONARY, "train", names.dictionary, lm))
    source = request.themes_encoder or lm
    reported(planner.THEMES, trained(planner.THEMES, "train", names.themes, source))

    if journal.runs_before or is_corpus(request.out / CORPUS):
        progress.finished.add(planner.PREPARE)
    if planner.CLASSIFIER_SWEEP in progress.runs:  # The sweep's run begins after the features.
        progress.finished.add(planner.FEATURES)
    # A stage that the pipeline has passed over is not left to do.
    if planner.LANGUAGE_MODEL in progress.runs:
        progress.finished.update(CLASSIFYING)
    if planner.THEMES not in journal.spent and (request.out / INDEX).is_file():
        progress.finished.add(planner.THEMES)
    return progress
