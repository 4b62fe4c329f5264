"""The tutorial's commands, in order, on made-up reviews."""

import csv
import re
import shlex

from tests.models.huggingface.test_models import downloaded
from tests.support import ROOT, empty_database, run
from tests.theming.reviews import kettle_reviews

CATEGORIES = {"Kitchen": "It is for making tea.", "Books": "It is a novel about the sea."}


def export(path, count, month, kinds):
    with path.open("w", newline="") as file:
        (table := csv.writer(file)).writerow(["date", "category", "stars", "review"])
        for at, row in enumerate(kettle_reviews(count, month, kinds)):
            category, sentence = list(CATEGORIES.items())[at % 2]
            date = f"2024-{month + at % 3:02}-{1 + at % 28:02}"
            table.writerow(
                [date, category, max(round(row["rating"]), 1), f"{row['text']} {sentence}"]
            )


def test_the_tutorials_commands_work(tmp_path, monkeypatch):
    downloaded("sentence-transformers/all-MiniLM-L6-v2")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TEXTNETS_HOME", str(empty_database(tmp_path / "home/mlflow.db").parent))
    export(tmp_path / "reviews.csv", 500, 1, ("leak", "refund"))
    export(tmp_path / "next_month.csv", 200, 4, ("leak", "refund"))
    printed = []
    for line in re.findall(r"^\$ textnets (.*)", (ROOT / "docs/tutorial.md").read_text(), re.M):
        outcome = run(*shlex.split(line))
        assert outcome.status == 0, f"{line}\n{outcome.err}"
        printed.append((line.split()[0], outcome.out))
    assert {"prepare", "train", "evaluate", "probe", "trace", "themes", "predict"} == {
        *dict(printed)
    }
    assert any("The units behind each answer" in out for _, out in printed)
    assert all("leaks" in out for command, out in printed if command == "themes")
    with (tmp_path / "sorted.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 200 and all(row["prediction"] == row["category"] for row in rows)
