import gzip
import json

import pytest

import textnets
from tests.support import write_jsonl
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS
from textnets.corpus.synthetic import synthetic_reviews

ROWS = [
    *synthetic_reviews(900),
    *({"text": "Good.", "label": "AB"[n % 2], "rating": 5} for n in range(100)),
]


def texts(folder, split):
    return [record.text for record in Corpus.open(folder).records(split)]


def test_one_file_or_a_thousand_give_the_same_shuffled_corpus(tmp_path):
    one = textnets.prepare(write_jsonl(tmp_path / "all.jsonl", ROWS), tmp_path / "one")
    for at, row in enumerate(ROWS):
        write_jsonl(tmp_path / "parts" / f"{-at}.jsonl", [row])
    many = textnets.prepare(tmp_path / "parts", tmp_path / "many")
    assert one | {"corpus": None} == many | {"corpus": None}
    assert (one["rows"], one["repeats"]) == (1000, 99)

    splits = [texts(tmp_path / "one", split) for split in SPLITS]
    assert splits == [texts(tmp_path / "many", split) for split in SPLITS]
    assert sorted(text for split in splits for text in split) == sorted(row["text"] for row in ROWS)
    assert [len(set(split)) / 901 for split in splits] == pytest.approx([0.54, 0.06, 0.4], abs=0.05)
    (holder,) = [split for split in splits if "Good." in split]
    places = [at for at, text in enumerate(holder) if text == "Good."]
    assert places[-1] - places[0] > 0.8 * len(holder)


def test_every_row_is_accounted_for_and_nothing_is_lost(tmp_path):
    source, out = write_jsonl(tmp_path / "a.jsonl", [*ROWS, {"text": ""}]), tmp_path / "out"
    source.write_text(source.read_text() + "{broken\n")
    mine = write_jsonl(out / "train" / "mine.parquet", [])
    first = textnets.prepare(source, out, drop_repeats=True, test_fraction=0)
    assert (first["rows"], first["splits"]["test"]) == (901, 0)
    assert first["skipped"] == {"blank text": 1, "invalid JSON": 1, "repeated text": 99}
    skipped = list(map(json.loads, (out / "skipped.jsonl").read_text().splitlines()))
    assert {"file": str(source), "line": 1002, "reason": "invalid JSON"} in skipped
    assert sorted(row["line"] for row in skipped) == list(range(902, 1003))

    with pytest.raises(textnets.UserError, match="--overwrite"):
        textnets.prepare(source, out)
    cut = tmp_path / "cut.jsonl.gz"
    cut.write_bytes(gzip.compress(source.read_bytes() * 60, 1)[:-99])
    with pytest.raises(textnets.UserError, match="cut off"):
        textnets.prepare(cut, out, overwrite=True)
    assert len(texts(out, "train")) == first["splits"]["train"]

    assert (
        textnets.prepare(source, out, seed=1, overwrite=True)["fingerprint"] != first["fingerprint"]
    )
    assert mine.exists() and len(list(out.glob("*/part-*"))) == 3


def test_a_published_split_is_kept(tmp_path):
    parts = {"train": ROWS[:50], "validation": ROWS[50:60], "test": ROWS[60:90]}
    files = {
        name: write_jsonl(tmp_path / "raw" / f"{name}.jsonl", rows) for name, rows in parts.items()
    }
    textnets.prepare(
        tmp_path / "raw", tmp_path / "out", validation=files["validation"], test=files["test"]
    )
    for split, rows in parts.items():
        assert sorted(texts(tmp_path / "out", split)) == sorted(row["text"] for row in rows)
