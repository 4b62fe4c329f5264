"""Files that other tools write, each with one right reading or a refusal that names the option."""

import csv
import json
from pathlib import Path

import pytest

import textnets
from tests.io.test_readers import read, table
from tests.support import write_jsonl
from textnets.commands.data import inspect

FAULTS = Path(__file__).parent / "faults"
TEAMS = ["billing", "login", "shipping"]
ROWS = [(f"Parcel {n} came late, and was wet", TEAMS[n % 3]) for n in range(30)]


@pytest.mark.parametrize(
    "name",
    ["label_case.csv", "ft_end.txt", "merged.xlsx", "pairs.json", "head_pandas01.csv"],
)
def test_thirty_rows_in_three_classes(name, tmp_path):
    found = inspect(FAULTS / name)
    assert found["labels"] == dict.fromkeys(TEAMS, 10) and not found["skipped"]
    assert textnets.prepare(FAULTS / name, tmp_path)["labels"] == found["labels"]
    assert "__label__" not in str(found["sample"])


def test_spacing_inside_a_label(tmp_path):
    path, merged = FAULTS / "label_inner_space.csv", {f"{team} team": 10 for team in TEAMS}
    assert textnets.prepare(path, tmp_path / "a")["labels"] == merged
    assert len(textnets.prepare(path, tmp_path / "b", exact_labels=True)["labels"]) == 9


@pytest.mark.parametrize(
    ("name", "labels", "skipped"),
    [
        ("multihot.jsonl", dict.fromkeys("012", 15), {}),
        ("doccano_hash.csv", dict.fromkeys(TEAMS, 15), {}),
        ("ft_comma.txt", dict.fromkeys(TEAMS, 15), {}),
        ("odd_flag.csv", TEAMS, {"a label is neither 0 nor 1": 1}),
        ("null_flags.jsonl", TEAMS, {}),
    ],
)
def test_sets_of_labels(name, labels, skipped, tmp_path):
    found = textnets.prepare(FAULTS / name, tmp_path, multi_label=True)
    assert type(labels)(found["labels"]) == labels and found["skipped"] == skipped
    assert found["rows"] == 30 - sum(skipped.values())


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["[1 0 1]", "[0 1 0]"], {"0": 1, "1": 1, "2": 1}),
        (["[1. 0.]", "[1. 1.]"], {"0": 2, "1": 1}),
        (["0,1", "1,1"], {"0": 1, "1": 2}),
        (["[0, 2]", "[1]", "[0, 1]"], {"0": 2, "1": 2, "2": 1}),
        (["C#", "F#", "C"], {"C": 1, "C#": 1, "F#": 1}),
        (["a, b#c", "a, b", "c"], {"a, b": 2, "c": 2}),
        (["Red|blue", "red|Red", "Blue|blue"], {"Red": 2, "blue": 2}),
    ],
)
def test_cells_of_several_labels(cells, expected, tmp_path):
    rows = [(f"the text of row {n}", cell) for n, cell in enumerate(cells)]
    (path := tmp_path / "a.csv").write_text(table(rows, ("text", "labels")))
    assert textnets.prepare(path, tmp_path / "c", multi_label=True)["labels"] == expected


def test_blank_flags_are_zeros_where_nobody_writes_zeros(tmp_path):
    rows = [("one two three", 1, ""), ("four five six", "", 1), ("seven and eight", "", "")]
    (path := tmp_path / "a.csv").write_text(table(rows, ("text", "a", "b")))
    assert [row[3] for row in read(path, multi_label=True)[0]] == [["a"], ["b"], []]


def test_splits_of_one_size_are_not_columns(tmp_path, caplog):
    (path := tmp_path / "a.json").write_text(json.dumps({"train": ROWS, "test": ROWS}))
    assert inspect(path)["labels"] == dict.fromkeys(TEAMS, 10) and "'test'" in caplog.text


@pytest.mark.parametrize(
    ("name", "header", "classes"),
    [("nohead_usual.csv", False, 4), ("nohead_rare.csv", False, 4), ("head_wordy.csv", True, 3)],
)
def test_a_doubtful_first_row(name, header, classes):
    with pytest.raises(textnets.UserError, match="--header or --no-header"):
        inspect(FAULTS / name)
    found = inspect(FAULTS / name, header=header)
    assert (found["rows"], len(found["labels"])) == (30, classes)


@pytest.mark.parametrize("header", [("complaint", "queue"), ("Complaint", "Queue"), None])
def test_a_clear_first_row(header, tmp_path):
    (path := tmp_path / "a.csv").write_text(table(ROWS, header))
    assert inspect(path)["labels"] == dict.fromkeys(TEAMS, 10)


def test_a_tsv_with_two_readings():
    with pytest.raises(textnets.UserError, match=r"Lines 2 to 3 .*--quotes.*--no-quotes"):
        inspect(path := FAULTS / "multiline_tab.tsv")
    with path.open(newline="") as file:
        expected = [row["text"] for row in csv.DictReader(file, delimiter="\t")]
    assert [row[0] for row in read(path, quotes=True)[0]] == expected
    assert read(path, quotes=False)[0][0][0].startswith('"Something')


def test_a_mostly_empty_label_beside_another_candidate(tmp_path):
    rows = ({"text": t, "label": x if n < 4 else "", "team": x} for n, (t, x) in enumerate(ROWS))
    with pytest.raises(textnets.UserError, match=r"little in label, and team.*--label-column"):
        inspect(path := write_jsonl(tmp_path / "a.jsonl", rows))
    assert inspect(path, label_column="label")["without_label"] == 26


def test_a_stray_byte_costs_its_row(tmp_path):
    texts = [row[0] for row in read(FAULTS / "stray_byte.csv")[0]]
    assert len(texts) == 29 and "café" in str(texts) and "Ã" not in str(texts)
    far_apart = b"it\x92s\n" + b"plain words\n" * 50_000 + "café\n".encode()
    (path := tmp_path / "a.txt").write_bytes(far_apart)
    found, skipped = read(path)
    assert (found[-1][0], skipped) == ("café", {"invalid utf-8": 1})


def test_a_carriage_return_inside_a_line_is_text():
    assert [row[0] for row in read(FAULTS / "cr.txt")[0]][1:3] == [
        "second\rstill second",
        "third line",
    ]


@pytest.mark.parametrize("split", ["test", "validation"])
def test_an_empty_published_split(split, tmp_path):
    with pytest.raises(textnets.UserError, match=f"no usable rows. Give --{split}"):
        textnets.prepare(FAULTS / "parent.csv", tmp_path, **{split: FAULTS / "empty_test.csv"})
