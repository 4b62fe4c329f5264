"""Against real small models, which `make models` downloads."""

import json
import shutil
import sys

import numpy as np
import pytest
import torch

import textnets
from tests.support import result_of, run, write_jsonl
from textnets.bundle import probeable_of
from textnets.models.huggingface.running import BATCH_TOKENS, LOGITS_PER_TOKEN, batches
from textnets.models.probeable import Edit, add_along
from textnets.registry.store import Store
from textnets.stages.transfer import _saelens_hook

pytestmark = pytest.mark.integration
ENCODER, CAUSAL = "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"
TEXTS = ["A café serves 字 <|endoftext|> [SEP].", "", "Short."]


def downloaded(name):
    hub = pytest.importorskip("huggingface_hub")
    if not isinstance(hub.try_to_load_from_cache(name, "model.safetensors"), str):
        pytest.skip(f"{name} is not downloaded; `make models` does that")
    return textnets.load(f"hf:{name}")


@pytest.fixture(scope="module")
def encoder():
    return downloaded(ENCODER)


@pytest.fixture(scope="module")
def causal():
    return downloaded(CAUSAL)


@torch.no_grad()
def test_an_encoders_vector_is_the_one_that_its_makers_use(encoder):
    from sentence_transformers import SentenceTransformer

    texts = ["A café serves tea.\nAnd cake.", "", "Long. " * 300]
    np.testing.assert_allclose(
        encoder.embed(texts), SentenceTransformer(ENCODER).encode(texts), atol=1e-5
    )
    network, texts = encoder.network, ["A café serves tea.", "", "Short."]
    given = network.tokenizer(texts, padding=True, return_tensors="pt")
    mask = given["attention_mask"][..., None]
    expected = (network.transformer(**given).last_hidden_state * mask).sum(1) / mask.sum(1)
    np.testing.assert_allclose(encoder.embed(texts, "layer.5.mean"), expected, atol=1e-5)


@torch.no_grad()
def test_a_language_models_sites_and_bits(causal):
    network, text = causal.network, "The strings keep their tune."
    ids = torch.tensor([[network.tokenizer.bos_token_id, *network.tokenizer.encode(text)]])
    neurons = []
    with network.layers[2].mlp.act.register_forward_hook(lambda *call: neurons.append(call[2])):
        output = network.transformer(ids, labels=ids, output_hidden_states=True)
    for site, expected in {
        "layer.2.mean": output.hidden_states[3][0, 1:].mean(0),
        "layer.2.last": output.hidden_states[3][0, -1],
        "mlp.2.last": neurons[0][0, -1],
    }.items():
        np.testing.assert_allclose(causal.embed([*TEXTS, text], site=site)[-1], expected, atol=1e-3)
    bits = output.loss.item() * (ids.shape[1] - 1) / np.log(2)
    assert causal.bits_per_byte([*TEXTS, text])[-1] == pytest.approx(bits / len(text), rel=1e-4)
    unchanged = probeable_of(causal).generator.bits([text], Edit("mlp.2", lambda x: x))
    assert unchanged[0] == pytest.approx(bits, rel=1e-4)


@pytest.mark.parametrize("name", ["encoder", "causal"])
def test_tokens_map_to_characters_and_long_texts_are_read_in_windows(name, request, monkeypatch):
    model = request.getfixturevalue(name)
    units, network = probeable_of(model), model.network
    spans = units.spans(TEXTS[0])
    assert {TEXTS[0][a:b].strip() for a, b in spans} >= {"café", "serves", "字", "<", "["}

    monkeypatch.setattr(network, "window", 4)
    long, halves = "one two three four, six", ["one two three four", ", six"]
    assert units.texts_past_context([long, *halves]) == 1
    sites = ["mlp.1", "mlp.1.last"]
    whole = units.read([long], [np.array([5, 0])], sites)
    parts = units.read(halves, [np.array([0]), np.array([1])], sites)
    np.testing.assert_allclose(
        whole.of_positions["mlp.1"], parts.of_positions["mlp.1"][::-1], atol=1e-4
    )
    np.testing.assert_allclose(
        whole.of_documents["mlp.1.last"], parts.of_documents["mlp.1.last"][1:], atol=1e-4
    )


def test_generating_is_the_librarys_and_a_clamp_changes_it(causal, monkeypatch):
    network, prompt = causal.network, "This guitar"
    ids = torch.tensor([[network.tokenizer.bos_token_id, *network.tokenizer.encode(prompt)]])
    expected = network.tokenizer.decode(network.transformer.generate(ids, max_new_tokens=8)[0, 1:])
    options = {"length": 20, "temperature": 0}
    assert causal.generate(prompt, **options) == expected[: len(prompt) + 20]
    assert causal.generate(prompt, clamp={7: 500}, site="mlp.1", **options) not in expected
    monkeypatch.setattr(network, "window", 6)
    assert len(causal.generate("one two three four five six seven", length=60).encode()) > 85


def test_a_large_vocabulary_gets_smaller_batches_where_its_logits_are_computed(causal):
    texts = ["a b c d e f g h"] * 200
    plain, scored = (next(batches(causal.network, texts, x)).ids.numel() for x in (False, True))
    assert scored * 50_257 <= BATCH_TOKENS * LOGITS_PER_TOKEN < plain * 50_257


def test_an_export_names_only_a_hook_whose_output_is_the_site(causal):
    hook = _saelens_hook(causal, "layer.3")["hook_name"]
    assert causal.network.transformer.get_submodule(hook) is causal.network.layers[3]
    assert _saelens_hook(causal, "mlp.3") == _saelens_hook(causal, "layer.3.mean") == {}


def test_a_steered_sample_does_not_loop(causal):
    generator, prompt = probeable_of(causal).generator, "la di da la di da la di"
    assert generator.write(prompt, 12, 0, 0, 1, None)[0].startswith(" da la di")
    steered = generator.write(prompt, 12, 0, 0, 1, add_along("layer.4", np.zeros((1, 768))))
    assert not steered[0].startswith(" da ")


def test_the_untrained_twin_is_repeatable(encoder):
    units = probeable_of(encoder)
    trained, first, second = (
        m.read(TEXTS, (), ["layer.1.mean"]).of_documents["layer.1.mean"]
        for m in (units, units.untrained(), units.untrained())
    )
    assert (first == second).all() and not np.allclose(first, trained, atol=0.1)


def test_the_commands(encoder, reviews, tmp_path):
    about = result_of("inspect", f"hf:{ENCODER}")
    assert len(about["revision"]) == 40 and len(about["sites"]) == 36
    data = write_jsonl(tmp_path / "a.jsonl", [{"text": "word " * 600}, {"text": "word"}])
    written = result_of("embed", f"hf:{ENCODER}", data, "--site=mlp.0", "--out", tmp_path / "a.csv")
    assert (written["site"], written["texts_past_context"]) == ("mlp.0.mean", 1)
    options = {"site": "layer.0", "max_documents": 250, "concepts": ["sentiment", r"regex:\bthe\b"]}
    mood, word = textnets.probe(f"hf:{ENCODER}", reviews, tmp_path / "out", **options)["concepts"]
    assert mood["controls"]["permuted"]["sites"] == 2 and mood["all_units"]["auroc"] > 0.8
    assert word["rows"]["unit"] == "tokens" and word["all_units"]["mcc"] > 0.5
    assert "This needs a language model" in run("generate", f"hf:{ENCODER}").err


def test_a_dictionary_of_a_folder_outlives_it(causal, corpus, tmp_path):
    import mlflow.pyfunc

    config = causal.network.transformer.config.to_dict() | {"n_layer": 2, "n_embd": 24}
    small = type(causal.network.transformer)(type(causal.network.transformer.config)(**config))
    for part in (small, causal.network.tokenizer):
        part.save_pretrained(tmp_path / "small")
    settings = {
        "model.source": f"hf:{tmp_path}/small",
        "model.max_rows": 2000,
        "train.max_steps": 40,
    }
    result = textnets.train("dictionary", corpus, "of-folder", settings=settings)
    assert "val_bits_lost" in result["metrics"]
    shutil.rmtree(tmp_path / "small")
    model = textnets.load("of-folder")
    assert len({model.generate("It", length=20, temperature=0, clamp=c) for c in ({0: 9}, {})}) == 2
    textnets.probe("of-folder", corpus, tmp_path / "atlas", max_documents=40)
    assert len(json.loads((tmp_path / "atlas/atlas.json").read_text())["units"][0]["promotes"]) == 5
    folder = Store.open().client.get_model_version("of-folder", "1").source
    served = mlflow.pyfunc.load_model(folder)
    assert "transformers==" in mlflow.artifacts.load_text(f"{folder}/requirements.txt")
    units = model.embed(TEXTS[0])[0]
    assert served.predict(TEXTS[:1]) == [
        {f"unit_{u}": pytest.approx(units[u]) for u in units.nonzero()[0]}
    ]


def test_each_failure_is_one_message(encoder, tmp_path, monkeypatch):
    def refusal(name):
        outcome = run("inspect", f"hf:{name}")
        assert outcome.status == 2 and len(outcome.err.splitlines()) == 1
        return outcome.err

    assert "Check the name and the network" in refusal("nobody/nothing")
    assert "Cannot load" in refusal(tmp_path) and "Cannot load" in refusal("/no/such/folder")
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    assert "its architecture is t5" in refusal(tmp_path)
    (tmp_path / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "a.B"}}'
    )
    assert "custom code" in refusal(tmp_path)
    for name, content in encoder.network.files().items():
        (tmp_path / name.removeprefix("hf.")).write_bytes(content)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert "safetensors" in refusal(tmp_path)
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert 'pip install ".[pretrained]"' in refusal(ENCODER)
