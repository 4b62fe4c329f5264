import pytest

import textnets
from tests.support import SMALL_LM, result_of, run
from textnets.corpus.synthetic import ADJECTIVES


@pytest.fixture(scope="module")
def writer(corpus):
    settings = SMALL_LM | {"model.num_units": 96, "train.batch_size": 16, "train.seq_length": 64}
    # After only 600 steps the model hardly keeps to a mood, so there is little to steer.
    settings |= {"train.max_steps": 1500, "train.checkpoint_every": 1500, "train.seed": 1}
    return textnets.train("char-lstm", corpus, "writer", settings=settings)["model"]


def share_of_praise(*arguments):
    text = " ".join(result_of("generate", *arguments, "--samples=96", "--length=150")["texts"])
    bad, good = (sum(map(text.count, words)) for words in ADJECTIVES)
    return good / (good + bad)


def test_steering_from_data_and_then_from_a_stored_finding(writer, corpus, tmp_path):
    assert "--data" in run("generate", writer, "--steer=sentiment=negative").err
    assert share_of_praise(writer, "--steer=sentiment=negative", "--data", corpus) < 0.25
    (found,) = textnets.probe(writer, corpus, tmp_path, concepts="sentiment")["concepts"]
    assert (
        found["steering"]["works"]
        and "Can it be steered?" in (tmp_path / "report.html").read_text()
    )
    assert share_of_praise(writer, "--steer=sentiment=positive") > 0.75
    assert 0.25 < share_of_praise(writer, "--steer=sentiment=positive", "--strength=0") < 0.75
    assert "'sentiment=positive'" in run("generate", writer, "--steer=sentiment=good").err
    assert "direction" not in textnets.load(writer).info["findings"][0]
