import pytest

import textnets
from tests.support import result_of, run
from textnets.bundle import Model
from textnets.commands.managing import export
from textnets.config.recipes import load_settings
from textnets.models.provenance import Provenance, StoredFinding


def with_finding(folder, site):
    settings = load_settings("char-lstm", {"model.num_units": 4, "model.num_layers": 2})
    finding = StoredFinding("sentiment", "single unit", [2], {"positive": 9.0}, site)
    model = Model(settings, settings.build(None, 0), provenance=Provenance(findings=(finding,)))
    model.network.output.weight.data *= 10
    export(model, folder, False)
    return textnets.load(folder)


def test_a_finding_is_clamped_in_its_own_layer(tmp_path):
    model = with_finding(tmp_path, "mean_hidden.0")
    text = result_of("generate", tmp_path, "--clamp", "sentiment=positive")["text"]
    assert text == model.generate(clamp={2: 9}, site="cell.0") != model.generate(clamp={2: 9})
    outcome = run("generate", tmp_path, "--clamp", "sentiment=positive", "--site", "cell")
    assert outcome.status == 2 and "different layers" in outcome.err


def test_an_older_finding_without_its_layer_is_refused(tmp_path):
    with_finding(tmp_path, None)
    assert "in which layer" in run("generate", tmp_path, "--clamp", "sentiment=positive").err


def test_a_huge_length_is_refused(tmp_path):
    with pytest.raises(textnets.UserError, match="length cannot be 1,000,000,000,000"):
        with_finding(tmp_path, None).generate(length=10**12)
