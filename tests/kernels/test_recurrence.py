import importlib.util
import os
import subprocess
import sys

import pytest
import torch
from textnets.kernels.guard import fastest_correct

from textnets.kernels import reference
from textnets.kernels.precision import relative_error
from textnets.kernels.recurrence import tabulate
from textnets.kernels.window import choose_window, portable_window, vendor_window
from textnets.models.lm_network import CharLM, CharLMSettings


def window_inputs(kind, units=19, steps=11, device="cpu"):
    model = CharLM(CharLMSettings(kind, units, 8))
    matrices = [(x.detach() + 0.1 * torch.randn_like(x)).to(device) for x in model.matrices()]
    state = torch.randn(2, 5, units, device=device)
    return (
        torch.randint(256, (steps, 5), device=device),
        *state,
        *(x.requires_grad_() for x in matrices),
    )


def reference_window(tokens, hidden, cell, *matrices):
    hiddens, cells = reference.recur(tokens, hidden, cell, tabulate(*matrices))
    return hiddens, cells[-1]


def worst_error(kernel, inputs, bf16=False):
    direction = torch.randn(*inputs[0].shape, inputs[1].shape[1], device=inputs[0].device)

    def run(kernel, inputs, bf16):
        with torch.autocast(direction.device.type, torch.bfloat16, enabled=bf16):
            hiddens, cell = kernel(*inputs)
        return [hiddens, cell, *torch.autograd.grad(hiddens, inputs[3:], direction.to(hiddens))]

    exact = [inputs[0], *(x.double() for x in inputs[1:])]
    return max(map(relative_error, run(kernel, inputs, bf16), run(reference_window, exact, False)))


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
@pytest.mark.parametrize("steps", [1, 40])
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 2e-2)])
def test_hand_written_backward_matches_autograd(kind, steps, bf16, tolerance):
    assert worst_error(portable_window, window_inputs(kind, steps=steps), bf16) < tolerance


def test_vendor_lstm_matches_the_reference():
    assert worst_error(vendor_window, window_inputs("char-lstm")) < 1e-4


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
def test_triton_gates_match_the_reference_in_the_interpreter():
    # In its own process: Triton reads the switch once, on import.
    script = """
from functools import partial
from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels import triton_gates, window
kernel = partial(window.own_window, triton_gates)
print(max(worst_error(kernel, window_inputs(kind, units, 3))
          for kind, units in [("char-lstm", 19), ("char-mlstm", 530)]))
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(output) < 1e-4


@pytest.mark.parametrize("name", ["_forward", "_backward"])
def test_triton_gates_compile_for_an_h100(name):
    triton = pytest.importorskip("triton")
    from textnets.kernels import triton_gates

    kernel = getattr(triton_gates, name)
    signature = {n: "*fp32" if "cell" in n else "*bf16" for n in kernel.arg_names}
    source = triton.compiler.ASTSource(
        kernel, signature | {"units": "i32", "block": "constexpr"}, {"block": 512}
    )
    assert triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32)).asm["cubin"]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
def test_no_gpu_path_is_rejected(kind, caplog):
    inputs = window_inputs(kind, 128, 32, "cuda")
    with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
        kernel = choose_window(inputs, kind == "char-mlstm")
    assert not caplog.records
    assert worst_error(kernel, inputs, bf16=True) < 2e-2


@pytest.mark.parametrize("factor", [1.1, float("nan")])
def test_a_path_that_is_wrong_or_fails_is_not_used(factor, caplog):
    def wrong(*inputs):
        hiddens, cell = portable_window(*inputs)
        return hiddens, cell * factor

    def unbuildable():
        raise ImportError("no compiler")

    candidates = {"wrong": lambda: wrong, "unbuildable": unbuildable}
    assert (
        fastest_correct(portable_window, candidates, window_inputs("char-mlstm")) is portable_window
    )
    assert "Not using wrong" in caplog.text
    assert "Not using unbuildable: no compiler" in caplog.text
