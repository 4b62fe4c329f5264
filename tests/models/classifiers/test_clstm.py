import pytest
import torch
import torch.nn.functional as F

from textnets.models.classifiers.clstm import CLSTM, CLSTMSettings


@pytest.mark.parametrize("width", [300, 1024])
def test_the_document_is_not_drowned_on_its_way_to_the_lstm(width):
    torch.manual_seed(0)
    documents = F.normalize(torch.randn(32, width))
    encoded = CLSTM(CLSTMSettings(), classes=2).encoder(documents[:, None])
    share_that_varies = encoded.var(dim=0).sum() / encoded.square().mean(dim=0).sum()
    assert share_that_varies > 0.2
