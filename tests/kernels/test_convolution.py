import pytest
import torch

from textnets.kernels import reference
from textnets.kernels.dense_block import Layer, dense_block
from textnets.kernels.fourier import Transform
from textnets.kernels.precision import relative_error
from textnets.kernels.wide_conv import Direct, Spectral, convolution_for, wide_conv

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
SHAPES = [
    (1, 1),
    (1, 9),
    (7, 2),
    (2, 5),
    (20, 5),
    (37, 75),
    (37, 76),
    (10, 300),
    (300, 75),
    (149, 8),
]

pytestmark = pytest.mark.usefixtures("two_threads")


def values_and_gradients(function, tensors, dtype, device="cpu"):
    leaves = [x.to(device, dtype, copy=True).requires_grad_() for x in tensors]
    output = function(*leaves)
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(1))
    return [x.cpu() for x in (output, *torch.autograd.grad(output, leaves, direction.to(output)))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 2e-2)])
@pytest.mark.parametrize(("length", "taps"), [*SHAPES, (1024, 256)])
def test_convolution_matches_conv1d(length, taps, dtype, tolerance, device):
    tensors = torch.randn(length, 3, 5), torch.randn(taps, 4, 5)
    found = values_and_gradients(wide_conv, tensors, dtype, device)
    expected = values_and_gradients(reference.wide_conv, tensors, torch.float64)
    assert max(map(relative_error, found, expected)) < tolerance


@pytest.mark.parametrize("factors", [(24, 1), (8, 3), (4, 6), (2, 12)])
def test_transposed_transform_is_the_inverse(factors):
    x = torch.randn(17, 5, dtype=torch.float64)
    transform = Transform(17, -3, factors, x.dtype, x.device)
    torch.testing.assert_close(transform.transposed(transform(x)) * 2 / 24, x)


def test_the_path_follows_the_shape():
    cpu = torch.device("cpu")
    assert isinstance(convolution_for(300, 3, torch.float32, cpu), Direct)
    assert isinstance(convolution_for(300, 75, torch.float32, cpu), Spectral)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("length", "taps"), SHAPES)
def test_dense_block_matches_the_reference(length, taps, training, device):
    tensors = [torch.randn(length, 6, 4) + 2]
    for width in (4, 7, 10):
        tensors += [torch.rand(width) + 0.5, torch.randn(width) / 2, torch.randn(taps, 3, width)]
    running = torch.stack([torch.randn(13), torch.rand(13) + 1])

    def run(block, dtype, device):
        statistics = running.to(device, dtype, copy=True)

        def function(x, *rest):
            layers = [Layer(*rest[at : at + 3]) for at in range(0, 9, 3)]
            return block(x, layers, statistics[0].data, statistics[1].data, training)

        return [*values_and_gradients(function, tensors, dtype, device), statistics.cpu()]

    found = run(dense_block, torch.float32, device)
    assert max(map(relative_error, found, run(reference.dense_block, torch.float64, "cpu"))) < 1e-4


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("length", "taps"), [(20, 5), (37, 76), (300, 75)])
def test_dense_block_in_bf16(length, taps, device):
    """Rounding flips the ReLUs near zero, so no bf16 gradient of a whole block is within 2e-2."""
    tensors = [torch.randn(length, 32, 4)]
    for width in (4, 7, 10):
        tensors += [torch.rand(width) + 0.5, torch.randn(width) / 2, torch.randn(taps, 3, width)]

    def run(block, dtype, device):
        def function(x, *rest):
            layers = [Layer(*rest[at : at + 3]) for at in range(0, 9, 3)]
            with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.float32):
                return block(x, layers, x.new_zeros(13), x.new_ones(13), True)

        values, *gradients = values_and_gradients(function, tensors, dtype, device)
        return values, torch.cat([gradient.flatten() for gradient in gradients])

    expected = run(reference.dense_block, torch.float64, "cpu")
    (values, gradients), (_, stock_gradients) = (
        map(relative_error, run(block, torch.float32, device), expected)
        for block in (dense_block, reference.dense_block)
    )
    assert values < 2e-2
    assert gradients < 2.5 * stock_gradients
