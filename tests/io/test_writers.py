import csv
import json

import pyarrow.parquet as pq
import pytest

from textnets.errors import RunError
from textnets.io.storage import Location
from textnets.io.writers import write_rows

TEXTS = ["=1+1", "@cmd", "-- dashes", " =x", "-1", "+2.5", "a\nb", ""]


def write(path, *batches):
    write_rows(Location.of(path), batches, last=lambda name: name == "score")
    return path


def test_csv_defuses_formulas_and_leaves_numbers(tmp_path):
    with write(tmp_path / "a.csv", [{"text": text} for text in TEXTS]).open(newline="") as file:
        found = [row["text"] for row in csv.DictReader(file)]
    assert found == ["'=1+1", "'@cmd", "'-- dashes", "' =x", "-1", "+2.5", "a\nb", ""]


def test_json_lines_and_parquet_are_exact(tmp_path):
    rows = [{"text": text, "votes": [1, n], "score": 0.5} for n, text in enumerate(TEXTS)]
    assert list(map(json.loads, write(tmp_path / "a.jsonl", rows).read_text().splitlines())) == rows
    assert pq.read_table(write(tmp_path / "a.parquet", rows[:3], rows[3:])).to_pylist() == rows


def test_a_column_may_appear_late_or_change_type(tmp_path):
    path = write(
        tmp_path / "a.parquet", [{"id": 1, "score": 0.5}], [{"id": "x", "late": True, "score": 1.0}]
    )
    assert list(pq.read_table(path).to_pydict().items()) == [
        ("id", ["1", "x"]),
        ("late", [None, True]),
        ("score", [0.5, 1]),
    ]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    target = Location.of(tmp_path / "a.bin")
    target.write_bytes(b"old")
    with pytest.raises(RunError, match="free space"), target.writing() as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("a.bin", b"old")]
