import json

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

import textnets
from tests.support import HOSTILE, result_of, run, trained_here, write_jsonl
from textnets.commands.managing import export
from textnets.corpus.copies import Signature
from textnets.corpus.learned import SKETCH_BYTES
from textnets.corpus.synthetic import synthetic_reviews
from textnets.evaluation.outcomes import Labelled
from textnets.evaluation.scores import classifier_scores, compare_classifiers
from textnets.io.storage import home
from textnets.records import to_json

ROWS = [*synthetic_reviews(200, seed=3), {"text": HOSTILE, "label": HOSTILE}]
ROWS[:30] = [row | {"label": "Books"} for row in ROWS[:30]]


def signature(key):
    return Signature.of(key, None, bytes(SKETCH_BYTES))


def outcomes(right, scores=None, keys=None):
    return [
        Labelled(
            signature(keys[at] if keys else at),
            ("a",),
            ("a" if ok else "b",),
            1 if scores is None else scores[at],
            ("a",),
            "",
        )
        for at, ok in enumerate(right)
    ]


def test_a_file_scores_like_its_rows_and_leaves_nothing_behind(classifier, tmp_path):
    result = result_of("evaluate", "topics", "--data", write_jsonl(tmp_path / "a.jsonl", ROWS))
    true = [row["label"] for row in ROWS]
    said = [row["prediction"] for row in textnets.load("topics").predict(ROWS)]
    assert result["confusion"]["counts"] == confusion_matrix(true, said).tolist()
    assert len(result["mistakes"]) == sum(map(str.__ne__, true, said)) > 20
    scores = [mistake["score"] for mistake in result["mistakes"]]
    assert scores == sorted(scores, reverse=True)
    assert textnets.evaluate("topics", ROWS)["accuracy"] == result["accuracy"]
    assert not list((home() / "storage/scratch").iterdir())


def test_calibration_and_coverage():
    scores = np.random.default_rng(0).uniform(0.2, 1, 20_000)
    right = np.random.default_rng(1).random(20_000) < scores
    honest, bold = (
        to_json(classifier_scores(outcomes(right, s), "ab")) for s in (scores, scores**0.3)
    )
    assert honest["calibration_error"] < 0.02 < 0.2 < bold["calibration_error"]
    for point in honest["coverage"]:
        kept = scores >= point["min_score"]
        assert (point["coverage"], point["accuracy"]) == pytest.approx(
            (kept.mean(), right[kept].mean())
        )


def test_the_interval_is_paired_and_counts_copies_once():
    first = np.arange(400) < 200
    second = (np.arange(400) < 230) & (np.arange(400) >= 10)
    once = to_json(compare_classifiers(outcomes(first), outcomes(second), as_sets=False))
    margin = 1.96 * (second.astype(int) - first).std() / 20
    assert once["interval"] == pytest.approx([0.05 - margin, 0.05 + margin], abs=1e-4)
    assert (once["only_first_right"], once["only_second_right"]) == (10, 30)
    copies = (outcomes(np.tile(right, 9), keys=[*range(400)] * 9) for right in (first, second))
    assert compare_classifiers(*copies, as_sets=False).interval == pytest.approx(once["interval"])


def test_two_models_on_a_page(classifier, corpus, tmp_path, page):
    weak = trained_here("svm", corpus, {"features.max_features": 4})[0]
    export(weak, tmp_path / "weak", False)
    file = write_jsonl(tmp_path / "a.jsonl", ROWS)
    outcome = run("evaluate", "topics", tmp_path / "weak", "--data", file, "--out", tmp_path / "e")
    assert outcome.status == 0 and "where they disagree" in outcome.out
    result = json.loads((tmp_path / "e/evaluation.json").read_text())
    compared = result["comparison"]
    assert compared["difference"] == pytest.approx(
        result["second"]["accuracy"] - result["accuracy"]
    )
    pairs = zip(textnets.load("topics").predict(ROWS), weak.predict(ROWS), strict=True)
    differing = [
        r["text"]
        for r, (a, b) in zip(ROWS, pairs, strict=True)
        if a["prediction"] != b["prediction"]
    ]
    assert sorted(row["text"] for row in compared["disagreements"]) == sorted(differing)

    page.goto((tmp_path / "e/evaluation.html").as_uri())
    assert "more than chance" in page.inner_text("#difference")
    rows = page.locator(".mistakes").first.locator("tbody tr:visible")
    assert rows.count() == len(result["mistakes"])
    page.get_by_label("Filter the mistakes").first.fill("<SCRIPT>")
    assert rows.count() == 1 and rows.locator(".text").inner_text() == HOSTILE


def test_the_least_score_for_an_accuracy():
    rows = [
        Labelled(signature(n), ("a",), ("a" if n < 100 or n % 2 else "b",), 1 - n / 1000, (), "")
        for n in range(200)
    ]
    found = classifier_scores(rows, ["a", "b"]).min_scores
    assert (found["95%"].coverage, found["99%"].coverage) == (0.55, 0.51)
    assert found["99%"].min_score == rows[101].score
    assert classifier_scores(rows[100:], ["a", "b"]).min_scores["95%"] is None
