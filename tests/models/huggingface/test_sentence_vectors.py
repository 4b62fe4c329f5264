"""Against sentence-transformers itself, on tiny random models."""

import json
import shutil

import numpy as np
import pytest

import textnets
from tests.io.test_doubts import FAULTS
from textnets import bundle

TEXTS = (FAULTS / "three.txt").read_text().splitlines()


def configured(folder, base, files):
    shutil.copytree(FAULTS / base, folder, dirs_exist_ok=True)
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return folder


def pooling(mode, **more):
    return {"1_Pooling/config.json": {"embedding_dimension": 16, "pooling_mode": mode} | more}


PROMPT = {
    "config_sentence_transformers.json": {
        "prompts": {"q": "the refund "},
        "default_prompt_name": "q",
    }
}
NORMALISED = [
    *json.loads((FAULTS / "st_dense/modules.json").read_text()),
    {
        "idx": 3,
        "name": "3",
        "path": "3_Normalize",
        "type": "sentence_transformers.models.Normalize",
    },
]
CASES = {
    "cls": ("st_cls", {}),
    "final norm": ("st_final_norm", {}),
    "dense and normalised": ("st_dense", {"modules.json": NORMALISED}),
    "several": ("st_mean", pooling(["max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"])),
    "prompt": ("st_mean", PROMPT),
    "prompt left out": ("st_mean", PROMPT | pooling("mean", include_prompt=False)),
    "length": ("st_mean", {"sentence_bert_config.json": {"max_seq_length": 6}}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_vector_is_the_librarys(name, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder, texts = configured(tmp_path, *CASES[name]), [*TEXTS, " ".join(TEXTS * 30)]
    model, expected = textnets.load(f"hf:{folder}"), SentenceTransformer(str(folder)).encode(texts)
    np.testing.assert_allclose(model.embed(texts), expected, atol=1e-5)
    stored = bundle.from_files(bundle.to_files(model).__getitem__, name)
    np.testing.assert_allclose(stored._encode(texts), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["st_mean", "st_cls", "st_dense", "st_final_norm"])
def test_embed_gives_what_was_pooled_by_hand(name):
    rows = textnets.embed(f"hf:{FAULTS / name}", FAULTS / "three.txt")["embeddings"]
    expected = json.loads((FAULTS / f"{name}.expected.json").read_text())
    np.testing.assert_allclose([row["embedding"] for row in rows], expected, atol=1e-4)
    assert not any(row["past_context"] for row in rows)


def test_an_encoder_that_was_stored_without_its_head_keeps_its_vector():
    files = bundle.to_files(model := textnets.load(f"hf:{FAULTS / 'st_cls'}"))
    described = json.loads(files["model.json"])
    described["network_files"] = [x for x in described["network_files"] if x.startswith("hf.")]
    stored = bundle.from_files((files | {"model.json": json.dumps(described)}).__getitem__, "old")
    last = f"layer.{len(model._network.layers) - 1}.mean"
    assert (stored._encode(TEXTS) == model.embed(TEXTS, site=last)).all()


def test_a_dense_module_that_is_a_pickle_is_refused(tmp_path):
    (configured(tmp_path, "st_dense", {}) / "2_Dense/model.safetensors").unlink()
    with pytest.raises(textnets.UserError, match=r"2_Dense.*safetensors"):
        textnets.load(f"hf:{tmp_path}").embed(TEXTS)
