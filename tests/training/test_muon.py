import pytest
import torch

from tests.support import SMALL_LM, same_weights, trained_here
from textnets.kernels.precision import relative_error
from textnets.training import muon
from textnets.training.worker_group import WorkerGroup


@pytest.mark.parametrize("shape", [(24, 96), (24, 24)])
def test_both_iterations_are_the_polynomial_on_the_singular_values(shape):
    matrix = torch.randn(shape) * torch.logspace(0, -3, 24)[:, None]
    matrix /= matrix.norm()
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    for _ in range(muon.ITERATIONS):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = left * values @ right
    assert relative_error(muon.newton_schulz_on_gram(matrix), expected) < 1e-3
    assert relative_error(muon.orthogonalised(7 * matrix.T), expected.T) < 1e-3
    assert relative_error(muon.newton_schulz(matrix), expected) < 1e-4


def test_a_run_in_bf16_iterates_in_bf16_and_stays_near_float32():
    matrix, group = torch.randn(96, 24), WorkerGroup(torch.device("cpu"), torch.bfloat16)
    update = muon.orthogonalised(matrix, group)
    assert update.dtype == torch.float32 and torch.equal(update, update.bfloat16().float())
    assert relative_error(update, muon.orthogonalised(matrix)) < 2e-2


def test_a_step_is_torchs_with_each_unit_brought_to_one_size():
    start, gradient = torch.randn(24, 96), torch.randn(24, 96) * torch.linspace(0.1, 1, 96)
    ours, theirs, bias = (torch.nn.Parameter(x.clone()) for x in (start, start, start[0]))
    ours.grad, theirs.grad, bias.grad = gradient.clone(), gradient.clone(), gradient[0].clone()
    muon.Muon([ours], {bias: 2}, 0.01, 0).step()
    torch.optim.Muon([theirs], 0.01, 0, ns_steps=3, adjust_lr_fn="match_rms_adamw").step()
    step = theirs - start
    evened = step / step.norm(dim=0) * step.norm() / 96**0.5
    assert relative_error(ours - start, evened) < 0.03
    torch.testing.assert_close(bias - start[0], -0.02 * gradient[0].sign(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("kind", "layers"), [("char-mlstm", 1), ("char-lstm", 2)])
def test_resuming_is_exact(corpus, kind, layers, two_threads):
    settings = SMALL_LM | {"train.max_steps": 8, "train.checkpoint_every": 4}
    settings["model.num_layers"] = layers
    whole, resumed = (trained_here(kind, corpus, settings, at)[0] for at in (None, 5))
    assert whole.settings.train.optimizer == "muon"
    assert whole.info["step"] == 8 and same_weights(whole, resumed)
