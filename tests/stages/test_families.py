"""Nothing gains from edited copies or from an author's habits, where the labels are random."""

import random

import pytest

import textnets
from tests.support import SMALL_LM, edited_copies, made_up_text, write_jsonl
from textnets.bundle import learned_texts
from textnets.corpus.manifest import Corpus
from textnets.evaluation.linear_peer import linear_peer

MEMORISER = {"model.embedding_size": 8, "model.growth_rate": 4, "train.max_steps": 8}
COPIES = edited_copies(200)


def by_authors(authors, texts):
    choose = random.Random(0)
    habits = [(made_up_text(choose, 1) * 2, choose.choice("abc")) for _ in range(authors)]
    return [
        {"text": f"{made_up_text(choose, 8)} {word}", "label": label, "author": word}
        for word, label in habits
        for _ in range(texts)
    ]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    corpus = textnets.prepare(COPIES, tmp_path_factory.mktemp("copies"))["corpus"]
    return corpus, textnets.train("token-densenet", corpus, "copies", settings=MEMORISER)


def test_a_classifier_scores_at_chance_and_a_family_counts_once(trained):
    corpus, run = trained
    assert run["metrics"]["val_accuracy"] < 0.65 and not run["beats_majority"]
    result = textnets.evaluate("copies", corpus)
    low, high = result["accuracy_interval"]
    assert low < 1 / 3 < high and high - low > 0.17
    assert (result["rows"], result["left_out"]) == (6 * result["families"], 0)


def test_new_copies_of_learned_texts_are_left_out_for_the_svm_too(trained, tmp_path):
    later = [row | {"text": f"Update: {row['text']}"} for row in COPIES]
    result = textnets.evaluate("copies", later)
    assert result["left_out"] == Corpus.open(trained[0]).rows("train") and result["accuracy"] < 0.5
    textnets.prepare(COPIES[::2], tmp_path, test=later[1::2])
    learned = learned_texts(textnets.load("copies"))
    assert linear_peer(Corpus.open(tmp_path), 10**6, learned).accuracy < 0.5


def test_a_published_split_of_copies_is_refused(tmp_path):
    textnets.prepare(COPIES[::2], tmp_path, validation=COPIES[1::2], test_fraction=0)
    with pytest.raises(textnets.UserError, match="or nearly"):
        textnets.train("svm", tmp_path, "published-copies")


def test_a_probe_finds_nothing_in_a_file_of_copies(trained, tmp_path):
    rows = edited_copies(150, seed=1)
    result = textnets.probe(
        "copies", write_jsonl(tmp_path / "a.jsonl", rows), tmp_path, concepts="label"
    )
    assert {found["verdict"] for found in result["concepts"]} <= {"not found", "too little data"}
    assert all(found["controls"]["ngrams"]["mcc"] < 0.4 for found in result["concepts"])


def test_no_theme_is_confirmed_among_copies(trained, tmp_path):
    result = textnets.themes(None, trained[0], tmp_path, name="of-copies")
    assert result["themes"] and not any(theme["confirmed"] for theme in result["themes"])


@pytest.mark.parametrize(("authors", "texts"), [(150, 10), (40, 6)], ids=["split", "folds"])
def test_authors_are_scored_at_chance_only_if_grouped(authors, texts, tmp_path):
    rows, runs, results = by_authors(authors, texts), [], []
    for at, options in enumerate([{}, {"group_column": "author"}]):
        corpus = textnets.prepare(rows, tmp_path / str(at), label_column="label", **options)
        runs += [textnets.train("token-densenet", corpus["corpus"], f"by-{at}", settings=MEMORISER)]
        results += [textnets.evaluate(runs[-1]["model"], corpus["corpus"])]
    assert [own["beats_majority"] for own in runs + results] == [True, False, True, False]
    authors_tested = results[1]["families"]
    # A near copy may join two authors.
    assert 0.9 <= authors_tested / (results[1]["rows"] / texts) <= 1
    assert abs(results[1]["accuracy"] - 1 / 3) < 3 * (2 / 9 / authors_tested) ** 0.5


def test_a_classifier_passes_over_unlabelled_rows_and_a_language_model_reads_them(tmp_path):
    rows = by_authors(30, 50)
    mixed = [row if at % 10 == 0 else row | {"label": None} for at, row in enumerate(rows)]
    corpus = textnets.prepare(mixed, tmp_path / "mixed", label_column="label")["corpus"]
    run = textnets.train("token-densenet", corpus, "mixed", settings=MEMORISER)
    unlabelled = [row for at, row in enumerate(rows) if at % 10]
    assert textnets.evaluate(run["model"], unlabelled)["left_out"] == 0
    run = textnets.train(
        "char-lstm", corpus, "of-mixed", settings=SMALL_LM | {"train.max_steps": 2}
    )
    assert textnets.evaluate(run["model"], rows)["left_out"] == Corpus.open(corpus).rows("train")
