"""What earlier releases stored must open in this one."""

import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import textnets
from tests.formats.make_samples import answers
from tests.support import tagged_texts
from textnets.commands.data import inspect
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.synthetic import synthetic_reviews
from textnets.io.storage import Location
from textnets.pipeline.journal import Journal
from textnets.pipeline.recipes import Recipes
from textnets.pipeline.stages import classifier, language_model
from textnets.runs.folder import RunFolder


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v*")), ids=lambda path: path.name)
def sample(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "sample")


def test_the_corpus_opens_whole(sample):
    found = [
        (r.text, r.label, r.rating)
        for s in SPLITS
        for r in Corpus.open(sample / "corpus").records(s)
    ]
    assert sorted(found) == sorted(tuple(review.values()) for review in synthetic_reviews(80))


def test_the_corpus_of_label_sets_opens_whole():
    corpus, table = Corpus.open(Path(__file__).parent / "v2/corpus-of-sets"), tagged_texts(30)
    found = {r.text: r.text_labels for split in SPLITS for r in corpus.records(split)}
    assert corpus.multi_label and found == dict(zip(table["text"], table["labels"], strict=True))


STORED = [
    pytest.param(
        file.parent / "models" / name,
        expected,
        id=f"{file.parent.name}-{name}",
        marks=[pytest.mark.integration] * name.startswith("hf-"),  # transformers is slow to import
    )
    for file in sorted(Path(__file__).parent.glob("v*/answers.json"))
    for name, expected in json.loads(file.read_text()).items()
]


@pytest.mark.parametrize(("folder", "expected"), STORED)
def test_models_give_the_answers_they_gave(folder, expected):
    assert answers(textnets.load(folder)) == pytest.approx(expected, abs=1e-4)


def test_a_run_resumes_as_it_began(sample, tmp_path):
    folder = RunFolder(Location.of(shutil.copytree(sample / "run", tmp_path / "runs/char-mlstm/1")))
    before, began = folder.checkpoints.history(), folder.record().values
    given = {key: began[key] for key in began if key.startswith("model.")}
    given |= {"train.max_steps": 4, "train.checkpoint_every": 2}
    result = textnets.train(
        "char-mlstm", sample / "corpus", "char-mlstm", settings=given, storage=tmp_path, resume=True
    )
    assert result["resumed_from_step"] == 2 and folder.checkpoints.history()[:2] == before
    assert result["metrics"]["val_bits_per_byte"] < before[-1].metrics["val_bits_per_byte"]
    assert textnets.load(result["model"]).settings.flat() == began | {"train.max_steps": 4}


@pytest.mark.parametrize(
    ("file", "open_it"),
    [
        ("corpus/manifest.json", Corpus.open),
        ("models/svm/model.json", textnets.load),
        ("run/run.json", lambda path: RunFolder(Location.of(path)).record()),
        (
            "run/checkpoints/step-000000002.json",
            lambda path: RunFolder(Location.of(path.parent)).checkpoints.latest(),
        ),
    ],
)
def test_a_newer_format_is_refused(sample, file, open_it):
    path = sample / file
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(textnets.UserError, match=r"format version 99.*Upgrade"):
        open_it(path.parent)


def test_half_a_model_is_refused(sample):
    weights = sample / "models/svm/weights.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4])
    with pytest.raises(textnets.UserError, match="not a whole"):
        textnets.load(weights.parent)


def test_shards_without_their_manifest_are_no_corpus(sample):
    assert inspect([sample / "corpus"] * 2)["rows"] == 80
    (sample / "corpus/manifest.json").unlink()
    for targets in ([sample / "corpus"], [sample / "corpus"] * 2):
        with pytest.raises(textnets.UserError, match="unfinished"):
            inspect(targets)


def test_a_released_versions_own_entry_point_runs_on_todays_code():
    folder = Path(__file__).parent / "v3"
    served = runpy.run_path(str(folder / "served.py"))["Served"]()
    served.load_context(SimpleNamespace(artifacts={"model": folder / "models/svm"}))
    expected = textnets.load(folder / "models/svm").predict("A fine hose.", top_k=2)
    assert served.predict({"text": ["A fine hose."]}, {"top_k": 2}) == expected


def test_a_released_pipelines_plan_gives_the_settings_that_it_gave():
    folder = Path(__file__).parent / "v3"
    work, recipes = Journal.read(Location.of(folder)).work, Recipes.of("char_lstm", "densenet", {})
    spaces = (
        language_model.sweep_space(recipes, work),
        classifier.sweep_space(recipes, work, Corpus.open(folder / "corpus")),
    )
    for space, then in zip(spaces, json.loads((folder / "spaces.json").read_text()), strict=True):
        now = json.loads(json.dumps(space.flat()))
        assert {key: now[key] for key in then} == then
    assert work.sizes.keys() >= work.stages.keys() - {"prepare"}
