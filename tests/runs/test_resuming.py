import re
import shutil
from dataclasses import replace

import pytest

import textnets
from tests.support import SMALL_CLASSIFIER, SMALL_LM, opened_run, start, train_until
from textnets.config.spaces import Space
from textnets.corpus.manifest import Corpus
from textnets.io.storage import Location
from textnets.registry.store import Store
from textnets.registry.versions import model_names
from textnets.runs import life
from textnets.runs.life import owning, running
from textnets.runs.workspace import RunRequest
from textnets.stages import training


def test_resuming_on_other_data_is_refused(language_model, reviews, tmp_path):
    textnets.prepare(reviews, tmp_path, seed=5)
    with pytest.raises(textnets.UserError, match="fingerprint"):
        textnets.train("char-lstm", tmp_path, "lm", settings=SMALL_LM, resume=True)


def test_a_larger_budget_keeps_the_batch_that_the_first_one_chose(corpus):
    for steps in (4, 200):
        settings = {"model.num_units": 8, "train.seq_length": 2, "train.max_steps": steps}
        result = textnets.train("char-lstm", corpus, "stretched", settings=settings, resume=True)
    assert textnets.load(result["model"]).settings.train.batch_size == 16


def test_a_second_command_on_one_run_is_refused(corpus):
    run = opened_run("svm", corpus, {}, name="contested")
    with owning(run.folder.location), running(run.folder, run.record):
        refused = start("train", "svm", "--data", corpus, "--name", "contested", "--resume")
        assert "Another command is working" in refused.communicate()[1]
    assert refused.returncode == 2 and not run.folder.checkpoints.history()
    assert textnets.train("svm", corpus, "contested", resume=True)["champion"]


def test_object_storage_has_a_lease_that_ends_with_its_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(life, "HEARTBEAT_SECONDS", 0.25)
    folder = Location.of(tmp_path)
    with life._leased(folder, is_new=True), pytest.raises(textnets.UserError, match="Another"):
        life._leased(folder, is_new=False).__enter__()
    (folder / life.LEASE).write_bytes(b"of a command that was killed")
    with life._leased(folder, is_new=False):
        assert b"killed" not in (folder / life.LEASE).read_bytes()
    assert not folder.files()


def test_a_run_goes_on_from_the_version_that_was_champion_when_it_began(corpus, caplog):
    caplog.set_level("INFO", "textnets")
    small = {"model.num_units": 8, "train.max_steps": 1}
    textnets.train("char-lstm", corpus, "moving", settings=small)
    for steps, resume in ((8, False), (16, True)):
        settings = {"train.max_steps": steps}
        result = textnets.train(
            "char-lstm", corpus, "moving", settings=settings, from_model="moving", resume=resume
        )
        assert result["champion"] and textnets.load("moving").info["parent"] == "models:/moving/1"
    assert result["resumed_from_step"] == 8 and "goes on from models:/moving/1" in caplog.text


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_without_time_registers_nothing_and_its_remedy_works(corpus, resume, tmp_path):
    name, settings = f"hasty-{resume}", SMALL_CLASSIFIER | {"train.folds": 0, "train.epochs": 2}
    options = {"settings": settings, "storage": tmp_path, "resume": resume}
    with pytest.raises(textnets.UserError, match="too little time") as refusal:
        textnets.train("token-densenet", corpus, name, time=0.001, **options)
    assert name not in model_names(Store.open()) and not list(tmp_path.rglob("step-*"))
    features = list(tmp_path.glob("features/*/*"))
    advised = re.search(r"--time (\w+)", str(refusal.value))[1]
    assert textnets.train("token-densenet", corpus, name, time=advised, **options)["champion"]
    assert features and list(tmp_path.glob("features/*/*")) == features


def test_a_trained_run_that_is_resumed_with_its_time_used_up_is_registered(corpus):
    train_until(opened_run("char-lstm", corpus, SMALL_LM, name="spent"), 100)
    result = textnets.train(
        "char-lstm", corpus, "spent", settings=SMALL_LM, resume=True, time=0.001
    )
    assert result["champion"] and result["resumed_from_step"] == 100


def test_a_pipelines_stage_trains_without_time_and_is_not_told_of_resume(corpus, tmp_path):
    space = Space.of_recipe("char-lstm", SMALL_LM)
    request = RunRequest("train", "stage", space, Corpus.open(corpus), Location.of(tmp_path))
    request = replace(request, seconds=0.001, resume=True, in_pipeline=True)
    assert training.train(request).best_step > 2
    with pytest.raises(textnets.UserError, match="afresh, choose another --out") as refusal:
        training.train(replace(request, space=space.with_values({"train.seed": 5})))
    assert "--resume" not in str(refusal.value)


def test_the_remedies_for_a_run_that_cannot_be_resumed_work(corpus, tmp_path):
    def train(**options):
        return textnets.train("svm", corpus, "advised", storage=tmp_path, **options)["model"]

    first = train()
    with pytest.raises(textnets.UserError, match=r"repeat the first command.*drop --resume"):
        train(resume=True, settings={"model.alpha": 0.5})
    assert train(resume=True) == first
    shutil.rmtree(tmp_path / "features")
    with pytest.raises(textnets.UserError, match=r"removed since\. To start afresh, drop --resume"):
        train(resume=True)
    assert train() != first


def test_a_model_without_units_is_told_to_drop_what_asks_for_them(corpus):
    with pytest.raises(textnets.UserError, match=r"watch\. Choose another train\.metric"):
        textnets.train("svm", corpus, "blind", settings={"train.metric": "label/best_unit_mcc"})
