import pytest

import textnets
from tests.support import SMALL_LM, result_of, run
from textnets.corpus.synthetic import ADJECTIVES


@pytest.fixture(scope="module")
def writer(corpus):
    settings = SMALL_LM | {"model.num_units": 96, "train.batch_size": 16, "train.seq_length": 64}
    return textnets.train("char-lstm", corpus, "writer", settings=settings)["model"]


def share_of_praise(*arguments):
    text = " ".join(result_of("generate", *arguments, "--samples=24", "--length=150")["texts"])
    bad, good = (sum(map(text.count, words)) for words in ADJECTIVES)
    return good / (good + bad)


def test_steering_from_data_and_then_from_a_stored_finding(writer, corpus, tmp_path):
    assert "--data" in run("generate", writer, "--steer=sentiment=negative").err
    down = share_of_praise(writer, "--steer=sentiment=negative", "--data", corpus)
    (found,) = textnets.probe(writer, corpus, tmp_path, concepts="sentiment")["concepts"]
    assert (
        found["steering"]["works"]
        and "Can it be steered?" in (tmp_path / "report.html").read_text()
    )
    up, level = (
        share_of_praise(writer, "--steer=sentiment=positive", *x) for x in ([], ["--strength=0"])
    )
    assert down + 0.1 < level < up - 0.1
    assert "'sentiment=positive'" in run("generate", writer, "--steer=sentiment=good").err
    assert "direction" not in textnets.load(writer).info["findings"][0]
