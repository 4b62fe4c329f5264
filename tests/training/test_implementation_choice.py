import pytest
import torch

from tests.gpu_faults import emulate_cuda_graph, emulate_cudnn_under_autocast, plant_implementations
from tests.support import same_tensors
from tests.training.test_loop import set_up
from textnets.bench.workloads import WORKLOADS
from textnets.config.recipes import load_settings
from textnets.kernels import window
from textnets.kernels.cuda_graphs import graphed
from textnets.kernels.vendor_lstm import vendor_lstm
from textnets.kernels.window import portable_window, window_implementations
from textnets.models.classifiers.densenet import GRAPH
from textnets.training.implementation_choice import fastest_correct_implementation
from textnets.training.objectives import Gradients
from textnets.training.plan import Plan
from textnets.training.worker_group import WorkerGroup

DEFAULT = next(iter(window_implementations(torch.device("cpu"), multiplicative=True)))


@pytest.mark.parametrize("factor", [1.1, float("nan")])
def test_a_path_that_is_wrong_or_fails_is_not_used(factor, monkeypatch):
    def wrong(*inputs):
        hiddens, cell = portable_window(*inputs)
        return hiddens, cell * factor  # only the second step reads this

    def unbuildable(_):
        raise ImportError("no compiler")

    plant_implementations(monkeypatch, wrong=lambda _: wrong, unbuildable=unbuildable)
    learner = set_up(seq_length=2)[0]
    choice = fastest_correct_implementation(learner.gradients)
    assert choice.name == learner.objective.model.implementation == DEFAULT
    assert "in step 2" in choice.rejected["wrong"]
    assert choice.rejected["unbuildable"] == "no compiler"


def test_a_graphs_gradients_add_up_over_micro_batches_only_if_they_are_copied(monkeypatch):
    monkeypatch.setattr(torch.cuda, "make_graphed_callables", emulate_cuda_graph)
    plant_implementations(
        monkeypatch,
        bare=lambda inputs: emulate_cuda_graph(portable_window, inputs),
        ours=lambda inputs: graphed(portable_window, inputs),
    )
    rejected = fastest_correct_implementation(
        set_up("char-lstm", micro_batch_size=3)[0].gradients
    ).rejected
    assert rejected.keys() == {"bare"} and "gradient" in rejected["bare"]


def test_an_lstm_in_fp16_is_caught_by_the_real_mean_loss(monkeypatch):
    def in_fp16(*inputs):
        with monkeypatch.context() as patch:
            patch.setattr(window, "vendor_lstm", emulate_cudnn_under_autocast)
            return window.vendor_window(*inputs)

    plant_implementations(monkeypatch, fp16=lambda _: in_fp16)
    learner = set_up("char-lstm", batch_size=2048, seq_length=32)[0]
    assert fastest_correct_implementation(learner.gradients).rejected.keys() == {"fp16"}


def test_the_vendors_lstm_is_kept_from_autocast(monkeypatch):
    seen, lstm = [], torch.lstm

    def spy(x, state, weights, **options):
        seen.append((torch.is_autocast_enabled("cpu"), {t.dtype for t in (x, *state, *weights)}))
        return lstm(x, state, weights, **options)

    monkeypatch.setattr(torch, "lstm", spy)
    with torch.autocast("cpu", torch.bfloat16):
        x = torch.randn(3, 2, 4).bfloat16()
        vendor_lstm(x, x[0], x[0], list(torch.nn.LSTM(4, 4).parameters()))
    assert seen == [(False, {torch.float32})]


def test_the_check_leaves_no_trace_in_the_run():
    checked, plain = (set_up(micro_batch_size=4)[0] for _ in range(2))
    plain.objective.model.use_implementation(fastest_correct_implementation(checked.gradients).name)
    assert checked.step(0) == plain.step(0)
    assert same_tensors(checked.state(), plain.state())


@pytest.mark.parametrize(
    ("recipe", "values"),
    [
        ("densenet", {"model.blocks": 2, "model.layers": 2, "features.max_features": 32}),
        ("char-mlstm", {"model.num_units": 8, "model.num_layers": 3, "train.seq_length": 4}),
    ],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_graphs_pass_the_start_up_check(recipe, values, device, monkeypatch):
    settings = load_settings(recipe, values | {"train.batch_size": 8, "train.micro_batch_size": 4})
    plan, group = Plan.of(settings, 100, 10_000), WorkerGroup(torch.device(device))
    objective = WORKLOADS[recipe.removeprefix("char-")].objective(settings, plan, group)
    if device == "cpu":
        monkeypatch.setattr(torch.cuda, "make_graphed_callables", emulate_cuda_graph)
        plant_implementations(
            monkeypatch, **{GRAPH: lambda inputs: graphed(portable_window, inputs)}
        )
        default = objective.model.implementations(group.device)[0]
        monkeypatch.setattr(objective.model, "implementations", lambda _: [default, GRAPH])
    assert fastest_correct_implementation(Gradients(objective, plan, group)).rejected == {}
