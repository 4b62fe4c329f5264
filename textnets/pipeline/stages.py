"""The stages in a row, within one budget. Run again, it skips what is done and resumes the rest."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from textnets.bundle import Model, probeable_of
from textnets.cluster.connection import connect
from textnets.cluster.routing import routing_as_before
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.evaluation.linear_peer import linear_peer
from textnets.evaluation.results import ClassifierScores, Evaluation
from textnets.features.cache import class_labels
from textnets.io.durations import spoken
from textnets.io.progress import quietly
from textnets.io.readers.options import ReadOptions
from textnets.io.storage import Location, claim_folder
from textnets.pipeline import planner
from textnets.pipeline.inputs import Inputs
from textnets.pipeline.journal import Journal
from textnets.pipeline.measuring import final_workers, measure
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.results import PipelineResult
from textnets.pipeline.summary import INDEX, summary_page
from textnets.probing.concepts import LABEL_CONCEPT, SENTIMENT, Concept, sampler_for, targets_of
from textnets.probing.documents import from_corpus
from textnets.probing.rows import ProbeRows
from textnets.probing.watching import Watch
from textnets.records import Json, from_json
from textnets.registry.store import Store, check_name
from textnets.runs.folder import RunFolder
from textnets.runs.forecast import Forecast
from textnets.runs.record import RunKind, RunResult, TrialResult
from textnets.runs.workers import WorkerRequest
from textnets.runs.workspace import RunRequest
from textnets.stages import themes
from textnets.stages.evaluate import SCORES, evaluate
from textnets.stages.prepare import CorpusSummary
from textnets.stages.probe import FINDINGS, REPORT, ProbeRequest, ProbeResult, probe
from textnets.stages.training import train, tune
from textnets.theming.results import ThemesResult

logger = logging.getLogger(__name__)


class ModelNames(NamedTuple):
    lm: str
    classifier: str
    dictionary: str
    themes: str


@dataclass(frozen=True)
class PipelineRequest:
    inputs: Inputs
    out: Location
    names: ModelNames
    recipes: Recipes
    workers: WorkerRequest
    storage: Location
    seconds: float | None
    themes_encoder: str | None = None
    can_raise_time: bool = True  # The demo has no such option.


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
class _Stages:
    request: PipelineRequest
    journal: Journal
    corpus: Corpus

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        spent, budget = sum(self.journal.spent.values()), self.journal.work.budget
        logger.info("Stage: %s. So far %s of at most %s.", name, spoken(spent), spoken(budget))
        with self.journal.counting(name, self.request.out):
            yield

    def _stored(self, stage: str, model: str, file: Location) -> Json | None:
        """The stage's result, if this pipeline has written it for this model."""
        return (
            file.read_json()
            if self.journal.reports.get(stage) == model and file.is_file()
            else None
        )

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
        resume = self.journal.runs_before.setdefault(f"{stage} {after}".strip(), latest) != latest
        return RunRequest(kind, name, space, self.corpus, storage, resume, seconds=seconds)

    def _sweep(self, stage: str, name: str, space: Space, seconds: float) -> RunResult:
        request = self._run_request(stage, "sweep", name, space, seconds)
        with self._stage(stage):
            workers = replace(self.request.workers, counts=None)
            return tune(request, workers, self.request.out / stage.replace(" ", "-"))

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
        journal, out = self.journal, self.request.out / "evaluation"
        if not (corpus := self.corpus.head("test", journal.work.test_rows)).labelled_rows("test"):
            return None
        if stored := self._stored(planner.TEST, model, out / SCORES):
            return _stored_evaluation(stored)
        with self._reporting(planner.TEST, model):
            journal.peer = linear_peer(corpus, journal.work.peer_bytes)
            return evaluate([model], corpus, "test", ReadOptions(), out, overwrite=True)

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
            return train(replace(final, watch=watch), final_workers(request.workers))

    def dictionary(self, source: str) -> RunResult:
        request, work, stage = self.request, self.journal.work, planner.DICTIONARY
        name, space = request.names.dictionary, request.recipes.dictionary(work, source)
        run = self._run_request(stage, "train", name, space, work.allowed[stage], source)
        with self._stage(stage):
            return train(run, replace(request.workers, counts=None))

    def probe(self, stage: str, model: str, documents: int) -> ProbeResult:
        out = self.request.out / stage
        if stored := self._stored(stage, model, out / FINDINGS):
            logger.info("%s is already probed.", model)
            return replace(from_json(ProbeResult, stored), report=str(out / REPORT))
        with self._reporting(stage, model):
            concepts = _concept_for(self.corpus, documents) if stage == planner.PROBE else []
            data = [self.corpus.location]
            return probe(ProbeRequest(model, data, out, concepts, None, documents, overwrite=True))

    def _themes_by(self) -> str | None:
        for by in ("rating", "label"):
            with suppress(UserError):
                themes.sampled_parts(self.corpus, by, self.journal.work.themes_documents)
                return by
        logger.info("Skipping themes, which need ratings or labels and a few hundred texts.")
        return None

    def themes(self, lm: str) -> ThemesResult | None:
        request, work, stage = self.request, self.journal.work, planner.THEMES
        source, out, documents = (
            request.themes_encoder or lm,
            request.out / stage,
            work.themes_documents,
        )
        if not (by := self._themes_by()):
            return None
        space = themes.sentence_dictionary(source, max(2 * documents, 3000))
        space = space.with_values(
            {k: x for k, x in request.recipes.for_dictionary.items() if "train." in k}
        )
        run = self._run_request(
            stage, "train", request.names.themes, space, work.allowed[stage], source
        )
        with self._stage(stage):
            model = train(run, replace(request.workers, counts=None)).model
        if stored := self._stored(stage, model, out / themes.RESULT):
            return from_json(ThemesResult, stored)
        with self._reporting(stage, model):
            data = [self.corpus.location]
            return themes.themes(
                themes.ThemesRequest(model, data, out, by, max_documents=documents, overwrite=True)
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


def _planned(request: PipelineRequest) -> Journal:
    size, texts = request.inputs.survey()
    machines, speeds = measure(
        request.recipes, size, texts, request.workers, request.themes_encoder
    )
    work = planner.plan_work(size, speeds, machines, request.recipes.wishes(size), request.seconds)
    return Journal(
        work, planner.forecast_of(work, machines, request.seconds, request.can_raise_time)
    )


def forecast(request: PipelineRequest) -> Forecast:
    with routing_as_before(), connect():
        return _planned(request).forecast


def pipeline(request: PipelineRequest, synthetic: bool | None = None) -> PipelineResult:
    began, out = time.monotonic(), request.out
    for name in request.names:
        check_name(name)
    claim_folder(out, [INDEX], overwrite=bool(journal := Journal.read(out)))
    with routing_as_before(), connect():
        Store.open().require_usable_for(request.names.lm)
        if journal:
            journal.extend(request.seconds or 0)
        else:
            journal = _planned(request)
        for line in journal.forecast.lines():
            logger.info("%s", line)
        journal.spent[planner.PREPARE] = (
            journal.spent.get(planner.PREPARE, 0) + time.monotonic() - began
        )
        with journal.counting(planner.PREPARE, out):
            corpus = request.inputs.corpus(out / "corpus")
        result = replace(_Stages(request, journal, corpus).run(), synthetic=synthetic)
    final_runs = (RunFolder.latest(request.storage, name, "train") for name in request.names)
    histories = [folder.checkpoints.history() if folder else [] for folder in final_runs]
    (out / INDEX).write_bytes(summary_page(result, histories[0], histories[1]))
    return result
