import itertools
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels import window
from textnets.kernels.compiled import amx, library
from textnets.kernels.compiled.amx.products import as_tiles, from_tiles, matmul, weight_gradient
from textnets.kernels.compiled.amx.recurrence import amx_recur
from textnets.kernels.precision import relative_error
from textnets.kernels.recurrence import CellWeights
from textnets.models.lstm.network import CharLM, CharLMSettings

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc"),
]
# Not `uses_amx`, so that a mistake in the C files fails these tests.
needs_amx = pytest.mark.skipif(not torch.cpu._init_amx(), reason="needs a processor with AMX")
either_cell = pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
def test_the_kernels_compile_without_such_a_processor(tmp_path):
    files, built = Path(amx.__file__).parent.glob("*.c"), tmp_path / "amx.so"
    flags = *library.FLAGS, "-march=sapphirerapids", "-Wall", "-Werror"
    subprocess.run(["gcc", *flags, *files, "-o", built], check=True)
    assert b"amx_recurrence" in built.read_bytes()


@needs_amx
@pytest.mark.parametrize("rows", [1, 15, 16, 17, 32, 33, 70])
def test_products_of_any_shape_read_nothing_beside_their_factors(rows):
    def framed_in_nan(rows, columns, transposed):
        if transposed:
            return framed_in_nan(columns, rows, False).mT
        frame = torch.full((3, rows + 2, columns + 2), torch.nan, dtype=torch.bfloat16)
        return frame[:, 1:-1, 1:-1].random_(-4, 5)  # Sums of small integers are exact.

    for inner, columns in ((1, 1), (5, 31), (32, 32), (70, 33), (3, 531)):
        for turn_a, turn_b in itertools.product([False, True], repeat=2):
            a, b = framed_in_nan(rows, inner, turn_a), framed_in_nan(inner, columns, turn_b)
            expected = (a.float() @ b.float()).bfloat16()
            assert torch.equal(matmul(a, b), expected)
            assert torch.equal(matmul(a[1], b[1]), expected[1])


@needs_amx
@pytest.mark.parametrize("rows", [16, 48, 512, 1072])
@pytest.mark.parametrize(("inputs", "outputs"), [(32, 32), (96, 160)])
def test_a_weights_gradient_is_summed_in_float32(rows, inputs, outputs):
    x, grad = torch.randn(rows, inputs).bfloat16(), torch.randn(rows, outputs).bfloat16()
    assert torch.equal(from_tiles(as_tiles(x).contiguous()), x)
    found = weight_gradient(as_tiles(x).contiguous(), as_tiles(grad).contiguous())
    assert relative_error(found, x.double().T @ grad.double()) < 1e-6


@needs_amx
@either_cell
@pytest.mark.parametrize(
    ("units", "steps", "lanes"), [(2, 1, 1), (19, 40, 5), (32, 1, 16), (64, 9, 64), (70, 11, 33)]
)
def test_the_recurrence_matches_the_reference(kind, units, steps, lanes):
    inputs = window_inputs(kind, units, steps, lanes=lanes)
    assert worst_error(window.amx_window, inputs, bf16=True) < 2e-2
    assert worst_error(window.amx_window, inputs, bf16=False) < 1e-4


@needs_amx
@either_cell
@pytest.mark.parametrize(("units", "lanes"), [(32, 16), (40, 7)])
def test_it_is_the_default_in_bf16_and_serves_every_layer(kind, units, lanes, monkeypatch):
    monkeypatch.setattr(library, "cpu_has_amx", lambda: True)  # Tests hold oneDNN to AVX2.
    model, tokens = CharLM(CharLMSettings(kind, units, 8, 3)), torch.randint(256, (12, lanes))

    def results(bf16):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            model.use_implementation(model.implementations(model.device)[0])
            logits, state = model(tokens, model.initial_state(lanes))
        loss = model.loss(logits, tokens)
        return logits, *state, *torch.autograd.grad(loss, list(model.parameters()))

    expected, found = results(bf16=False), results(bf16=True)
    assert model.implementation == window.AMX
    assert max(map(relative_error, found, expected)) < 2e-2


@needs_amx
@either_cell
def test_the_number_of_threads_changes_no_bit(kind, monkeypatch):
    inputs, results = window_inputs(kind, units=160, lanes=67), []
    with torch.autocast("cpu", torch.bfloat16):
        for threads in (1, 2, 3, 7):
            monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
            hiddens, cell = window.amx_window(*inputs)
            grads = torch.autograd.grad(hiddens.square().sum(), inputs[3:])
            results.append([hiddens, cell, *grads])
            torch.testing.assert_close(results[-1], results[0], atol=0, rtol=0)


@needs_amx
def test_gates_saturate_and_let_nan_show():
    extremes = torch.tensor([1e30, -1e30, torch.inf, -torch.inf, torch.nan])
    z = torch.cat([torch.linspace(-100, 100, 4001), extremes]).bfloat16().float()[:, None]
    before = torch.randn_like(z)
    weights = CellWeights(z.repeat(1, 1, 4), torch.zeros(1, 4))
    _, cell = amx_recur(None, torch.zeros_like(z), before, weights)
    expected = z.sigmoid() * (before + z.tanh())
    torch.testing.assert_close(cell, expected, atol=1e-5, rtol=1e-5, equal_nan=True)


def test_without_a_compiler_bf16_takes_onednns_products(monkeypatch):
    monkeypatch.setattr(window, "can_pack", lambda _: True)
    monkeypatch.setattr(library, "cpu_has_amx", lambda: True)
    monkeypatch.setattr(library, "why_not_compiled", lambda: "no such file")
    with torch.autocast("cpu", torch.bfloat16):
        default = next(iter(window.window_implementations(torch.device("cpu"), False)))
    assert default == window.PACKED
