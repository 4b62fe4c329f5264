from dataclasses import replace

import pytest

from textnets.pipeline.journal import Journal
from textnets.pipeline.planner import (
    LANGUAGE_MODEL,
    CorpusSize,
    Planner,
    Speeds,
    UserConstraints,
    forecast_of,
)
from textnets.pipeline.stages import all_stages
from textnets.planning.costs import Machines
from textnets.training.communication import Links

CLASSIFIER, CLASSIFIER_SWEEP, LM_SWEEP = "classifier", "classifier sweep", "language model sweep"
AMAZON = CorpusSize(82_000_000, 38 * 10**9, 100_000, 24, 38 * 10**9)
SAMPLE = CorpusSize(62_000, 40 * 10**6, 46_000, 24, 75 * 10**6)
# cuDNN's LSTM, and a DenseNet at 15,200 reviews a second, on one H100.
H100 = Speeds({1024: 7_291_000, 4096: 1_141_000}, 15_200 * 463), Machines(8, 1, 96, 8)
LAPTOP = Speeds({128: 150_000, 256: 60_000, 512: 18_000}, 60_000), Machines(1, 0, 2, 2, 0.6)
L40S = Speeds({1024: 2_400_000, 4096: 300_000}, 5000 * 463)  # These speeds are assumed.
HOUR = 3600


def planned(size, hardware, seconds):
    work = Planner(all_stages(), size, *hardware, UserConstraints(), seconds).plan()
    return work, forecast_of(work, hardware[1], seconds)


def test_twelve_hours_on_eight_cards_train_a_full_size_model():
    work, forecast = planned(AMAZON, H100, 12 * HOUR)
    assert work.sizes[LANGUAGE_MODEL]["units"] == 4096 and work.stages[LANGUAGE_MODEL].bytes > 10e9
    assert forecast.seconds == pytest.approx(12 * HOUR) and not forecast.warnings


@pytest.mark.parametrize("minutes", [15, 30, 120])
def test_the_final_runs_take_most_of_a_budget(minutes):
    work, forecast = planned(SAMPLE, LAPTOP, budget := 60 * minutes)
    seconds = {name: stage.seconds / budget for name, stage in work.stages.items()}
    assert seconds[LM_SWEEP] + seconds[CLASSIFIER_SWEEP] < 0.27
    assert sum(seconds[name] for name in (LANGUAGE_MODEL, "supervised model", CLASSIFIER)) > 0.5
    assert forecast.seconds <= budget + 1 and "far too little" in forecast.warnings[0]
    assert (
        work.sizes[CLASSIFIER_SWEEP]["rows"] * SAMPLE.row_bytes
        <= work.stages[CLASSIFIER].bytes * 1.01
    )


def test_a_budget_that_is_too_small_is_named_only_to_those_who_can_raise_it():
    work, forecast = planned(SAMPLE, LAPTOP, 60)
    assert "Raise --time" in forecast.warnings[-1]
    assert forecast_of(work, LAPTOP[1], 60, can_raise_time=False).warnings == forecast.warnings[:-1]


def test_what_starting_in_process_saves_goes_to_training():
    here = LAPTOP[0], replace(LAPTOP[1], starting_seconds=3)
    (slow, _), (quick, forecast) = (planned(SAMPLE, hardware, 600) for hardware in (LAPTOP, here))
    assert quick.sizes[LANGUAGE_MODEL]["speed"] == slow.sizes[LANGUAGE_MODEL][
        "speed"
    ] and forecast.seconds == pytest.approx(600)
    assert quick.stages[LANGUAGE_MODEL].bytes > 1.1 * slow.stages[LANGUAGE_MODEL].bytes


def test_the_width_grows_with_the_budget():
    widths = [
        planned(SAMPLE, LAPTOP, seconds)[0].sizes[LANGUAGE_MODEL]["units"]
        for seconds in (300, HOUR, 24 * HOUR)
    ]
    assert widths == sorted(set(widths))


def test_without_a_budget_it_is_one_pass_or_a_day():
    work, forecast = planned(AMAZON, H100, None)
    assert work.stages[LANGUAGE_MODEL].share_of_corpus == pytest.approx(1)
    assert work.stages[CLASSIFIER].share_of_corpus == pytest.approx(1, rel=0.01)
    work, forecast = planned(AMAZON, LAPTOP, None)
    assert forecast.seconds == pytest.approx(24 * HOUR)
    assert work.stages[LANGUAGE_MODEL].share_of_corpus < 0.1


def test_a_budget_that_cannot_be_kept_is_named():
    assert "Raise --time" in planned(SAMPLE, LAPTOP, 60)[1].warnings[-1]


@pytest.mark.parametrize("first", [900, None])
def test_more_time_goes_to_a_finished_pipelines_language_model(first):
    journal = Journal(*planned(SAMPLE, LAPTOP, first))
    journal.spent = dict.fromkeys(journal.work.stages, 80)
    passes, added = (
        journal.work.sizes[LANGUAGE_MODEL]["passes"],
        2 * HOUR - (first or sum(journal.spent.values())),
    )
    journal.extend(2 * HOUR)
    assert added / 2 < (allowed := journal.settle_language_model()) < 2 * HOUR
    assert journal.work.sizes[LANGUAGE_MODEL]["passes"] > passes
    journal.extend(2 * HOUR)
    assert journal.settle_language_model() == allowed


def test_without_labels_or_ratings_no_time_is_kept_for_a_supervised_unit():
    plain, rated = (replace(SAMPLE, classes=0, is_rated=x) for x in (False, True))
    assert "supervised model" in planned(rated, LAPTOP, 900)[0].stages
    assert "supervised model" not in planned(plain, LAPTOP, 900)[0].stages


def planner_for(machines, speeds=L40S, size=AMAZON, seconds=12 * HOUR):
    return Planner(all_stages(), size, speeds, machines, UserConstraints(), seconds)


def test_eight_small_nodes_read_nearly_as_much_as_one_large_one():
    one, eight = (Machines(8, 1, 64, 8, workers_per_node=count) for count in (8, 1))
    read = [planner_for(own).plan().stages[LANGUAGE_MODEL].bytes for own in (one, eight)]
    assert read[1] > 0.7 * read[0] > 0.7 * AMAZON.training_bytes
    plan = planner_for(eight)
    assert not eight.idle_warnings(plan.language_model(plan.units))
    assert plan.language_model(plan.units).rows > 8 * 256  # The batch has grown with the workers.
    lines = forecast_of(plan.plan(), eight, 12 * HOUR).lines()
    assert "on 8 nodes, assuming 5 Gbit/s between them. No stage holds more than 8" in lines[-1]


def test_workers_that_would_wait_for_the_network_or_for_rows_do_not_help():
    machines = Machines(8, 1, 64, 8, workers_per_node=2, links=Links(between_nodes=1e5))
    plan = planner_for(machines, seconds=HOUR)
    assert "--workers 2" in machines.idle_warnings(plan.language_model(4096))[0]
    small = planner_for(
        one_node := Machines(8, 1, 64, 8), size=replace(SAMPLE, training_bytes=10**6)
    )
    assert one_node.helpful_workers(small.language_model(small.units)) == 1
    assert one_node.limited_to(1).trials_at_once == 1
