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
        (folder / name).parent.mkdir(exist_ok=True)
        if content is None:
            (folder / name).unlink()
        else:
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
TOKENIZER = json.loads((FAULTS / "st_mean/tokenizer_config.json").read_text())
TEMPLATE = "the refund {% for m in messages %}{{ m['content'] }}{% endfor %} the the"
CHAT = {"tokenizer_config.json": TOKENIZER | {"chat_template": TEMPLATE}}
FORWARD = {"method": "forward", "method_output_name": "last_hidden_state"}


def options(**given):
    return {"sentence_bert_config.json": {"module_output_name": "token_embeddings"} | given}


CASES = {
    "cls": ("st_cls", {}),
    "final norm": ("st_final_norm", {}),
    "dense and normalised": ("st_dense", {"modules.json": NORMALISED}),
    "several": ("st_mean", pooling(["max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"])),
    "prompt": ("st_mean", PROMPT),
    "prompt left out": ("st_mean", PROMPT | pooling("mean", include_prompt=False)),
    "length": ("st_mean", {"sentence_bert_config.json": {"max_seq_length": 6}}),
    "older file name": ("st_mean", {"sentence_roberta_config.json": {"max_seq_length": 6}}),
    "first token after a prompt": ("st_mean", PROMPT | pooling("cls", include_prompt=False)),
    "unused chat template": ("st_mean", CHAT),
    "usual options": ("st_mean", options(modality_config={"text": FORWARD}, model_args={})),
}


@pytest.mark.parametrize("name", CASES)
def test_the_vector_is_the_librarys(name, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder, texts = configured(tmp_path, *CASES[name]), [*TEXTS, " ".join(TEXTS * 30)]
    model, expected = textnets.load(f"hf:{folder}"), SentenceTransformer(str(folder)).encode(texts)
    np.testing.assert_allclose(model.embed(texts), expected, atol=1e-5)
    stored = bundle.from_files(bundle.to_files(model).__getitem__, name)
    np.testing.assert_allclose(stored.encode(texts), expected, atol=1e-5)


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
    last = f"layer.{len(model.network.layers) - 1}.mean"
    assert (stored.encode(TEXTS) == model.embed(TEXTS, site=last)).all()


def test_a_dense_module_that_is_a_pickle_is_refused(tmp_path):
    (configured(tmp_path, "st_dense", {}) / "2_Dense/model.safetensors").unlink()
    with pytest.raises(textnets.UserError, match=r"2_Dense.*safetensors"):
        textnets.load(f"hf:{tmp_path}").embed(TEXTS)


MESSAGES = {"text": FORWARD, "message": FORWARD | {"format": "flat"}}
FIRST_LAYER = {"text": FORWARD | {"method_output_name": ["hidden_states", 0]}}
SPECIAL_PROMPT = {"prompts": {"q": "[SEP] "}, "default_prompt_name": "q"}
REFUSED = {
    "chat template": CHAT | options(modality_config=MESSAGES),
    "needs a chat template": CHAT | {"modules.json": None},
    "modality_config": options(modality_config=FIRST_LAYER),
    "processing_kwargs": options(processing_kwargs={"text": {"max_length": 4}}),
    "tokenizer_args": options(tokenizer_args={"model_max_length": 4}),
    "config_args": options(config_args={"num_hidden_layers": 1}),
    "special tokens": {"config_sentence_transformers.json": SPECIAL_PROMPT},
    "more than the text's vector": {
        "modules.json": [*NORMALISED[:2], NORMALISED[3]],
        "3_Normalize/config.json": {"module_input_name": "token_embeddings"},
    },
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_changes_the_librarys_vector_and_is_not_followed_is_refused(reason, tmp_path):
    from sentence_transformers import SentenceTransformer

    folder = configured(tmp_path, "st_mean", REFUSED[reason])
    theirs = SentenceTransformer(str(folder)).encode(TEXTS)
    plain = textnets.load(f"hf:{FAULTS / 'st_mean'}").embed(TEXTS)
    if reason == "more than the text's vector":
        plain /= np.linalg.norm(plain, axis=1, keepdims=True)
    assert not np.allclose(theirs, plain, atol=1e-3)
    model = textnets.load(f"hf:{folder}")
    with pytest.raises(textnets.UserError, match=f"{reason}.*--site"):
        model.embed(TEXTS)
    assert model.embed(TEXTS, site="layer.0.mean").shape == plain.shape


@pytest.mark.parametrize(
    ("reason", "files"),
    [
        ("SparseEncoder", {"config_sentence_transformers.json": {"model_type": "SparseEncoder"}}),
        ("pooling, median", pooling("median")),
        ("begin with", {"modules.json": NORMALISED[:1]}),
        (
            "begin with",
            {"modules.json": [NORMALISED[0] | {"type": "a.Transformer"}, NORMALISED[1]]},
        ),
        ("folder 0_T", {"modules.json": [NORMALISED[0] | {"path": "0_T"}, NORMALISED[1]]}),
    ],
)
def test_other_arrangements_of_modules_are_refused(reason, files, tmp_path):
    with pytest.raises(textnets.UserError, match=reason):
        textnets.load(f"hf:{configured(tmp_path, 'st_mean', files)}").embed(TEXTS)


def test_pooling_a_site_of_positions_is_announced(caplog):
    name = f"hf:{FAULTS / 'st_mean'}"
    result = textnets.embed(name, texts=TEXTS, site="layer.0")
    assert result["site"] == "layer.0.mean" and "averaged over" in result["pooling"]
    textnets.load(name).embed(TEXTS, site="layer.0")
    textnets.embed(name, texts=TEXTS, site="layer.0.mean")
    assert caplog.text.count("pools them as layer.0.mean") == 2
