"""`predict` loses nothing of its input."""

import csv
import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import textnets
from tests.io.test_everyday_exports import FAULTS


@pytest.fixture(scope="module")
def model(classifier):
    return textnets.load(classifier["model"])


def predicted(model, path, out):
    textnets.predict(model, path, out=out)
    with out.open(newline="") as file:
        return list(csv.DictReader(file))


def test_an_output_that_is_an_input_is_refused(model, corpus, tmp_path):
    path = shutil.copy(FAULTS / "same.csv", tmp_path)
    (tmp_path / "link.csv").symlink_to(path)
    for inputs, out in ((path, path), (path, tmp_path / "link.csv"), (tmp_path, path)):
        with pytest.raises(textnets.UserError, match="is an input"):
            textnets.predict(model, inputs, out=out, overwrite=True)
    with pytest.raises(textnets.UserError, match="is an input"):
        textnets.prepare(corpus, corpus, overwrite=True)
    assert (tmp_path / "same.csv").read_bytes() == (FAULTS / "same.csv").read_bytes()


def test_a_malformed_row_keeps_what_it_holds(model, tmp_path):
    row = predicted(model, FAULTS / "same.csv", tmp_path / "a.csv")[1]
    assert [row[key] for key in ("id", "text", "unnamed_2")] == ["2", "awful", " really awful"]
    assert (row["error"], row["prediction"]) == ("line 5: too many fields", "")
    (tmp_path / "a.jsonl").write_text('{"text": "fine"}\n{"text": "cut\n')
    assert predicted(model, tmp_path / "a.jsonl", tmp_path / "b.csv")[1]["raw"] == '{"text": "cut'


def test_no_column_is_written_over_and_a_blank_gets_no_label(model, tmp_path):
    row = predicted(model, FAULTS / "twice.csv", tmp_path / "a.csv")[0]
    assert (row["input_input_score"], row["input_score"]) == ("5", "mine")
    (tmp_path / "in.csv").write_bytes(b'text,score,error\r\n"a\rb\r\nc",1,x\r\n ,2,y\r\n')
    first, blank = predicted(model, tmp_path / "in.csv", tmp_path / "b.csv")
    assert (first["text"], first["error"]) == ("a\rb\r\nc", "x")
    assert blank == {
        **{"text": " ", "input_score": "2", "error": "y", "prediction": "", "score": ""},
        "textnets_error": "line 4: blank text",
    }


def test_parquet_columns_come_out_unchanged(model, tmp_path):
    table = pq.read_table(FAULTS / "ns.parquet")
    columns = {
        "far": pq.read_table(FAULTS / "fardate.parquet")["when"],
        "small": pa.array([None, *range(29)], pa.int8()),
        "half": pa.array([0.1] * 30, pa.float32()),
        "times": pa.array([[1, None]] * 30, pa.list_(pa.timestamp("ns", "UTC"))),
        "pairs": pa.array([[("a", 1)]] * 30, pa.map_(pa.string(), pa.int16())),
        "kind": pa.array(["a"] * 30).dictionary_encode(),
    }
    for name, column in columns.items():
        table = table.append_column(name, column)
    pq.write_table(table, path := tmp_path / "in.parquet")
    textnets.predict(model, path, out=tmp_path / "out.parquet")
    assert pq.read_table(tmp_path / "out.parquet", columns=table.column_names) == pq.read_table(
        path
    )
    textnets.predict(model, path, out=tmp_path / "out.jsonl")
    row = json.loads((tmp_path / "out.jsonl").read_text().splitlines()[0])
    assert (row["when"], row["far"]) == ("2023-11-14 22:13:20.123456789", "10183-09-21")
