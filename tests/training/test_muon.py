import torch

from tests.support import SMALL_LM, same_weights, trained_here
from textnets.training.muon import Muon


def test_a_step_is_torchs_but_for_its_rounding():
    start, gradients = torch.randn(24, 96), torch.randn(3, 24, 96)
    ours, theirs, bias = (torch.nn.Parameter(x.clone()) for x in (start, start, start[0]))
    optimizers = (
        Muon([{"params": [ours, bias]}], 0.01, 0.1, [ours]),
        torch.optim.Muon([theirs], 0.01, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
    )
    for gradient in gradients:
        ours.grad, theirs.grad, bias.grad = gradient.clone(), gradient.clone(), gradient[0].clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours - theirs).norm() < 0.03 * (theirs - start).norm()
    assert (bias != start[0]).all()


def test_resuming_is_exact(corpus):
    settings = SMALL_LM | {
        "train.optimizer": "muon",
        "train.max_steps": 8,
        "train.checkpoint_every": 4,
    }
    whole, resumed = (trained_here("char-mlstm", corpus, settings, at)[0] for at in (None, 5))
    assert whole.info["step"] == 8 and same_weights(whole, resumed)
