"""The stages in a row, within one budget. Those that are done are skipped, and the rest resume."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from textnets.bundle import Model, learned_texts, probeable_of
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.evaluation.linear_peer import linear_peer
from textnets.evaluation.results import ClassifierScores, Evaluation
from textnets.features.cache import class_labels
from textnets.io.durations import spoken
from textnets.io.outputs import Ledger, Outputs
from textnets.io.progress import quietly
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location
from textnets.pipeline import planner
from textnets.pipeline.folder import REPORTS
from textnets.pipeline.journal import Journal, run_key
from textnets.pipeline.measuring import final_workers
from textnets.pipeline.progress import progress_of
from textnets.pipeline.replanning import remaining, shorten_trials
from textnets.pipeline.request import PipelineRequest
from textnets.pipeline.results import PipelineResult
from textnets.pipeline.summary import INDEX
from textnets.probing.concepts import LABEL_CONCEPT, SENTIMENT, Concept, sampler_for, targets_of
from textnets.probing.documents import from_corpus
from textnets.probing.rows import ProbeRows
from textnets.probing.watching import Watch
from textnets.records import Json, from_json
from textnets.registry.opening import open_model
from textnets.runs.folder import RunFolder
from textnets.runs.record import RunKind, RunResult, TrialResult
from textnets.runs.sweep_report import with_report
from textnets.runs.workspace import RunRequest
from textnets.stages import themes
from textnets.stages.evaluate import PAGE, SCORES, evaluate
from textnets.stages.prepare import CorpusSummary
from textnets.stages.probe import FINDINGS, REPORT, ProbeRequest, ProbeResult, probe
from textnets.stages.training import train, tune
from textnets.theming.results import ThemesResult

logger = logging.getLogger(__name__)

MOST_OVERRUN = 1.5  # times a budget that was made smaller, in one submission


def _concept_for(corpus: Corpus, documents: int) -> list[Concept]:
    """The first of sentiment and label that the corpus can support, if either."""
    for concept in (SENTIMENT, LABEL_CONCEPT):
        sample = from_corpus(corpus, documents, sampler_for([concept], 0))
        try:
            targets_of(concept, sample, ProbeRows.of_documents(sample))
        except UserError as reason:
            logger.info("Not probing %s. %s", concept.name, reason)
        else:
            return [concept]
    return []


def _has_classes(corpus: Corpus) -> bool:
    try:
        class_labels(corpus.pooled() if corpus.has_few_labels else corpus)
    except UserError as reason:
        logger.info("Skipping the classifier. %s", reason)
        return False
    return True


def _winner(sweep: RunResult) -> TrialResult:
    assert sweep.trials
    return sweep.trials[0]


@dataclass
class Stages:
    request: PipelineRequest
    journal: Journal
    corpus: Corpus
    ledger: Ledger
    began: float  # the `time.monotonic()` at which this submission started

    def _folder(self, stage: str) -> Location:
        return self.request.out / REPORTS[stage][0]

    def _require_time_for(self, stage: str) -> None:
        """Even the smallest stages may not fit a budget that was cut, and then the rest waits."""
        journal, budget = self.journal, self.journal.work.budget
        left = remaining(journal, progress_of(journal, self.request))
        needed = next(own.seconds for own in left.stages if own.name == stage)
        if needed and time.monotonic() - self.began + needed > MOST_OVERRUN * budget:
            minutes = math.ceil(max(left.seconds + 60, budget) / 60)
            raise UserError(
                f"The pipeline stops before the stage {stage}, which does not fit into "
                f"{spoken(budget)}. The finished stages and their models are kept. "
                f"To finish, run it again with --time {minutes}m."
            )

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        if self.journal.work.is_cut:
            self._require_time_for(name)
        spent, budget = self.journal.total_spent, self.journal.work.budget
        logger.info("Stage: %s. So far %s of at most %s.", name, spoken(spent), spoken(budget))
        with self.journal.counting(name, self.request.out):
            yield

    def _stored(self, stage: str, model: str, result: str, *others: str) -> Json | None:
        """Returns the stage's result, if its files are as the pipeline wrote them for `model`."""
        files = [self._folder(stage) / name for name in (result, *others)]
        if self.journal.reports.get(stage) == model and all(map(self.ledger.has_written, files)):
            return files[0].read_json()
        return None

    @contextmanager
    def _reporting(self, stage: str, model: str) -> Iterator[None]:
        with self._stage(stage):
            yield
            self.journal.reports[stage] = model

    def _run_request(
        self, stage: str, kind: RunKind, name: str, space: Space, seconds: float, after: str = ""
    ) -> RunRequest:
        """It resumes only a run that this pipeline began, and from the same model `after`."""
        storage = self.request.storage
        latest = found.location.name if (found := RunFolder.latest(storage, name, kind)) else ""
        resume = self.journal.runs_before.setdefault(run_key(stage, after), latest) != latest
        return RunRequest(
            kind, name, space, self.corpus, storage, resume, seconds=seconds, in_pipeline=True
        )

    def _sweep(self, stage: str, name: str, space: Space, seconds: float) -> RunResult:
        request = self._run_request(stage, "sweep", name, space, seconds)
        workers = replace(self.request.workers, counts=None)
        outputs = Outputs(self._folder(stage), self.ledger)
        with self._stage(stage):
            if request.resume and (begun := RunFolder.latest(request.storage, name, "sweep")):
                shorten_trials(begun, seconds)
            return with_report(partial(tune, request, workers), lambda: outputs)

    def lm_sweep(self) -> RunResult:
        request, work, stage = self.request, self.journal.work, planner.LM_SWEEP
        return self._sweep(
            stage, request.names.lm, request.recipes.lm_sweep(work), work.allowed[stage]
        )

    def classifier(self) -> tuple[RunResult, RunResult]:
        """The sweep, which first computes the features, and the final run."""
        request, work, stage = self.request, self.journal.work, planner.CLASSIFIER
        name, space = request.names.classifier, request.recipes.classifier_sweep(work, self.corpus)
        seconds = work.stages[planner.FEATURES].seconds + work.allowed[planner.CLASSIFIER_SWEEP]
        sweep = self._sweep(planner.CLASSIFIER_SWEEP, name, space, seconds)
        space = request.recipes.classifier_final(work, self.corpus, _winner(sweep))
        final = self._run_request(stage, "train", name, space, work.allowed[stage], sweep.model)
        with self._stage(stage):
            return sweep, train(final, final_workers(request.workers))

    def test(self, model: str) -> Evaluation | None:
        journal, out = self.journal, self._folder(planner.TEST)
        if not (corpus := self.corpus.head("test", journal.work.test_rows)).labelled_rows("test"):
            return None
        if stored := self._stored(planner.TEST, model, SCORES, PAGE):
            return _stored_evaluation(stored)
        with self._reporting(planner.TEST, model):
            learned = learned_texts(open_model(model))
            journal.peer = linear_peer(corpus, journal.work.peer_bytes, learned)
            return evaluate([model], corpus, "test", ReadOptions(), out, self.ledger)

    def _watched(self) -> list[str]:
        settings = self.request.recipes.usual_lm(8)
        try:
            with quietly():
                watch = Watch.of([SENTIMENT.name], self.corpus, None).sized(0)
                watch.check(probeable_of(Model(settings, settings.build(None, 0))))
        except UserError:
            logger.info("Not watching sentiment: the validation split has too few ratings.")
            return []
        return [SENTIMENT.name]

    def language_model(self, sweep: RunResult) -> RunResult:
        request, work, stage = self.request, self.journal.work, planner.LANGUAGE_MODEL
        seconds = self.journal.settle_language_model()
        space = request.recipes.lm_final(work, _winner(sweep), self.corpus)
        final = self._run_request(stage, "train", request.names.lm, space, seconds, sweep.model)
        with self._stage(stage):
            watch = [] if space.settings().watched_concept else self._watched()
            result = train(replace(final, watch=watch), final_workers(request.workers))
            # A run that had already reached its last step has not taken up a larger budget.
            run = RunFolder.latest(request.storage, request.names.lm, "train")
            work.allowed[stage] = (run and run.record().seconds) or seconds
            return result

    def dictionary(self, source: str) -> RunResult:
        request, work, stage = self.request, self.journal.work, planner.DICTIONARY
        name, space = request.names.dictionary, request.recipes.dictionary(work, source)
        run = self._run_request(stage, "train", name, space, work.allowed[stage], source)
        with self._stage(stage):
            return train(run, replace(request.workers, counts=None))

    def probe(self, stage: str, model: str, documents: int) -> ProbeResult:
        out = self._folder(stage)
        if stored := self._stored(stage, model, FINDINGS, REPORT):
            logger.info("%s is already probed.", model)
            return replace(from_json(ProbeResult, stored), report=str(out / REPORT))
        with self._reporting(stage, model):
            concepts = _concept_for(self.corpus, documents) if stage == planner.PROBE else []
            data = [self.corpus.location]
            return probe(
                ProbeRequest(model, data, out, concepts, None, documents, overwrite=self.ledger)
            )

    def _themes_by(self) -> str | None:
        for by in ("rating", "label"):
            with suppress(UserError):
                themes.sampled_parts(self.corpus, by, self.journal.work.themes_documents)
                return by
        logger.info("Skipping themes, which need ratings or labels and a few hundred texts.")
        return None

    def themes(self, lm: str) -> ThemesResult | None:
        request, work, stage = self.request, self.journal.work, planner.THEMES
        source, out = request.themes_encoder or lm, self._folder(stage)
        if not (by := self._themes_by()):
            return None
        space = themes.sentence_dictionary(source, work.themes_dictionary_rows)
        space = space.with_values(
            {k: x for k, x in request.recipes.for_dictionary.items() if "train." in k}
        )
        run = self._run_request(
            stage, "train", request.names.themes, space, work.allowed[stage], source
        )
        with self._stage(stage):
            model = train(run, replace(request.workers, counts=None)).model
        if stored := self._stored(stage, model, themes.RESULT, themes.REPORT, themes.TABLE):
            return from_json(ThemesResult, stored)
        with self._reporting(stage, model):
            data = [self.corpus.location]
            return themes.themes(
                themes.ThemesRequest(
                    model, data, out, by, max_documents=work.themes_documents, overwrite=self.ledger
                )
            )

    def run(self) -> PipelineResult:
        journal, work = self.journal, self.journal.work
        lm_sweep, classifier_sweep, classifier, evaluation = self.lm_sweep(), None, None, None
        if _has_classes(self.corpus) and planner.CLASSIFIER in work.stages:
            classifier_sweep, classifier = self.classifier()
            evaluation = self.test(classifier.model)
        lm = self.language_model(lm_sweep)
        probed = self.probe(planner.PROBE, lm.model, work.probe_documents)
        dictionary = self.dictionary(lm.model)
        atlas = self.probe(planner.ATLAS, dictionary.model, work.atlas_documents)
        return PipelineResult(
            corpus=CorpusSummary.of(self.corpus),
            plan=journal.forecast,
            budget_seconds=work.budget,
            spent_seconds=journal.spent,
            language_model_sweep=lm_sweep,
            language_model=lm,
            classifier_sweep=classifier_sweep,
            classifier=classifier,
            evaluation=evaluation,
            linear_svm=journal.peer,
            probe=probed,
            dictionary=dictionary,
            atlas=atlas,
            themes=self.themes(lm.model),
            page=str(self.request.out / INDEX),
        )


def _stored_evaluation(stored: Json) -> Evaluation:
    keys = "model", "corpus", "split", "left_out", "unknown_texts_of"
    return Evaluation(
        **{key: stored[key] for key in keys}, scores=from_json(ClassifierScores, stored)
    )
