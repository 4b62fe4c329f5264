import re

import numpy as np
import pytest

import textnets
from tests.support import SMALL_LM, opened_run, result_of, same_weights, train_until, trained_here
from textnets.corpus.framing import frame
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import ADJECTIVES
from textnets.features.ragged import byte_rows
from textnets.models.lstm.supervised import SupervisedHead
from textnets.training.tasks import supervised_unit
from textnets.training.tasks.word_teacher import NO_WORD, WordTeacher

SHORT = SMALL_LM | {"train.max_steps": 24, "train.checkpoint_every": 8, "model.supervise": "label"}
TEXT = "The hose is {}. It was a gift. Such a {} hose!"


@pytest.fixture(scope="module")
def taught(corpus, language_model):
    settings = {"train.batch_size": 16, "train.seq_length": 32, "train.max_steps": 400}
    options = {"supervise": "sentiment", "from_model": language_model["model"]}
    return textnets.train("char-lstm", corpus, "taught", settings=settings, **options)


def test_the_word_scores_in_a_batch_add_up_to_the_teachers_verdict(corpus):
    rows = list(Corpus.open(corpus).records("train"))
    teacher, texts = WordTeacher.fit("sentiment", rows), [row.text for row in rows[:40]]
    documents = byte_rows(map(frame, [*texts, "", "très 好!"]))
    marked, head = supervised_unit.annotated(documents, teacher), SupervisedHead(1, 2)
    head.bias += teacher.bias[0]
    assert (marked.values & 255 == documents.values).all()
    for at, verdict in enumerate(teacher.predict(documents)):
        word = marked[at] >> supervised_unit.WORD_SHIFT & supervised_unit.TERM_MASK
        scores = teacher.weights[word] + teacher.weights[marked[at] >> supervised_unit.PAIR_SHIFT]
        assert (head.units(scores)[-1, 0] > 0) == verdict
    assert np.flatnonzero(word != NO_WORD).tolist() == [7, 11, 12]


def test_the_unit_comes_close_to_its_teacher_and_is_no_discovery(taught, corpus, tmp_path):
    assert taught["metrics"]["val_unit_mcc"] > taught["metrics"]["val_teacher_mcc"] - 0.1 > 0.7
    for site in (None, "mean_hidden"):
        result = textnets.probe(
            "taught", corpus, tmp_path / str(site), concepts="sentiment", site=site
        )
        (found,) = result["concepts"]
        assert (found["verdict"], found["feature"]) == ("supervised", site or "last_supervised")
        assert found["teacher"]["mcc"] == taught["metrics"]["val_teacher_mcc"]
    assert "no discovery" in (tmp_path / "None/report.html").read_text()


def test_its_last_value_tells_the_class(taught):
    for side, words in enumerate(ADJECTIVES):
        spans = textnets.load("taught").trace(text := TEXT.format(*words), concept="sentiment")
        assert "".join(span["text"] for span in spans) == text
        assert (spans[-1]["value"] > 0) == side


def test_samples_follow_the_class(taught):
    def positive_share(side):
        texts = result_of("generate", "taught", f"--steer=sentiment={side}", "--samples=16")[
            "texts"
        ]
        counts = [len(re.findall("|".join(words), " ".join(texts))) for words in ADJECTIVES]
        return counts[1] / sum(counts)

    assert positive_share("positive") - positive_share("negative") > 0.5


def test_a_model_that_goes_on_from_it_stays_supervised(taught, corpus):
    textnets.train(
        "char-lstm",
        corpus,
        "heir",
        from_model="taught",
        settings={"train.max_steps": 2, "train.lr": 1e-4},
    )
    assert textnets.load("heir").info["supervised"]["concept"] == "sentiment"
    assert textnets.load("heir").info["metrics"]["val_unit_mcc"] > 0.7


def test_each_of_several_classes_gets_a_unit_and_the_run_resumes_exactly(corpus):
    whole = trained_here("char-lstm", corpus, SHORT)[0]
    assert same_weights(whole, trained_here("char-lstm", corpus, SHORT, pause_at=8)[0])
    classes = sorted(Corpus.open(corpus).labels("train"))
    assert whole.embed(["A hose."], "last_supervised").shape == (1, len(classes))
    assert whole.trace("A hose.", concept=f"label:{classes[-1]}")


def test_the_same_command_resumes_it(corpus):
    train_until(opened_run("char-lstm", corpus, SHORT, name="paused"), 8)
    result = textnets.train("char-lstm", corpus, "paused", settings=SHORT, resume=True)
    assert result["resumed_from_step"] == 8


@pytest.mark.integration
def test_two_workers_go_on_as_one_would(ray_session, corpus):
    alone = trained_here("char-lstm", corpus, SHORT)[0]
    train_until(opened_run("char-lstm", corpus, SHORT, name="taught-by-two"), 8)
    options = {"settings": SHORT, "workers": 2, "resume": True}
    assert textnets.train("char-lstm", corpus, "taught-by-two", **options)["resumed_from_step"] == 8
    units = (x.embed([TEXT], "last_supervised") for x in (alone, textnets.load("taught-by-two")))
    np.testing.assert_allclose(*units, atol=0.02)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("svm", {"supervise": "sentiment"}, "teaches a unit of an LSTM"),
        ("char-lstm", {"settings": {"loss.supervision": 1}}, "Add --supervise"),
    ],
)
def test_what_cannot_be_taught_is_refused(kind, options, message, corpus):
    with pytest.raises(textnets.UserError, match=message):
        textnets.train(kind, corpus, "untaught", **options)
