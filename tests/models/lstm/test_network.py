import numpy as np
import pytest
import torch

from tests.support import untrained
from textnets.bundle import Model, probeable_of
from textnets.config.recipes import load_settings
from textnets.corpus.framing import frame
from textnets.errors import UserError
from textnets.io.rows import Row
from textnets.kernels import reference
from textnets.kernels.recurrence import tabulate
from textnets.kernels.window import INT16
from textnets.models.lstm.inference import CHUNK
from textnets.models.lstm.openai_weights import read_openai_weights
from textnets.models.probeable import Edit
from textnets.probing.documents import Document

KINDS = ["char-lstm", "char-mlstm"]


def test_framing():
    assert frame(" a &amp; b\r\nc\ud800 ") == "\n a & b c\ufffd ".encode()
    assert frame("&#" + "9" * 5000 + ";") == "\n \ufffd ".encode()


@pytest.mark.parametrize("kind", KINDS)
def test_state_carries_across_windows(kind):
    model, tokens = untrained(kind).network, torch.randint(256, (20, 3))
    whole, _ = model(tokens, model.initial_state(3))
    _, state = model(tokens[:7], model.initial_state(3))
    torch.testing.assert_close(model(tokens[7:], state)[0], whole[7:])


@pytest.mark.parametrize("kind", KINDS)
def test_features_equal_a_plain_loop_in_any_batch(kind):
    model = untrained(kind)
    texts = ["", "a", *("é" + "x" * (CHUNK + n) for n in range(-7, -2)), "long " * 1000]
    documents = [Document.of(Row(text)) for text in texts]
    together = probeable_of(model).read(
        [d.text for d in documents], [np.arange(len(d.framed)) for d in documents]
    )
    start = 0
    for at, document in enumerate(documents):
        tokens, network = torch.tensor(list(document.framed))[:, None], model.network
        with torch.no_grad():
            states = reference.recur(
                tokens, *network.initial_state(1), tabulate(network.embedding, *network.matrices())
            )
        hidden, cell = (state[:, 0].numpy() for state in states)
        for name, expected in (("last_cell", cell[-1]), ("mean_hidden", hidden.mean(0))):
            np.testing.assert_allclose(together.of_documents[name][at], expected, atol=1e-5)
            np.testing.assert_allclose(model.embed(texts[at], name)[0], expected, atol=1e-5)
        for name, expected in (("cell", cell), ("hidden", hidden)):
            np.testing.assert_allclose(
                together.of_positions[name][start : start + len(cell)], expected, atol=1e-5
            )
        start += len(cell)


def test_generation_is_seeded_valid_and_steerable():
    model = untrained()
    text = model.generate("café", length=50, seed=3)
    assert text.startswith("café") and text.encode().decode() == text
    assert (
        text
        == model.generate("café", length=50, seed=3)
        != model.generate("café", length=50, seed=4)
    )

    network = model.network
    with torch.no_grad():
        network.output.weight.zero_()
        network.output.weight[ord("y"), 5], network.output.weight[ord("n"), 5] = 1000, -1000
    assert model.generate(length=9, clamp={5: 3}) == "y" * 9
    assert model.generate(length=9, clamp={5: -3}) == "n" * 9
    with pytest.raises(UserError, match="0 to 15"):
        model.generate(clamp={16: 1})


def test_openai_layout_against_numpy(tmp_path):
    random, units, inputs = np.random.default_rng(0), 6, 5
    shapes = [
        (256, inputs),
        (inputs, 4 * units),
        *[(units, units)] * 4,
        (inputs, units),
        (units, units),
    ]
    shapes += [4 * units, 4 * units, 4 * units, units, units, (units, 256), 256]
    w = [random.normal(size=shape).astype(np.float32) for shape in shapes]
    for number, array in enumerate(w):
        np.save(tmp_path / f"{number}.npy", array)

    def normed(matrix, gain):
        return matrix / np.linalg.norm(matrix, axis=0) * gain

    def sigmoid(x):
        return 1 / (1 + np.exp(-x))

    data, h, c, bits = b"\n It is good. ", np.zeros(units), np.zeros(units), []
    for byte, following in zip(data, [*data[1:], 0], strict=True):
        x = w[0][byte]
        m = (x @ normed(w[6], w[11])) * (h @ normed(w[7], w[12]))
        z = x @ normed(w[1], w[9]) + m @ normed(np.hstack(w[2:6]), w[10]) + w[8]
        i, f, o, u = np.split(z, 4)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(u)
        h = sigmoid(o) * np.tanh(c)
        odds = np.exp(h @ w[13] + w[14])
        bits.append(-np.log2(odds[following] / odds.sum()))

    def read(name):
        return (tmp_path / name).read_bytes()

    model = Model(*read_openai_weights(read, tmp_path))
    np.testing.assert_allclose(model.embed("It is good.", "last_cell")[0], c, atol=1e-5)
    assert model.bits_per_byte("It is good.")[0] == pytest.approx(np.mean(bits[:-1]), rel=1e-5)
    (tmp_path / "7.npy").unlink()
    with pytest.raises(UserError, match=r"14\.npy"):
        read_openai_weights(read, tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_layers_train_read_and_write_alike(kind):
    settings = load_settings(kind, {"model.num_units": 8, "model.num_layers": 3})
    model = Model(settings, network := settings.build(None, 0))
    text = "a text that is longer than one chunk of bytes"
    tokens, gradients = torch.tensor(list(frame(text)))[:, None], []
    # The rounding of int16 is beyond these tolerances, and has tests of its own.
    for path in (reference.NAME, *filter(INT16.__ne__, network.implementations(network.device))):
        network.use_implementation(path)
        first, state = network(tokens[:5], network.initial_state(1))
        loss = network.loss(torch.cat([first, network(tokens[5:-1], state)[0]]), tokens[1:])
        gradients.append(torch.autograd.grad(loss, list(network.parameters())))
        torch.testing.assert_close(gradients[-1], gradients[0], atol=1e-4, rtol=1e-4)
    units, bits = probeable_of(model), loss.item() / np.log(2)
    assert units.generator.bits([text])[0] == pytest.approx([bits], rel=1e-5)
    for layer in (".0", ".1", ""):
        seen = []
        edit = Edit(f"hidden{layer}", lambda x, seen=seen: seen.append(x[0, 0]) or x)
        assert units.generator.bits([text], edit)[0] == pytest.approx([bits], rel=1e-5)
        read = units.read([text], [np.arange(len(seen))], [edit.site]).of_positions[edit.site]
        np.testing.assert_allclose(read, torch.stack(seen), atol=1e-5)
    clamped = [model.generate(length=40, clamp={0: 9, 1: -9}, site=s) for s in ("cell.0", "cell")]
    assert clamped[0] != clamped[1]
