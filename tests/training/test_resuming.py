import json

import pytest

import textnets
from tests.support import SMALL_LM
from textnets.models.settings import LATER_KEYS


def test_resuming_on_other_data_is_refused(language_model, reviews, tmp_path):
    textnets.prepare(reviews, tmp_path, seed=5)
    with pytest.raises(textnets.UserError, match="fingerprint"):
        textnets.train("char-lstm", tmp_path, "lm", settings=SMALL_LM, resume=True)


def test_a_run_from_before_muon_resumes_as_it_began(corpus, tmp_path):
    small = {"model.num_units": 8, "train.max_steps": 2}
    textnets.train("paper-lstm", corpus, "older", settings=small, storage=tmp_path)
    (file,) = tmp_path.glob("runs/older/*/run.json")
    record = json.loads(file.read_text())
    record["values"] = {k: v for k, v in record["values"].items() if k not in LATER_KEYS}
    file.write_text(json.dumps(record))
    longer = small | {"train.max_steps": 4}
    result = textnets.train(
        "char-lstm", corpus, "older", settings=longer, storage=tmp_path, resume=True
    )
    train = textnets.load(result["model"])._settings.train
    assert result["resumed_from_step"] == 2
    assert (train.optimizer, train.batch_size, train.seq_length) == ("adam", 64, 128)


def test_a_larger_budget_keeps_the_batch_that_the_first_one_chose(corpus):
    for steps in (4, 200):
        settings = {"model.num_units": 8, "train.seq_length": 2, "train.max_steps": steps}
        result = textnets.train("char-lstm", corpus, "stretched", settings=settings, resume=True)
    assert textnets.load(result["model"])._settings.train.batch_size == 16
