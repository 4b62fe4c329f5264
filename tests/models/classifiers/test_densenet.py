import pytest
import torch

from textnets.bench.stock import StockDenseNet
from textnets.errors import UserError
from textnets.kernels.precision import relative_error
from textnets.models.classifiers.densenet import DenseBlock, DenseNet, DenseNetSettings


@pytest.mark.parametrize(("width", "expected"), [(300, 7_878_200), (1024, 26_368_436)])
def test_parameter_count(width, expected):
    assert sum(p.numel() for p in DenseNet(DenseNetSettings(), width, 20).parameters()) == expected


def test_shapes_are_those_of_table_2():
    model, shapes = DenseNet(DenseNetSettings(), 300, 20), []
    for block in (stage for stage in model.stages if isinstance(stage, DenseBlock)):
        block.register_forward_hook(
            lambda _, x, y: shapes.append((len(y), x[0].shape[2], y.shape[2]))
        )
    assert model(torch.randn(2, 300)).shape == (2, 20, 1)
    assert shapes == [(300, 12, 124), (150, 124, 236), (75, 236, 348), (37, 348, 460)]


def test_kernel_sizes():
    def taps(**settings):
        model = DenseNet(DenseNetSettings(layers=1, **settings), 100, 2)
        return [len(stage.weights[0]) for stage in model.stages if isinstance(stage, DenseBlock)]

    assert taps(kernel_fraction=0.29) == [29] * 4
    assert taps(kernel_fraction=0.001) == [1] * 4
    assert taps(scale_kernel=True) == [25, 12, 6, 3]


@pytest.mark.parametrize("fraction", [0.02, 0.25, 0.27, 1.5])
def test_whole_network_matches_stock_layers(fraction):
    model = DenseNet(DenseNetSettings(growth_rate=5, kernel_fraction=fraction, layers=3), 61, 4)
    stock, x, labels = StockDenseNet(model).double(), torch.randn(9, 61), torch.arange(9) % 4
    found, expected = model(x), stock(x.double())
    model.loss(found, labels).backward()
    model.loss(expected, labels).backward()
    assert relative_error(found, expected) < 1e-4
    kernels = [p.grad.flatten() for p in stock.parameters() if p.ndim == 3]
    ordered = [model.stem, *(p for p in model.stages.parameters() if p.ndim == 3)]
    ours = [p.grad.permute(1, 2, 0).flatten() for p in ordered]
    assert relative_error(torch.cat(ours), torch.cat(kernels)) < 1e-4
    assert relative_error(model.eval()(x), stock.eval()(x.double())) < 1e-4
    with torch.autocast("cpu", torch.bfloat16):
        half = model(x)
    half.sum().backward()
    assert relative_error(half, stock(x.double())) < 2e-2


def test_too_few_dimensions_are_refused():
    with pytest.raises(UserError, match=r"model\.blocks"):
        DenseNet(DenseNetSettings(), 7, 2)


def test_estimated_statistics_give_the_answers_of_training():
    model, x = DenseNet(DenseNetSettings(growth_rate=5, layers=2), 64, 4), torch.randn(64, 64) / 50
    expected = model(x)
    assert relative_error(model.eval()(x), expected) > 0.1
    model.estimate_statistics([[x], [x]])
    assert relative_error(model.eval()(x), expected) < 0.01
