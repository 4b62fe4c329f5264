"""Writes samples of today's formats from generated text. Run it once for each new format version:

    python -m tests.formats.make_samples tests/formats/v4

Never remake a folder that a release has shipped: it stands for what users have stored.
"""

import json
import os
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import textnets
from tests.support import ROOT, opened_run, tagged_texts, train_until, write_jsonl
from tests.theming.reviews import kettle_reviews
from textnets import bundle
from textnets.corpus.synthetic import synthetic_reviews
from textnets.io.storage import Location
from textnets.models.classifiers.unit_classifier import UnitClassifierSettings
from textnets.models.settings import Settings
from textnets.models.themes.judging import Judging
from textnets.models.themes.products import Products
from textnets.runs.best_model import best_model
from textnets.theming.teaching import teach_judge

TEXTS = ["The hose is great &amp; café 字.", ""]
FEW = {"features.max_features": 16}
RECIPES = {
    "char-lstm": {"model.num_units": 4, "model.embedding_size": 2},
    "char-mlstm": {"model.num_units": 4, "model.embedding_size": 2, "model.num_layers": 2},
    "densenet": FEW | {"model.blocks": 2, "model.layers": 1, "model.growth_rate": 2},
    "clstm": {
        "features.kind": "word2vec",
        "features.max_words": 4,
        "model.channels": 2,
        "model.num_units": 2,
    },
    "token-densenet": {
        "model.embedding_size": 2,
        "model.growth_rate": 2,
        "features.fit_bytes": 300,
    },
    "svm": FEW,
}


def answers(model):
    if model.kind == "dictionary":
        return model.embed(TEXTS).ravel().tolist()
    if model.kind == "themes":
        rows = model.predict([row["text"] for row in kettle_reviews(8)])
        return [score for row in rows for score in (len(row["prediction"]), *row["score"])]
    if "supervised" in model.info:
        return [span["value"] for span in model.trace(TEXTS[0])]
    return (
        (model.probabilities(TEXTS) if model.labels else model.bits_per_byte(TEXTS))
        .ravel()
        .tolist()
    )


def trained(kind, settings, corpus, storage, source=None):
    """Returns the model and its run's folder."""
    source = source and replace(source, name="source")
    run = opened_run(kind, corpus, settings | {"train.max_steps": 2}, source, kind, storage)
    train_until(run)
    return best_model(run.folder), run.folder.location.path


def dictionary_of(source, corpus, storage, per=None):
    settings = {"model.size": 8, "model.active": 2, "model.max_rows": 200, "model.per": per}
    return trained("dictionary", settings, corpus, storage, source)[0]


def tiny_transformer(folder):
    import tokenizers
    import transformers

    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({"?": 0, "<s>": 1, "The": 2, "is": 3}, "?")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words, bos_token="<s>").save_pretrained(
        folder
    )
    config = transformers.GPT2Config(
        vocab_size=4, n_positions=16, n_embd=4, n_layer=1, n_head=1, bos_token_id=1, eos_token_id=1
    )
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return textnets.load(f"hf:{folder}")


def judged_themes(encoder, scratch):
    """No ratings would bear out the judge of so small an encoder, so it is put in by hand."""
    kettles = write_jsonl(scratch / "judged.jsonl", kettle_reviews(400))
    model = textnets.load(textnets.themes(encoder, kettles, scratch / "judged")["model"])
    judging = Judging(teach_judge(encoder.network), word_weight=4, clear_odds=0)
    finder = model.network
    finder.reader = replace(finder.reader, judging=judging, products=Products(["lid", "shop"]))
    return model


def main(out, scratch):
    textnets.prepare(write_jsonl(scratch / "reviews.jsonl", synthetic_reviews(80)), out / "corpus")
    corpus, storage, models = out / "corpus", scratch, {}
    for kind, overrides in RECIPES.items():
        budget = {"train.checkpoint_every": 2, "train.batch_size": 4}
        models[kind], folder = trained(kind, overrides | budget, corpus, storage)
        if kind == "char-mlstm":
            shutil.copytree(folder, out / "run", ignore=shutil.ignore_patterns("*.lock"))
    reader = models["char-lstm"]
    probed = Settings(UnitClassifierSettings(vars(reader.settings.model), "last_cell"))
    models["probed"] = bundle.Model(probed, probed.build(None, 2), None, "ab")
    models["dictionary"] = dictionary_of(reader, corpus, storage)
    models["hf-dictionary"] = dictionary_of(tiny_transformer(scratch / "tiny"), corpus, storage)
    models["sentences"] = dictionary_of(reader, corpus, storage, "sentence")
    encoder = textnets.load(
        f"hf:{shutil.copytree(ROOT / 'tests/io/faults/st_dense', scratch / 'dense')}"
    )
    models["hf-encoder"] = trained("svm", {"features.encoder": "source"}, corpus, storage, encoder)[
        0
    ]
    textnets.prepare(tagged_texts(30), out / "corpus-of-sets", multi_label=True)
    settings = RECIPES["token-densenet"] | {"features.encoder": "source"}
    sets = out / "corpus-of-sets"
    models["sets-with-encoder"] = trained("token-densenet", settings, sets, storage, reader)[0]
    supervised = RECIPES["char-lstm"] | {"model.supervise": "sentiment"}
    models["supervised"] = trained("char-lstm", supervised, corpus, storage)[0]
    static = RECIPES["token-densenet"] | {"features.vectors": encoder.name}
    models["static-vectors"] = trained("token-densenet", static, corpus, storage)[0]
    os.environ["TEXTNETS_HOME"] = str(scratch / "home")
    kettles = write_jsonl(scratch / "kettles.jsonl", kettle_reviews(400))
    models["themes"] = textnets.load(textnets.themes(data=kettles, out=scratch / "themes")["model"])
    models["hf-themes"] = judged_themes(encoder, scratch)
    for name, model in models.items():
        for file, content in (bundle.learned_file(model) | bundle.to_files(model)).items():
            (Location.of(out) / "models" / name / file).write_bytes(content)
    (out / "answers.json").write_text(json.dumps({name: answers(m) for name, m in models.items()}))
    for file in out.rglob("*.json"):  # the paths of the machine that made them
        file.write_text(file.read_text().replace(f"{out}/", "").replace(f"{scratch}/", ""))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(temporary))
