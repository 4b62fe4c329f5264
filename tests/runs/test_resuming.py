import pytest

import textnets
from tests.support import SMALL_LM, opened_run, start
from textnets.io.storage import Location
from textnets.runs import ownership
from textnets.runs.ownership import owning


def test_resuming_on_other_data_is_refused(language_model, reviews, tmp_path):
    textnets.prepare(reviews, tmp_path, seed=5)
    with pytest.raises(textnets.UserError, match="fingerprint"):
        textnets.train("char-lstm", tmp_path, "lm", settings=SMALL_LM, resume=True)


def test_a_larger_budget_keeps_the_batch_that_the_first_one_chose(corpus):
    for steps in (4, 200):
        settings = {"model.num_units": 8, "train.seq_length": 2, "train.max_steps": steps}
        result = textnets.train("char-lstm", corpus, "stretched", settings=settings, resume=True)
    assert textnets.load(result["model"])._settings.train.batch_size == 16


def test_a_second_command_on_one_run_is_refused(corpus):
    run = opened_run("svm", corpus, {}, name="contested")
    with owning(run.folder.location):
        refused = start("train", "svm", "--data", corpus, "--name", "contested", "--resume")
        assert "Another command is working" in refused.communicate()[1]
    assert refused.returncode == 2 and not run.folder.checkpoints.history()
    assert textnets.train("svm", corpus, "contested", resume=True)["champion"]


def test_object_storage_has_a_lease_that_ends_with_its_owner(tmp_path, monkeypatch):
    monkeypatch.setattr(ownership, "HEARTBEAT_SECONDS", 0.25)
    folder = Location.of(tmp_path)
    with ownership._leased(folder, is_new=True), pytest.raises(textnets.UserError, match="Another"):
        ownership._leased(folder, is_new=False).__enter__()
    (folder / ownership.LEASE).write_bytes(b"of a command that was killed")
    with ownership._leased(folder, is_new=False):
        assert b"killed" not in (folder / ownership.LEASE).read_bytes()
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
