import numpy as np
import pytest

import textnets
from tests.support import SMALL_CLASSIFIER, run, tagged_texts, trained_here
from textnets.bundle import learned_texts
from textnets.corpus.manifest import Corpus
from textnets.corpus.synthetic import synthetic_reviews
from textnets.corpus.text_keys import text_keys
from textnets.features.fitting.shards import map_here
from textnets.io.storage import Location
from textnets.runs.pruning import prune, survey
from textnets.training.tasks.teaching import TAUGHT, _drawn_answers, check_teacher, taught_corpus

QUICK = SMALL_CLASSIFIER | {"train.epochs": 1, "train.folds": 2}


def partly_labelled(folder, labelled, rows=800):
    table = [
        {"text": review["text"], "label": review["label"] if at < labelled else None}
        for at, review in enumerate(synthetic_reviews(rows))
    ]
    return Corpus.open(textnets.prepare(table, folder, test_fraction=0)["corpus"])


def texts_of(corpus, split, labelled=None):
    rows = corpus.records(split)
    return {row.text for row in rows if labelled in (None, row.labels is not None)}


def test_a_student_learns_from_its_teacher_and_is_not_scored_on_what_that_learned(tmp_path):
    corpus, storage = partly_labelled(tmp_path / "corpus", 60), tmp_path / "storage"
    data = str(corpus.location)
    textnets.train("token-densenet", data, "teacher", settings=QUICK)
    options = {"settings": QUICK, "teacher": "teacher", "storage": storage}
    result = textnets.train("token-densenet", data, "student", **options)
    teacher, student = textnets.load("teacher"), textnets.load("student")
    assert student.settings.features.teacher == "models:/teacher/1" and not student.source
    taught = taught_corpus(Location.of(storage), corpus, teacher, map_here)
    unlabelled = sorted(texts_of(corpus, "train", labelled=False) & texts_of(taught, "train"))
    answers = [model.probabilities(unlabelled).argmax(1) for model in (teacher, student)]
    assert np.mean(answers[0] == answers[1]) > 0.95
    assert learned_texts(student).covers(learned_texts(teacher))
    assert learned_texts(student).contains(text_keys(unlabelled)).all()
    assert taught.rows("validation") > 40 and taught.manifest.rows == corpus.manifest.rows
    assert not learned_texts(teacher).contains(text_keys([*texts_of(taught, "validation")])).any()
    assert "val_folds" not in result["metrics"]

    (item,) = (item for item in survey(Location.of(storage), False) if item.kind == TAUGHT)
    assert item.kept_because == "a run needs it"
    again = textnets.train("token-densenet", data, "student", resume=True, **options)
    assert again["model"] == result["model"]
    prune(storage, finished=True, confirmed=True)
    assert not list((storage / TAUGHT).rglob("*.parquet"))


def test_real_labels_stay_and_validate_where_enough_are_new_to_the_teacher(tmp_path):
    corpus = partly_labelled(tmp_path / "corpus", 700, 1000)
    teacher = trained_here("svm", str(corpus.location), {})[0]
    taught = taught_corpus(Location.of(tmp_path), corpus, teacher, map_here)
    for split in ("train", "validation"):
        real = [(row.text, row.label) for row in corpus.records(split) if row.label]
        assert set(real) <= {(row.text, row.label) for row in taught.records(split)}
    assert taught.rows("validation") == len(real)
    assert taught.labelled_rows("train") == corpus.rows("train")


def test_a_teacher_gives_sets_of_labels(tmp_path):
    table = tagged_texts(300)
    truth = dict(zip(table["text"], table["labels"], strict=True))
    table["labels"][150:] = [None] * 150
    data = textnets.prepare(table, tmp_path / "c", multi_label=True, test_fraction=0)["corpus"]
    teacher = trained_here("token-densenet", data, QUICK)[0]
    taught = taught_corpus(Location.of(tmp_path), Corpus.open(data), teacher, map_here)
    assert np.mean([row.labels == truth[row.text] for row in taught.records("train")]) > 0.9
    with pytest.raises(textnets.UserError, match="with --multi-label"):
        check_teacher(teacher, partly_labelled(tmp_path / "single", 60, 100))


def test_labels_that_stand_in_for_validation_are_as_unsure_as_the_teacher(classifier):
    unsure = textnets.load("topics")
    unsure.network.mix.zero_()
    unsure.network.offsets.zero_()
    drawn = [label for (label,) in _drawn_answers(unsure, ["The hose is great."] * 400, seed=0)]
    assert all(70 < drawn.count(label) < 130 for label in unsure.labels)


@pytest.mark.parametrize(
    ("recipe", "teacher", "message"),
    [
        ("svm", "topics", "nothing to add"),
        ("svm", "lm", "needs a classifier"),
        ("char-lstm", "topics", "learns from none"),
    ],
)
def test_a_useless_teacher_is_refused(corpus, classifier, language_model, recipe, teacher, message):
    outcome = run("train", recipe, "--data", corpus, "--name=x", "--teacher", teacher)
    assert outcome.status == 2 and message in " ".join(outcome.err.split())
