import json
import zipfile

import pytest

import textnets
from tests.support import result_of, run
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS

SETS = {"the first text": ["a", "b"], "a second one": ["b"], "and a third": ["a", "b", "c"]}


def lines(header, row):
    return header + "".join(row(text, labels) + "\n" for text, labels in SETS.items())


FILES = {
    "lists.jsonl": lines("", lambda text, labels: json.dumps({"text": text, "labels": labels})),
    "bars.csv": lines("text,tags\n", lambda text, labels: f"{text},{'|'.join(labels)}"),
    "commas.csv": lines("text,label\n", lambda text, labels: f'{text},"{", ".join(labels)}"'),
    "pandas.csv": lines("text,labels\n", lambda text, labels: f'{text},"{labels}"'),
    "numpy.csv": lines("text,labels\n", lambda t, labels: f"{t},{str(labels).replace(',', '')}"),
    "fast.txt": lines("", lambda text, labels: "".join(f"__label__{x} " for x in labels) + text),
    "flags.csv": lines(
        "id,text,a,b,c\n",
        lambda t, labels: f"0,{t}," + ",".join(str(int(x in labels)) for x in "abc"),
    ),
    "rows.csv": lines("text,label\n", lambda t, labels: "\n".join(f"{t},{x}" for x in labels)),
}


def sets_in(folder):
    corpus = Corpus.open(folder)
    rows = [row for split in SPLITS for row in corpus.records(split)]
    assert len(rows) == corpus.manifest.rows == len({row.text for row in rows})
    return {row.text: row.text_labels for row in rows}


@pytest.mark.parametrize("name", FILES)
def test_every_form_gives_the_same_sets_and_a_hint_without_the_flag(name, tmp_path):
    (file := tmp_path / name).write_text(FILES[name])
    result = result_of("prepare", file, "--out", tmp_path / "sets", "--multi-label")
    assert sets_in(tmp_path / "sets") == SETS and result["labels"] == {"a": 2, "b": 3, "c": 1}
    assert "add --multi-label" in run("prepare", file, "--out", tmp_path / "plain").err
    textnets.prepare(tmp_path / "sets", tmp_path / "again", multi_label=True)
    assert sets_in(tmp_path / "again") == SETS


def test_a_comma_in_a_name_is_no_reason_for_a_hint(tmp_path):
    (file := tmp_path / "a.csv").write_text('text,label\nsome glue,"Arts, Crafts"\na doll,Toys\n')
    assert "multi-label" not in run("prepare", file, "--out", tmp_path / "c").err


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("text,tags\nx y,a b\nz z,\n", ["--label-separator= "], {"x y": ["a", "b"], "z z": []}),
        ('text,tags\nx y,"a, b|c"\nz z,"a, b"\n', [], {"x y": ["a, b", "c"], "z z": ["a, b"]}),
        (
            "text,a,b,c\nx y,1,TRUE,1\nz z,0,0.0,1\nbad,2,0,0\n",
            ["--label-column=a", "--label-column=b"],
            {"x y": ["a", "b"], "z z": []},
        ),
    ],
)
def test_separators_flags_and_texts_without_labels(content, options, expected, tmp_path):
    (file := tmp_path / "a.csv").write_text(content)
    result_of("prepare", file, "--out", tmp_path / "c", "--multi-label", *options)
    assert sets_in(tmp_path / "c") == expected


def test_a_published_split_keeps_its_rows_and_their_own_labels(tmp_path):
    with zipfile.ZipFile(tmp_path / "news.zip", "w") as archive:
        archive.writestr("n/cats.txt", "training/1 oil gas\ntraining/2 gold\ntest/3 oil tin\n")
        for name, text in {"training/1": "same", "training/2": "other", "test/3": "same"}.items():
            archive.writestr(f"n/{name}", text)
    outcome = run("prepare", tmp_path / "news.zip", "--out", tmp_path / "c", "--multi-label")
    corpus = Corpus.open(tmp_path / "c")
    assert [row.text_labels for row in corpus.records("test")] == [["oil", "tin"]]
    assert corpus.pooled().labels("train") == {"oil": 1, "gas": 1, "gold": 1}
    assert "no model can predict them: 'tin'" in outcome.err
