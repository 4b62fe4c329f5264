import importlib.util
import os
import subprocess
import sys
from functools import partial

import pytest
import torch

from textnets.kernels.precision import relative_error
from textnets.kernels.window import (
    AMX,
    PACKED,
    STOCK,
    packed_window,
    portable_window,
    reference_window,
    vendor_window,
    window_implementations,
)
from textnets.models.lstm.network import CharLM, CharLMSettings

pytestmark = pytest.mark.usefixtures("two_threads")


def window_inputs(kind, units=19, steps=11, device="cpu", lanes=5):
    model = CharLM(CharLMSettings(kind, units, 8))
    matrices = [
        (x.detach() + 0.1 * torch.randn_like(x)).to(device)
        for x in (model.embedding, *model.matrices())
    ]
    state = torch.randn(2, lanes, units, device=device)
    return (
        torch.randint(256, (steps, lanes), device=device),
        *state,
        *(x.requires_grad_() for x in matrices),
    )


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


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
@pytest.mark.parametrize("steps", [1, 40])
def test_packed_products_match_the_reference(kind, steps):
    assert worst_error(packed_window, window_inputs(kind, steps=steps)) < 1e-4


@pytest.mark.skipif(not torch.cpu._is_avx512_supported(), reason="oneDNN's bf16 needs AVX-512")
def test_packed_products_match_the_reference_in_bf16():
    # In its own process, since the tests hold oneDNN to AVX2.
    script = """
from tests.kernels.test_recurrence import packed_window, torch, window_inputs, worst_error
torch.manual_seed(0)
print(max(worst_error(packed_window, window_inputs(kind), bf16=True)
          for kind in ("char-lstm", "char-mlstm")))
"""
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "DEFAULT"}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=environment)) < 2e-2


@pytest.mark.parametrize("multiplicative", [False, True])
def test_bf16_on_a_cpu_never_takes_a_float32_implementation(multiplicative):
    with torch.autocast("cpu", torch.bfloat16):
        names = window_implementations(torch.device("cpu"), multiplicative)
        assert names.keys() <= {AMX, PACKED, STOCK, "hand-written backward"}
        inputs = window_inputs("char-mlstm" if multiplicative else "char-lstm")
        assert all(x(inputs)(*inputs)[0].dtype == torch.bfloat16 for x in names.values())


def test_the_vendors_lstm_in_bf16_stays_near_the_reference():
    assert worst_error(partial(vendor_window, in_bf16=True), window_inputs("char-lstm")) < 3e-2


def test_vendor_lstm_matches_the_reference():
    assert worst_error(vendor_window, window_inputs("char-lstm")) < 1e-4


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
def test_triton_gates_match_the_reference_in_the_interpreter():
    # In its own process: Triton reads the switch once, on import.
    script = """
from functools import partial
from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels import triton_gates, window
kernel = partial(window.own_window, window.Steps(triton_gates))
print(max(worst_error(kernel, window_inputs(kind, units, 3))
          for kind, units in [("char-lstm", 19), ("char-mlstm", 530)]))
"""
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert float(output) < 1e-4


@pytest.mark.parametrize("name", ["_forward", "_backward"])
@pytest.mark.parametrize("dtype", ["*bf16", "*fp32"])
@pytest.mark.parametrize("capability", [80, 90], ids=["sm_80", "sm_90"])
def test_triton_gates_compile_without_a_card(name, dtype, capability):
    triton = pytest.importorskip("triton")
    from textnets.kernels import triton_gates

    kernel = getattr(triton_gates, name)
    signature = {n: "*fp32" if "cell" in n else dtype for n in kernel.arg_names}
    source = triton.compiler.ASTSource(
        kernel, signature | {"units": "i32", "block": "constexpr"}, {"block": 512}
    )
    assert triton.compile(source, triton.backends.compiler.GPUTarget("cuda", capability, 32)).asm[
        "cubin"
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
def test_every_gpu_path_matches_the_reference(kind):
    inputs = window_inputs(kind, 128, 32, "cuda")
    for name, build in window_implementations(inputs[0].device, kind == "char-mlstm").items():
        with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
            kernel = build(inputs)
        assert worst_error(kernel, inputs, bf16=True) < 2e-2, name
