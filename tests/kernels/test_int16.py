from functools import partial

import pytest
import torch

from tests.kernels.test_compiled import any_vector_width  # noqa: F401
from tests.kernels.test_recurrence import window_inputs, worst_error
from textnets.kernels.compiled import int16, library
from textnets.kernels.compiled.steps import Int16Steps
from textnets.kernels.precision import relative_error
from textnets.kernels.window import compiled_window
from textnets.training.muon import newton_schulz, newton_schulz_on_gram

pytestmark = [
    pytest.mark.usefixtures("two_threads"),
    pytest.mark.skipif(not library.uses_int16(), reason="needs gcc and AVX2"),
]


def test_products_of_any_shape_and_strides(any_vector_width):  # noqa: F811
    if not library.uses_int16():
        pytest.skip("int16 has no narrow vectors")

    def layouts(rows, columns):
        x = torch.randn(rows, columns)
        return x, x.T.contiguous().T, x.repeat_interleave(2, 1)[:, ::2]

    for rows in (*range(1, 8), 17, 33, 300):
        for inner, columns in ((1, 1), (5, 31), (40, 32), (3, 531), (1031, 20)):
            for a, b in zip(layouts(rows, inner), layouts(inner, columns)[::-1], strict=True):
                lengths = a.norm(dim=1, keepdim=True) * b.norm(dim=0)
                assert ((int16.matmul(a, b) - a @ b).abs() < 1e-4 * lengths).all()
        x = torch.randn(rows, 600)
        assert relative_error(int16.matmul(x, x.T, is_symmetric=True), x @ x.T) < 1e-3


def test_no_size_of_number_overflows_or_vanishes():
    sizes = torch.tensor([1e-12, 1e-6, 1, 1e6, -1e12])[:, None]
    for x in (sizes * torch.ones(512), sizes * torch.eye(512)[7]):
        torch.testing.assert_close(int16.matmul(x, x.T), x @ x.T, rtol=1e-3, atol=0)
    assert not int16.matmul(torch.zeros(3, 9), torch.randn(9, 4)).any()


@pytest.mark.parametrize("wrong", [torch.nan, torch.inf])
def test_a_diverged_number_is_not_hidden(wrong):
    a, b = torch.randn(3, 40), torch.randn(40, 5)
    a[1, 7] = b[9, 2] = wrong
    assert torch.equal(int16.matmul(a, b).isfinite(), (a @ b).isfinite())


@pytest.mark.parametrize("kind", ["char-lstm", "char-mlstm"])
@pytest.mark.parametrize(("units", "rows"), [(37, 3), (48, 70)])
def test_a_recurrence_is_near_the_reference_on_any_number_of_threads(kind, units, rows):
    window, inputs = partial(compiled_window, compiled=Int16Steps), window_inputs(kind, units, rows)
    assert worst_error(window, inputs) < 1e-3
    on_two = window(*inputs)[0]
    torch.set_num_threads(1)
    assert relative_error(window(*inputs)[0], on_two) < 1e-4


def test_muons_iteration_is_more_exact_than_in_bf16():
    left, right = (torch.linalg.qr(torch.randn(rows, 96))[0] for rows in (96, 384))
    x = left / torch.arange(1, 97) ** 1.5 @ right.T
    exact = newton_schulz((x := x / x.norm()).double())
    error = relative_error(newton_schulz_on_gram(x, product=int16.matmul), exact)
    assert error < relative_error(newton_schulz(x.bfloat16()), exact) < 0.05
