import copy
import os
import shutil
import subprocess
import sys

import pytest
import torch

from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels import reference, standardise
from textnets.kernels import scaled_relu as portable_relu
from textnets.kernels.compiled import library, products, scaled_relu
from textnets.kernels.compiled.products import compiled_linear
from textnets.kernels.compiled.steps import CompiledSteps
from textnets.kernels.precision import relative_error
from textnets.kernels.steps import Steps
from textnets.kernels.window import compiled_window, window_implementations
from textnets.models.classifiers.densenet import COMPILED, PORTABLE, DenseNet, DenseNetSettings

# Not `why_not_compiled`, so that a mistake in the C files fails these tests.
pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.skipif(
        sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and its OpenMP"
    ),
]


@pytest.fixture(params=[[], ["-DLANES=4"], ["-DLANES=16"]], ids=str)
def any_vector_width(request, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(library, "FLAGS", (*library.FLAGS, *request.param))
        library.library.cache_clear()
        yield
    library.library.cache_clear()


def test_products_of_any_shape_and_strides(any_vector_width):
    def random(*shape):
        if torch.rand(()) < 0.5:
            return torch.randn(*shape[:-1], shape[-1] + 3)[..., 3:]
        return torch.randn(*shape[:-2], shape[-1], shape[-2]).mT

    for rows in (*range(1, 15), 32, 33, 70):
        for inner, columns in ((1, 1), (5, 31), (40, 32), (3, 531)):
            a, b = random(2, rows, inner), random(2, inner, columns)
            expected = (a.double() @ b.double()).float()
            torch.testing.assert_close(products.matmul(a, b), expected)
            torch.testing.assert_close(products.tall_matmul(a[0], b[0]), expected[0])
            torch.testing.assert_close(products.deep_matmul(a[0], b[0]), expected[0])


@pytest.mark.parametrize("has_bias", [True, False])
def test_a_linear_layer_over_several_blocks_of_rows_matches_torch(has_bias, any_vector_width):
    inputs = [torch.randn(7, 90, 37), torch.randn(141, 37), torch.randn(141)][: 2 + has_bias]

    def results(linear, dtype):
        leaves = [x.to(dtype).requires_grad_() for x in inputs]
        out = linear(*leaves)
        return out, *torch.autograd.grad(out.square().sum(), leaves)

    expected = results(torch.nn.functional.linear, torch.float64)
    assert max(map(relative_error, results(compiled_linear, torch.float32), expected)) < 1e-5


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
@pytest.mark.parametrize(("units", "steps"), [(1, 1), (19, 40), (64, 3)])
def test_the_recurrence_matches_the_reference(kind, units, steps):
    assert worst_error(compiled_window, window_inputs(kind, units, steps)) < 1e-4


def test_gates_saturate_and_let_nan_show():
    extremes = torch.tensor([1e30, -1e30, torch.inf, -torch.inf, torch.nan])
    z = torch.cat([torch.linspace(-100, 100, 4001), extremes]).view(1, -1, 1).repeat(1, 1, 4)
    found = torch.randn(2, 2, z.shape[1], 1)
    expected, w_h = found.clone(), torch.zeros(1, 4)
    CompiledSteps().forward(z.clone(), *found, w_h, None)
    Steps().forward(z.clone(), *expected, w_h, None)
    torch.testing.assert_close(found, expected, atol=2e-6, rtol=1e-6, equal_nan=True)
    nan = torch.full((1, 1, 9), torch.nan)
    assert scaled_relu.forward(nan, torch.ones(9), torch.ones(9)).isnan().all()


@pytest.mark.parametrize("width", [1, 12, 76])
def test_the_relu_in_bf16_is_the_exact_one_rounded_once(width):
    standard, before = torch.randn(2, 9, 7, 80).bfloat16()
    scale, shift = torch.randn(2, width).bfloat16()
    arriving = torch.randn(9, 7, width).bfloat16()
    standard[0, 0, 0] = torch.nan

    def results(relu, dtype):
        inputs = [x.to(dtype, copy=True) for x in (standard, scale, shift, arriving, before)]
        return relu.forward(*inputs[:3]), *relu.backward(*inputs), inputs[-1]

    found, exact = results(scaled_relu, torch.bfloat16), results(portable_relu, torch.float32)
    for own, expected in zip(found, exact, strict=True):
        torch.testing.assert_close(own, expected.to(own.dtype), atol=1e-5, rtol=0, equal_nan=True)


def test_a_densenet_in_bf16_is_as_near_the_reference_as_the_portable_one(monkeypatch):
    monkeypatch.setattr(library, "cpu_has_amx", torch.cpu._init_amx)
    model = DenseNet(DenseNetSettings(growth_rate=5, blocks=2, layers=2), 61, 4)
    x = torch.randn(32, 61)
    exact = densenet_step(model, reference.NAME, x.double())

    def errors(path):
        with torch.autocast("cpu", torch.bfloat16):
            found = densenet_step(model, path, x)
        return torch.tensor(list(map(relative_error, found, exact)))

    assert errors(COMPILED)[0] < 2e-2 and errors(COMPILED).mean() < 1.2 * errors(PORTABLE).mean()


def test_a_large_mean_costs_the_variance_no_digits():
    x = (torch.randn(30, 7, 21) + 1000)[..., 2:]
    mean, variance = standardise.mean_and_variance(x)
    assert relative_error(mean, x.double().mean((0, 1))) < 1e-6
    assert relative_error(variance, x.double().var((0, 1), correction=0)) < 1e-5


def densenet_step(model, path, x):
    model = copy.deepcopy(model).to(x.dtype)
    model.use_implementation(path)
    scores = model(x)
    loss = model.loss(scores, torch.arange(len(x)) % 4)
    return [scores, *torch.autograd.grad(loss, list(model.parameters())), *model.buffers()]


@pytest.mark.parametrize("fraction", [0.05, 0.25, 1.5])
def test_the_densenet_matches_the_reference(fraction):
    model = DenseNet(DenseNetSettings(growth_rate=5, kernel_fraction=fraction, layers=2), 61, 4)
    for name, parameter in model.named_parameters():
        if "scale" in name or "shift" in name:
            parameter.data += 0.3 * torch.randn_like(parameter)
    x = torch.randn(9, 61)
    found = densenet_step(model, COMPILED, x)
    assert max(map(relative_error, found, densenet_step(model, reference.NAME, x.double()))) < 1e-4


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
def test_the_number_of_threads_changes_no_bit(kind, monkeypatch):
    """Of 67 lanes, two threads each take their own, and three share every step."""
    inputs, results = window_inputs(kind, lanes=67), []
    for threads in (1, 2, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        hiddens, cell = compiled_window(*inputs)
        results.append([hiddens, cell, *torch.autograd.grad(hiddens.square().sum(), inputs[3:])])
        torch.testing.assert_close(results[-1], results[0], atol=0, rtol=0)
    assert worst_error(compiled_window, inputs) < 1e-4


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_working_compiler_the_portable_paths_train(compiler):
    script = """
from textnets.bench.timing import bench
small = {"model.num_units": 8, "train.batch_size": 2}
print(bench("lstm", small, 0).kernel_path, bench("mlstm", small, 0).kernel_path, sep=", ")
print(bench("densenet", {"model.blocks": 1, "model.layers": 1}, 0).kernel_path)
"""
    environment = os.environ | {"CC": compiler, "CUDA_VISIBLE_DEVICES": ""}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said.splitlines() == ["oneDNN LSTM, hand-written backward", "fused dense blocks"]


def test_a_compiler_that_fails_in_latin_1_is_quoted(tmp_path, monkeypatch):
    (compiler := tmp_path / "cc").write_bytes(b"#!/bin/sh\necho '\xe9chec fatal' >&2\nexit 1\n")
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    monkeypatch.setattr(library, "library", library.library.__wrapped__)
    assert library.why_not_compiled.__wrapped__() == "\ufffdchec fatal"


@pytest.mark.parametrize("failure", [None, "no compiler"])
def test_they_are_a_candidate_wherever_they_compile_and_stock_always_is(failure, monkeypatch):
    monkeypatch.setattr(library, "why_not_compiled", lambda: failure)
    names = window_implementations(torch.device("cpu"), multiplicative=False)
    assert "oneDNN LSTM" in names and ("C recurrence" in names) == (failure is None)
