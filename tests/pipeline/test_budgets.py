"""A later submission's --time replaces the first one's."""

import copy
import time
from dataclasses import replace

import pytest

from tests.pipeline.begun import Begun, planner_with
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.outputs import Ledger
from textnets.pipeline import submission
from textnets.pipeline.planner import LANGUAGE_MODEL
from textnets.pipeline.replanning import cut, remaining, shorten_trials
from textnets.pipeline.runner import MOST_OVERRUN, Runner, StageRun
from textnets.pipeline.stages import all_stages, classifier, language_model
from textnets.runs.folder import RunFolder

LM_SWEEP, CLASSIFIER_SWEEP, THEMES = "language model sweep", "classifier sweep", "themes"


@pytest.fixture
def begun(corpus, tmp_path):
    return Begun.of(corpus, tmp_path)


def cut_to(begun, seconds):
    units = (
        begun.journal.work.sizes[LANGUAGE_MODEL]["units"]
        if LANGUAGE_MODEL in begun.progress.runs
        else None
    )
    cut(begun.journal, begun.progress, all_stages(), seconds, planner_with(units))
    return remaining(begun.journal, begun.progress)


@pytest.mark.parametrize("seconds", [300, 900])
def test_a_smaller_budget_shrinks_every_stage_and_the_begun_sweep_can_resume(begun, seconds):
    work, recipes = begun.journal.work, begun.request.recipes
    begun.run(LM_SWEEP, "first-lm", 60, is_finished=False)
    before = copy.deepcopy(work)
    assert cut_to(begun, seconds).seconds == pytest.approx(seconds - 80, rel=0.02)
    assert begun.journal.forecast.seconds <= begun.journal.forecast.budget_seconds == seconds
    assert all(work.allowed[stage] < before.allowed[stage] for stage in list(work.stages)[1:])
    assert (
        work.sizes[LANGUAGE_MODEL]["units"] < before.sizes[LANGUAGE_MODEL]["units"]
        and work.sizes["probe"]["documents"] < before.sizes["probe"]["documents"]
    )
    assert language_model.sweep_space(recipes, work) == language_model.sweep_space(recipes, before)

    shorten_trials(sweep := begun.progress.runs[LM_SWEEP], work.allowed[LM_SWEEP])
    assert sweep.record().trial_seconds < work.allowed[LM_SWEEP] - 60


def test_a_begun_classifier_sweep_keeps_its_settings(begun, corpus):
    work, recipes, data = begun.journal.work, begun.request.recipes, Corpus.open(corpus)
    begun.run(LM_SWEEP, "first-lm", 200)
    begun.run(CLASSIFIER_SWEEP, "first-classifier", 100, is_finished=False)
    before = copy.deepcopy(work)
    cut_to(begun, 500)
    assert classifier.sweep_space(recipes, work, data) == classifier.sweep_space(
        recipes, before, data
    )
    assert work.stages["features"].seconds + work.allowed[CLASSIFIER_SWEEP] < 150
    assert work.allowed[LM_SWEEP] == before.allowed[LM_SWEEP]  # or else it would resume


@pytest.mark.parametrize("first", [2400, None])
def test_a_budget_that_is_spent_leaves_only_the_smallest_stages(
    corpus, tmp_path, monkeypatch, first
):
    begun = Begun.of(corpus, tmp_path, first)
    work = begun.journal.work
    begun.run(LANGUAGE_MODEL, "first-lm", 300, begun.run_sweeps(), is_finished=False)
    monkeypatch.setattr(RunFolder, "seconds_spent", lambda _: 280)
    before = copy.deepcopy(work)
    assert cut_to(begun, 180).seconds < (180 if first else MOST_OVERRUN * 180)  # It is wider.
    assert 280 < begun.journal.settle_language_model() < 340
    assert work.sizes[LANGUAGE_MODEL] == before.sizes[LANGUAGE_MODEL]
    assert work.stages[LANGUAGE_MODEL] == before.stages[LANGUAGE_MODEL]  # It sets the batch size.


def test_the_search_for_themes_shrinks_although_its_run_has_begun(begun):
    work = begun.journal.work
    begun.run_all()
    del begun.journal.reports[THEMES]
    before = copy.deepcopy(work)
    cut_to(begun, 180)
    assert work.sizes[THEMES]["documents"] < before.sizes[THEMES]["documents"]
    assert work.allowed == before.allowed


def test_a_stage_that_cannot_fit_is_not_begun_and_the_advised_time_is_enough(begun, corpus):
    request, journal = begun.request, begun.journal
    begun.run(LANGUAGE_MODEL, "first-lm", 300, begun.run_sweeps())
    cut_to(begun, 10)
    runner = Runner(
        all_stages(),
        request,
        journal,
        Corpus.open(corpus),
        Ledger(request.out, ""),
        time.monotonic(),
    )
    with pytest.raises(UserError, match=r"are kept.*--time \d+m") as refusal:
        language_model.READERS[0].run(
            StageRun(runner, language_model.READERS[0], "models:/first-lm/2")
        )
    journal.extend(60 * int(str(refusal.value).split("--time ")[1].removesuffix("m.")))
    runner.require_time_for("probe")
    assert LANGUAGE_MODEL in begun.progress.finished


def test_a_dry_run_shows_what_is_left_and_writes_nothing(begun, tmp_path):
    request, journal = begun.request, begun.journal
    best = begun.run_sweeps(fingerprint=request.inputs.given_corpus().fingerprint)
    begun.run(LANGUAGE_MODEL, "first-lm", 300, best, is_finished=False)
    journal.write(request.out)

    def files():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before, planned = files(), {stage.name: stage for stage in journal.forecast.stages}
    left = {stage.name: stage for stage in submission.forecast(request).stages}
    assert [name for name, stage in left.items() if stage.seconds] == list(planned)[8:]
    assert left[LANGUAGE_MODEL].seconds == planned[LANGUAGE_MODEL].seconds - 300
    assert left[LANGUAGE_MODEL].bytes < planned[LANGUAGE_MODEL].bytes
    longer = submission.forecast(replace(request, seconds=3600))
    assert longer.budget_seconds == 3600
    assert longer.seconds == pytest.approx(sum(own.seconds for own in left.values()) + 1200)
    assert files() == before


def test_the_plan_follows_a_larger_budget(begun):
    journal = begun.journal
    begun.run_all()
    assert remaining(journal, begun.progress).seconds == 0
    journal.extend(7200)
    assert journal.forecast.budget_seconds == 7200
    assert journal.forecast.seconds == pytest.approx(7200)
    left = [stage.name for stage in remaining(journal, begun.progress).stages if stage.seconds]
    readers = ["supervised model", "supervised probe", "probe", "dictionary", "atlas", THEMES]
    assert left == [LANGUAGE_MODEL, *readers]
