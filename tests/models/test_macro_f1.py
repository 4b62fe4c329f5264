import pytest
import torch

from textnets.models.classifier import Classifier
from textnets.models.tasks import macro_f1


def rows(count):
    """A class of one in twenty, whose evidence seldom outweighs its rarity."""
    labels = (torch.rand(count) < 0.05).long()
    return torch.stack([torch.zeros(count), torch.randn(count) + labels - 3.5], 1)[
        ..., None
    ], labels


@pytest.mark.parametrize("aims", [False, True])
def test_a_rare_class_is_predicted_if_macro_f1_is_the_aim(aims):
    model, (scores, labels) = Classifier(), rows(20_000)
    if aims:
        model.aim_at_macro_f1(2)
    model.calibrate(*rows(2000))
    assert (macro_f1(model.logits(scores), labels) > 0.57) == aims


def test_a_stored_model_without_offsets_decides_as_it_did():
    (model := Classifier()).aim_at_macro_f1(2)
    model.load_state_dict(Classifier().state_dict())
    assert not model.offsets.any()
