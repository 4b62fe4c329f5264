import itertools
from dataclasses import replace

import pytest
import torch

from tests.support import same_tensors, trained_here, untrained
from textnets.bench.stock import StockMLSTM
from textnets.config.recipes import load_settings
from textnets.corpus.framing import frame
from textnets.corpus.synthetic import synthetic_reviews
from textnets.errors import RunError
from textnets.features.ragged import Shards, byte_rows
from textnets.models.kinds import build_model
from textnets.models.tasks import ACCURACY
from textnets.training import loop
from textnets.training.batches import Prefetcher
from textnets.training.learner import GradientLearner
from textnets.training.loop import TOLERANCE, Report, best_report, fit, is_finished
from textnets.training.objectives import validate
from textnets.training.plan import Plan
from textnets.training.tasks import next_byte
from textnets.training.tasks.next_byte import NextByteObjective
from textnets.training.worker_group import WorkerGroup

TEXT = byte_rows(frame(review["text"]) for review in synthetic_reviews(200))
BASE = {"model.num_units": 16, "train.batch_size": 6, "train.seq_length": 16, "train.max_steps": 20}


def set_up(kind="char-mlstm", stock=False, **train):
    settings = load_settings(kind, BASE | {f"train.{key}": value for key, value in train.items()})
    plan, group = Plan.of(settings, len(TEXT), len(TEXT.values)), WorkerGroup(torch.device("cpu"))
    model = build_model(settings.model, None, 0, 0)
    if stock:
        weights, model = model.state_dict(), StockMLSTM(settings.model)
        model.load_state_dict(weights)
    task = NextByteObjective(
        model, Shards([len(TEXT.values)], lambda _: TEXT), TEXT.take(range(9)), plan, group
    )
    return GradientLearner(task, plan, group), plan, group


def trained_weights(parts):
    list(fit(*parts))
    return torch.nn.utils.parameters_to_vector(parts[0].objective.model.parameters())


def train_as_one_of_two(rank, folder):
    torch.set_num_threads(1)
    torch.distributed.init_process_group(
        "gloo", f"file://{folder}/meeting", rank=rank, world_size=2
    )
    results = {}
    for kind in ("char-lstm", "char-mlstm"):
        parts = set_up(kind, batch_size=5, micro_batch_size=2)
        results[kind] = validate(parts[0].objective), trained_weights(parts)
    torch.save(results, folder / f"{rank}.pt")


@pytest.mark.integration
def test_two_workers_learn_and_validate_as_one_does(tmp_path):
    torch.multiprocessing.spawn(train_as_one_of_two, (tmp_path,), nprocs=2)
    for rank in range(2):
        for kind, (score, weights) in torch.load(tmp_path / f"{rank}.pt").items():
            alone = set_up(kind, batch_size=5)
            assert score == pytest.approx(validate(alone[0].objective), rel=1e-6)
            torch.testing.assert_close(weights, trained_weights(alone), atol=1e-4, rtol=0)


def test_validation_does_not_depend_on_the_window():
    assert validate(set_up(seq_length=7)[0].objective) == validate(
        set_up(seq_length=100, batch_size=2)[0].objective
    )


def test_the_fast_path_follows_the_autograd_loop():
    ours, stock = (
        [r.metrics["loss"] for r in fit(*set_up(stock=s, max_steps=150))] for s in (False, True)
    )
    assert ours == pytest.approx(stock, rel=1e-3)
    assert ours[-1] < ours[0] / 2


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
def test_resuming_is_exact(kind, two_threads):
    whole, first, second = (set_up(kind, checkpoint_every=7) for _ in range(3))
    expected = [report.metrics["loss"] for report in fit(*whole)]
    history = list(itertools.islice(fit(*first), 7))
    second[0].restore(first[0].state())
    assert [report.metrics["loss"] for report in [*history, *fit(*second, history)]] == expected
    assert same_tensors(second[0].state(), whole[0].state())


@pytest.mark.parametrize("kind", ["char-lstm", "paper-lstm"])
@pytest.mark.parametrize("rate", [1e37, 1000, 10])
def test_divergence_names_the_rate(kind, rate):
    with pytest.raises(RunError, match=r"Lower train\.lr"):
        list(fit(*set_up(kind, lr=rate)))


@pytest.mark.parametrize("kind", ["token-densenet", "densenet", "clstm"])
def test_a_classifier_whose_loss_explodes_has_diverged(kind, corpus):
    small = {"train.lr": 1000, "train.max_steps": 20, "train.batch_size": 8}
    if kind == "densenet":
        small |= {"model.blocks": 1, "model.layers": 1}
    with pytest.raises(RunError, match="diverged"):
        trained_here(kind, corpus, small | {"features.max_features": 16})


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        (
            "char-lstm",
            {"model.num_units": 10**7, "model.embedding_size": 1},
            r"model\. Lower model\.num_units \(now 10,000,",
        ),
        ("char-lstm", {"train.batch_size": 10**12}, r"Lower train\.batch_size \(now 1,000,000,"),
        ("token-densenet", {"model.embedding_size": 10**18}, r"Lower model\.embedding_size"),
        ("dictionary", {"model.size": 10**12, "model.max_rows": 50}, r"Lower model\.size"),
    ],
)
def test_running_out_of_memory_names_the_setting(recipe, settings, message, corpus):
    source = replace(untrained(), name="lm") if recipe == "dictionary" else None
    with pytest.raises(RunError, match=message):
        trained_here(recipe, corpus, settings, source=source)


def test_running_out_of_memory_in_a_step_names_the_micro_batch(corpus, monkeypatch):
    monkeypatch.setattr(GradientLearner, "step", lambda *_: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(RunError, match=r"train\.micro_batch_size \(try 3\)"):
        trained_here("char-lstm", corpus, BASE)


def test_best_checkpoint_and_patience():
    history = [
        Report(step, {"val_bits_per_byte": bits}, True)
        for step, bits in enumerate([3, 2, 2.5, 2.2], 1)
    ]
    assert best_report(history, set_up()[1].metric).step == 2
    assert is_finished(history, set_up(patience=2)[1])
    assert not is_finished(history, set_up(patience=3)[1])


@pytest.mark.parametrize(
    ("recipe", "overrides", "steps"),
    [
        ("densenet", {}, 2000),
        ("densenet", {"train.max_steps": 9000}, 9000),
        ("paper-lstm", {"train.max_bytes": "1e6"}, 123),
        ("char-lstm", {"train.max_bytes": "1e6"}, 977),
        ("char-lstm", {"train.max_bytes": 2**24}, 4096),
        ("naive-bayes", {"train.epochs": 5}, 10),
    ],
)
def test_budgets(recipe, overrides, steps):
    assert Plan.of(load_settings(recipe, overrides), 5120, 10**7).steps == steps


def test_the_thesis_schedule_and_the_default_rate():
    plan = Plan.of(load_settings("densenet"), 5120, 10**7)
    assert [plan.rate_factor(step) for step in (999, 1000, 1500)] == pytest.approx([1, 0.1, 0.01])
    rates = [
        Plan.of(load_settings("paper-mlstm", {"model.num_units": n}), 9, 9).lr for n in (128, 4096)
    ]
    assert rates == pytest.approx([5e-3, 5e-4], rel=0.01)


def test_the_history_is_scanned_only_after_a_validation(monkeypatch):
    scans, scan = [], loop._highest_report
    monkeypatch.setattr(loop, "_highest_report", lambda *given: scans.append(1) or scan(*given))
    reports = list(fit(*set_up(max_steps=200, checkpoint_every=101, seq_length=2)))
    assert len(scans) == sum(report.validated for report in reports) == 2


def test_building_batches_ahead_changes_no_bit_even_across_a_resume(monkeypatch):
    whole = set_up(checkpoint_every=7, micro_batch_size=4)
    list(fit(*whole))
    monkeypatch.setattr(next_byte, "ahead_of_gpu", lambda build, _: Prefetcher(build))
    first, second = (set_up(checkpoint_every=7, micro_batch_size=4) for _ in range(2))
    history = list(itertools.islice(fit(*first), 7))
    second[0].restore(first[0].state())
    list(fit(*second, history))
    assert same_tensors(second[0].state(), whole[0].state())


@pytest.mark.parametrize(("min_gain", "finished"), [(0, False), (0.003, True), (0.0015, False)])
def test_patience_counts_only_gains_that_are_large_enough(min_gain, finished):
    values = {"train.patience": 2, "train.min_gain": min_gain, "train.max_steps": 99}
    plan = Plan.of(load_settings("token-densenet", values), 1000, 10_000)
    scores = [0.8, 0.9, 0.901, 0.902]
    history = [Report(step, {"val_accuracy": x}, True) for step, x in enumerate(scores, 1)]
    assert is_finished(history, plan) == finished


def test_a_later_checkpoint_is_kept_if_only_noise_makes_it_worse():
    scores = enumerate([0.91, 0.89, 0.905, 0.88], 1)
    history = [Report(at, {"val_accuracy": x, TOLERANCE: 0.01}, True) for at, x in scores]
    assert [best_report(history[:count], ACCURACY).step for count in (2, 3, 4)] == [1, 3, 3]
