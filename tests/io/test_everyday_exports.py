"""Files as everyday tools write them. Those in `faults/` are made up."""

import csv
import io
import json
import logging
import tracemalloc
from pathlib import Path

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import textnets
from tests.io.test_readers import read, table
from tests.support import run, write_jsonl
from textnets.commands.data import inspect

FAULTS = Path(__file__).parent / "faults"
DEPARTMENTS = {"books": 10, "kitchen": 10, "music": 10}
TOPICS = ["billing", "delivery", "login"]
ROWS = [(f"Parcel {n} came late, and was wet", TOPICS[n % 3]) for n in range(12)]
EXAMPLES = [(*row, None) for row in ROWS]


@pytest.fixture(autouse=True)
def _notes(caplog):
    caplog.set_level(logging.INFO, "textnets")


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("enc_cp1250.csv", "Świetny czajnik"),
        ("enc_shift_jis.csv", "このケトル"),
        ("x000d.xlsx", "The kettle arrived on day 0, and it works well for me\nMore"),
        ("win", "The novel"),
        *((f"{name}.xlsx", "The kettle") for name in ("formatted_cover", "sidenote")),
        *((f"{name}.json", "The kettle") for name in ("wrapped_meta", "pandas_default")),
        *((f"{name}.csv", "The kettle") for name in ("survey_header", "title_comma", "catbom")),
        *((f"{name}.csv", "The kettle") for name in ("desc_comments", "rating_dash")),
        *((f"{name}.parquet", "The kettle") for name in ("fardate", "ns")),
    ],
)
def test_thirty_rows_in_three_classes(name, start):
    found = inspect(FAULTS / name)
    assert (found["labels"], found["skipped"]) == (DEPARTMENTS, {})
    assert found["sample"][0]["text"].startswith(start)


@pytest.mark.parametrize(
    ("name", "options", "rows", "labels", "note"),
    [
        ("longest_second.xlsx", {}, 1000, [*DEPARTMENTS], "leaving out 'Sample'"),
        ("longest_second.xlsx", {"sheet": "sample"}, 250, [*DEPARTMENTS], "the sheet 'Sample'"),
        ("sorted_unlabelled_first.csv", {}, 630, [*DEPARTMENTS], "600 of 630 rows have no label"),
        ("rating_dash.csv", {}, 30, [*DEPARTMENTS], "3 rows have no number as their rating"),
        ("pets", {"label_from_filename": True}, 30, ["cats", "dogs"], "file's name"),
        ("mixed_num.jsonl", {}, 30, ["0", "1"], "'1.0' as '1'"),
        ("doccano.jsonl", {}, 30, TOPICS, "label in 'label'"),
        ("labelstudio.json", {}, 12, TOPICS, "text in 'data.text'"),
        ("labelstudio.json", {"label_column": "annotations.0.result.0.value"}, 12, TOPICS, ""),
        ("prodigy_binary.jsonl", {}, 10, TOPICS, "20 (rejected"),
        ("prodigy_choice.jsonl", {}, 27, TOPICS, "3 (ignored"),
        ("hf", {}, 150, TOPICS, "39 of 150 rows have no label"),
    ],
)
def test_what_is_chosen_and_left_out_is_said(name, options, rows, labels, note, caplog, tmp_path):
    for found in (
        inspect(FAULTS / name, **options),
        textnets.prepare(FAULTS / name, tmp_path, **options),
    ):
        assert (found["rows"], list(found["labels"])) == (rows, labels)
    assert caplog.text.count(note) >= 2


def test_text_columns_are_joined():
    with (FAULTS / "pair.csv").open() as file:
        expected = [f"{row['sentence1']}\n{row['sentence2']}" for row in csv.DictReader(file)]
    found = read(FAULTS / "pair.csv", text_column=["sentence1", "1"])[0]
    assert [row[0] for row in found] == expected


@pytest.mark.parametrize("other", ["cafe\u0301", "Café", "café\u200b", "ｃａｆé"])
def test_labels_that_look_alike_are_one(other, caplog, tmp_path):
    rows = ({"text": "x", "label": x} for x in (other, "café", "café"))
    assert inspect(path := write_jsonl(tmp_path / "a.jsonl", rows))["labels"] == {"café": 3}
    assert f"{other!r} as 'café'" in caplog.text
    assert inspect(path, exact_labels=True)["labels"] == {"café": 2, other: 1}


@pytest.mark.parametrize(
    "arguments", [[], ["--label-column", "\x1b[2J"], ["--encoding", "\x1b[2J"]]
)
def test_no_escape_sequence_reaches_the_terminal(arguments):
    outcome = run("inspect", FAULTS / "esc2.csv", *arguments)
    assert "[2J" in outcome.out + outcome.err and "\x1b" not in outcome.out + outcome.err


def test_a_repetitive_parquet_file_is_read_a_little_at_a_time(tmp_path):
    tracemalloc.start()
    try:
        assert inspect(FAULTS / "rep.parquet")["rows"] == 256
        assert tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() < 300e6
    finally:
        tracemalloc.stop()
    with pytest.raises(textnets.UserError, match="thousand times its size"):
        textnets.prepare(FAULTS / "rep.parquet", tmp_path)


RECORDS = [{"text": text, "label": label} for text, label in ROWS]
JSON_FORMS = {
    "wrapped twice": {"message": "ok", "result": {"count": 12, "items": RECORDS}},
    "columns": {"text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]},
    "by index": dict(enumerate(RECORDS)),
    "split": {"columns": ["text", "label"], "index": [*range(12)], "data": ROWS},
    "values": ROWS,
    "nested": [{"id": 1, "review": {"text": t}, "meta": {"label": x}} for t, x in ROWS],
    "spaCy": [{"text": t, "cats": {k: float(k == x) for k in TOPICS}} for t, x in ROWS],
    "spaCy's pairs": [[t, {"cats": {k: k == x for k in TOPICS}}] for t, x in ROWS],
}


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("name", JSON_FORMS)
def test_json_in_any_arrangement(name, indent, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(JSON_FORMS[name], indent=indent))
    assert read(tmp_path / "a.json") == (EXAMPLES, {})


def test_a_label_that_only_late_records_have_is_found(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "not yet"}] * 700 + RECORDS)
    assert read(path) == ([("not yet", None, None)] * 700 + EXAMPLES, {})


def test_a_mostly_empty_name_loses_to_a_full_one(tmp_path):
    rows = [(text, "check" * (n == 0), label) for n, (text, label) in enumerate(ROWS)]
    (tmp_path / "a.csv").write_text(table(rows, ("text", "label", "category")))
    assert read(tmp_path / "a.csv") == (EXAMPLES, {})


def test_mostly_blank_texts_stop_the_command_until_the_column_is_named(tmp_path):
    rows = [("2024-03-01 10:00:00", text * (n < 2), x) for n, (text, x) in enumerate(ROWS)]
    (path := tmp_path / "a.csv").write_text(table(rows, ("sent", "comment", "label")))
    with pytest.raises(textnets.UserError, match=r"10 of 12 rows.*comment.*--text-column"):
        inspect(path)
    assert inspect(path, text_column="comment")["rows"] == 2


def test_a_first_row_with_a_rare_label_needs_an_option(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        table([("I would like a job, please", "jobs"), *ROWS], None)
    )
    with pytest.raises(textnets.UserError, match="--header or --no-header"):
        read(path)
    assert len(read(path, header=False)[0]) == 13


def test_a_hidden_sheet_is_passed_over(tmp_path):
    book = openpyxl.Workbook()
    book.active.sheet_state, visible = "hidden", book.create_sheet("Data")
    for sheet, rows in ((book.worksheets[0], ROWS * 3), (visible, ROWS)):
        for row in [("text", "label"), *rows]:
            sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx") == (EXAMPLES, {})


TITLES = [
    ["Customer reviews"],
    ["Customer reviews", " March 2024"],
    ["Title", "Tickets"],
    ["Exported", "2024-03-01"],
    ["Rows", "12"],
    ["Category", "All"],
    ["Description", "Export"],
    ["Filter", "open", "urgent", "mine"],
    [],
    ["", ""],
]
HEADERS = [("text", "label"), ("Message", "Team"), ("What went wrong?", "Which team is it for?")]


@given(
    st.lists(st.sampled_from(TITLES), max_size=4),
    st.sampled_from(HEADERS),
    st.lists(st.text(st.sampled_from("ab é字,;|\"'\n"), max_size=8), min_size=12, max_size=12),
    st.dictionaries(st.integers(1, 12), st.sampled_from(["empty", "cells", "header"]), max_size=3),
    st.sampled_from([",", ";", "\t", "|", "xlsx"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_a_table_in_any_dialect_with_titles_and_gaps_is_read_back(
    tmp_path_factory, titles, header, middles, gaps, delimiter, quoting, ending, encoding
):
    rows = [
        (f"{text} {middle} and torn", x) for (text, x), middle in zip(ROWS, middles, strict=True)
    ]
    lines = [*titles, header]
    for number, row in enumerate(rows, 1):
        extra = {"empty": [[]], "cells": [["", ""]], "header": [header]}.get(gaps.get(number), [])
        lines += [row, *extra]
    path = tmp_path_factory.getbasetemp() / ("any.xlsx" if delimiter == "xlsx" else "any.csv")
    if delimiter == "xlsx":
        book = openpyxl.Workbook()
        for line in lines:
            book.active.append(line)
        book.save(path)
    else:
        written = []
        for line in lines:
            csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerow(line)
            written.append(text.getvalue().removesuffix("\r\n") + ending)
        path.write_bytes("".join(written).encode(encoding))
    options = {"encoding": encoding}  # a few accented letters are too little to detect it by
    assert read(path, **options) == ([(*row, None) for row in rows], {})


def test_a_survey_with_three_header_rows_and_a_total(tmp_path):
    above = [("Q1", "Q2"), ("What went wrong?", "Which team?"), ('{"ImportId":"QID1"}',) * 2]
    (path := tmp_path / "a.csv").write_text(table([*above, *ROWS, ("Total", "12")], None))
    for options in ({}, {"text_column": "Q1", "label_column": "Q2"}):
        assert read(path, **options) == (EXAMPLES, {"a row of totals": 1})


@pytest.mark.parametrize("first", [("Thanks", "Other"), ("Review", "login")])
def test_a_short_first_row_does_not_displace_the_header(first, tmp_path):
    (path := tmp_path / "a.csv").write_text(table([first, *ROWS], ("Comment", "Team")))
    assert read(path) == ([(*first, None), *EXAMPLES], {})
