"""The fast paths follow stock PyTorch's loss over a few hundred steps on real text."""

import numpy as np
import pytest
import torch

from textnets.bench.stock import StockDenseNet, StockMLSTM
from textnets.corpus.framing import frame
from textnets.corpus.inputs import plan_reading
from textnets.features.featurizer import FeatureSettings
from textnets.features.fitting.featurizers import fit_mean_vectors
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.tally import Tally
from textnets.models.classifiers.densenet import DenseNet, DenseNetSettings
from textnets.models.lstm.network import CharLM, CharLMSettings

pytestmark = pytest.mark.integration
STEPS = 200


def examples(path):
    return list(Tally().examples(plan_reading([path], ReadOptions())[0]))


def losses(model, optimizer, loss_at):
    found = []
    for step in range(STEPS):
        optimizer.zero_grad()
        (loss := loss_at(model, step)).backward()
        optimizer.step()
        found.append(loss.item())
    return np.reshape(found, (-1, 20)).mean(1)


# At the higher rate, float32's rounding alone can move stock's loss by 2.5e-3.
@pytest.mark.parametrize(
    ("dtype", "lr", "tolerance"), [(torch.float64, 0.01, 1e-7), (torch.float32, 0.003, 1e-3)]
)
def test_mlstm(real_data, dtype, lr, tolerance):
    reviews = examples(real_data / "amazon-json/reviews_Books_5.json.gz")
    text = torch.tensor(list(b"".join(frame(review.text) for review in reviews)[: STEPS * 17 * 8]))
    windows = text.view(STEPS, 8, 17).mT
    ours, stock = (
        kind(CharLMSettings("char-mlstm", 32)).to(dtype) for kind in (CharLM, StockMLSTM)
    )
    stock.load_state_dict(ours.state_dict())

    def loss_at(model, step):
        logits, _ = model(windows[step, :-1], model.initial_state(8))
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[step, 1:].flatten())

    found, expected = (
        losses(m, torch.optim.Adam(m.parameters(), lr), loss_at) for m in (ours, stock)
    )
    assert found == pytest.approx(expected, rel=tolerance)
    assert found[-1] < 0.7 * found[0]


def test_densenet(real_data):
    rows = [
        row for row in examples(real_data / "stackoverflow.csv") if row.label in ("linq", "svn")
    ]
    texts = [row.text for row in rows]
    settings = FeatureSettings("word2vec", vectors=str(real_data / "vectors/english_300d.bin"))
    featurizer = fit_mean_vectors(settings, texts)
    vectors = featurizer.tensors(featurizer.encode(texts))[0][:, :64].double()
    labels, batches = (
        torch.tensor([row.label == "svn" for row in rows]).long(),
        torch.randint(len(rows), (STEPS, 32)),
    )
    ours = DenseNet(DenseNetSettings(growth_rate=6, blocks=2, layers=2), 64, 2).double()
    # In float64, because SGD through ReLUs soon blows float32's rounding up to a few percent.
    stock = StockDenseNet(ours).double()

    def loss_at(model, step):
        return ours.loss(model(vectors[batches[step]]), labels[batches[step]]) / 32

    found, expected = (
        losses(m, torch.optim.SGD(m.parameters(), 0.02, 0.9), loss_at) for m in (ours, stock)
    )
    assert found == pytest.approx(expected, rel=1e-4)
    assert found[-1] < 0.9 * found[0]
