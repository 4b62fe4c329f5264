import copy
import os
import shutil
import subprocess
import sys

import pytest
import torch

from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels import gates as portable_gates
from textnets.kernels import reference
from textnets.kernels.compiled import gates, library, products, scaled_relu
from textnets.kernels.precision import relative_error
from textnets.kernels.window import compiled_window
from textnets.models.densenet import COMPILED, DenseNet, DenseNetSettings

# Not `why_not_compiled`, so that a mistake in the C files fails these tests.
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("gcc"), reason="needs gcc and its OpenMP"
)


@pytest.fixture(params=[[], ["-U__AVX512F__", "-U__AVX__"], ["-D__AVX512F__"]], ids=str)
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
            weight, framed = products.Weight(b[0]), torch.ones(rows + 1, columns + 1)
            out = framed[:-1, :-1]
            torch.testing.assert_close(weight.multiply(a[0], out, add=True), expected[0] + 1)
            torch.testing.assert_close(weight.multiply(a[0], out), expected[0])
            assert (framed[-1] == 1).all() and (framed[:, -1] == 1).all()


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
@pytest.mark.parametrize(("units", "steps"), [(1, 1), (19, 40), (64, 3)])
def test_the_recurrence_matches_the_reference(kind, units, steps):
    assert worst_error(compiled_window, window_inputs(kind, units, steps)) < 1e-4


def test_gates_saturate_and_let_nan_show():
    extremes = torch.tensor([1e30, -1e30, torch.inf, -torch.inf, torch.nan])
    z = torch.cat([torch.linspace(-100, 100, 4001), extremes]).repeat(4)[None]
    previous = torch.randn(1, z.shape[1] // 4)
    found, expected = torch.empty(2, 2, *previous.shape)
    gates.forward(z.clone(), previous, *found)
    portable_gates.forward(z.clone(), previous, *expected)
    torch.testing.assert_close(found, expected, atol=2e-6, rtol=1e-6, equal_nan=True)
    nan = torch.full((1, 1, 9), torch.nan)
    assert scaled_relu.forward(nan, torch.ones(9), torch.ones(9)).isnan().all()


def densenet_step(model, path, x):
    model = copy.deepcopy(model).to(x.dtype)
    model.use_path(path)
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
    assert max(map(relative_error, found, densenet_step(model, reference.PATH, x.double()))) < 1e-4


def test_the_number_of_threads_changes_no_bit(monkeypatch):
    a, b, results = torch.randn(70, 50), torch.randn(50, 1100), []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results += products.matmul(a, b), products.Weight(b).multiply(a, torch.empty(70, 1100))
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize("compiler", ["false", "no-such-compiler"])
def test_without_a_working_compiler_the_portable_paths_train(compiler):
    script = """
from textnets.bench.workloads import bench
small = {"model.num_units": 8, "train.batch_size": 2}
print(bench("lstm", small, 0)["kernel_path"], bench("mlstm", small, 0)["kernel_path"], sep=", ")
print(bench("densenet", {"model.blocks": 1, "model.layers": 1}, 0)["kernel_path"])
"""
    environment = os.environ | {"CC": compiler, "CUDA_VISIBLE_DEVICES": ""}
    said = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert said.splitlines() == ["oneDNN LSTM, hand-written backward", "fused dense blocks"]
