import numpy as np
import pytest
import torch
import torch.nn.functional as F

from tests.support import untrained
from textnets.bundle import probeable_of
from textnets.models.dictionary.network import Quality
from textnets.models.dictionary.sparse_coder import SparseCoder
from textnets.models.probeable import Edit, read_pieces


def test_the_sparse_step_is_the_plain_formula():
    coder, rows = SparseCoder(12, 40, 3).double(), torch.randn(16, 12).double()
    coder.fit_scale(rows)
    found, x = coder(rows), (rows - coder.mean) / coder.scale
    scores = F.linear(x, coder.encoder, coder.bias).relu()
    units = scores * (scores >= scores.flatten().topk(3 * 16).values[-1])
    expected = (units @ F.normalize(coder.decoder) - x).square().sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y, list(coder.parameters())) for y in (found, expected))
    )


def test_a_dead_unit_gets_a_gradient_and_adds_no_loss():
    coder, rows = SparseCoder(12, 40, 1), torch.randn(16, 12)
    coder.encoder.data[5] *= 0.01
    before = coder(rows)
    assert not torch.autograd.grad(before, coder.encoder)[0][5].any()
    coder.idle_rows[5] = 10**6
    after = coder(rows)
    assert (
        after.item() == pytest.approx(before.item())
        and torch.autograd.grad(after, coder.encoder)[0][5].any()
    )


def test_planted_directions_are_recovered_and_a_row_does_not_depend_on_its_batch():
    planted = F.normalize(torch.randn(24, 32))
    rows = ((torch.rand(4096, 24) < 0.06) * (1 + torch.rand(4096, 24))) @ planted
    coder = SparseCoder(32, 48, 2)
    coder.fit_scale(rows)
    optimizer = torch.optim.Adam(coder.parameters(), 0.01)
    for batch in rows.repeat(12, 1).split(128):
        optimizer.zero_grad()
        coder(batch).backward()
        optimizer.step()
    coder.calibrate(rows)
    assert (planted @ F.normalize(coder.decoder).T).amax(1).median() > 0.95
    assert coder.encode(rows).count_nonzero() / len(rows) == pytest.approx(2, abs=0.1)
    torch.testing.assert_close(coder.encode(rows[:1]), coder.encode(rows)[:1])


def test_the_default_metric_does_not_favour_the_least_sparse():
    trials = {2: 0.45, 8: 0.21, 64: 0.05, 384: 0.0}
    saved = {k: Quality(384, 1024, error, k, 0, None).bits_saved for k, error in trials.items()}
    assert max(saved, key=saved.get) == 8


def test_a_words_units_are_the_state_just_after_it():
    model, text = probeable_of(untrained()), "Café,  it's 字字"
    ((pieces, units),) = read_pieces(model, [text], "word")
    assert [text[a:b] for a, b in pieces.spans] == ["Café", ",", "it", "'", "s", "字", "字"]
    every = model.read([text], [np.arange(len(model.spans(text)))]).of_positions
    np.testing.assert_array_equal(units, every["hidden"][pieces.positions + 1])
    np.testing.assert_array_equal(every["word"][2:7], every["hidden"][[7] * 5])

    seen = []
    model.generator.bits([text + " x"], Edit("word", lambda x: seen.append(x[0, 0]) or x))
    np.testing.assert_allclose(torch.stack(seen)[pieces.positions + 1], units, atol=1e-6)


@pytest.mark.parametrize("site", ["cell", "hidden", "word"])
def test_an_edit_costs_bits_only_if_it_changes_the_state(site):
    generator, texts = probeable_of(untrained()).generator, ["One text.", "A longer one, too."]
    plain = generator.bits(texts)[0]
    np.testing.assert_allclose(generator.bits(texts, Edit(site, lambda x: x))[0], plain, rtol=1e-5)
    assert (abs(generator.bits(texts, Edit(site, lambda x: x + 1))[0] - plain) > 0.01).all()
