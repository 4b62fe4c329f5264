import datetime
import random

import pyarrow.parquet as pq
import pytest

import textnets
from tests.support import edited_copies, made_up_text, result_of, write_jsonl
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS

_choose = random.Random(0)
ROWS = [
    {
        "text": made_up_text(_choose, 12),
        "label": "ab"[at % 2],
        "author": f"Writer number {at // 5}",
        "day": f"{1 + at // 25} March 2024",
        "shop": f"shop {at % 3}",
        "email": f"{at}@example.org",
    }
    for at in range(500)
]


def rows_by_split(folder):
    return [list(Corpus.open(folder).records(split)) for split in SPLITS]


def test_a_family_of_copies_lies_in_one_split_and_the_shares_hold(tmp_path):
    rows = edited_copies(400)
    result = textnets.prepare(rows, tmp_path / "a", keep_column="family")
    families = [{row.kept["family"] for row in own} for own in rows_by_split(tmp_path / "a")]
    assert sum(map(len, families)) == 400 and result["rows"] == 2400
    assert [len(own) / 400 for own in families] == pytest.approx([0.54, 0.06, 0.4], abs=0.06)
    assert 900 < result["near_copies"] < 1300
    again = textnets.prepare(rows[::-1], tmp_path / "b", keep_column="family")
    assert again["fingerprint"] == result["fingerprint"]


def test_a_group_lies_in_one_split_and_only_kept_columns_are_stored(tmp_path):
    rows = [*ROWS, *(row | {"text": "Great!"} for row in ROWS[::5])]
    textnets.prepare(rows, tmp_path, group_column="author", keep_column=["shop", "label"])
    groups = [{row.group for row in own} for own in rows_by_split(tmp_path)]
    assert sum(map(len, groups)) == 100 and all(groups)
    table = pq.read_table(tmp_path / "train")
    assert table.column_names[4:] == ["group", "input_label", "shop"]
    assert "Writer" not in str(table.to_pydict()) and "example" not in str(table.to_pydict())


@pytest.mark.parametrize("last_day", ["2024-03-16", "16/03/2024", "March 16, 2024"])
def test_later_rows_are_the_test_split(last_day, tmp_path):
    rows = [row | {"day": f"{row['day']} 15:30"} for row in ROWS]
    options = ["--date-column=day", f"--test-after={last_day}", "--out", tmp_path / "out"]
    result_of("prepare", write_jsonl(tmp_path / "a.jsonl", rows), *options)
    train, validation, test = rows_by_split(tmp_path / "out")
    assert {row.date.day for row in test} == {17, 18, 19, 20} and len(test) == 100
    assert max(row.date for row in train + validation) == datetime.datetime(2024, 3, 16, 15, 30)


def test_a_group_that_a_date_divides_is_not_trained_on(tmp_path):
    rows = [*ROWS[:-1], ROWS[-1] | {"author": ROWS[0]["author"]}]
    options = {"group_column": "author", "date_column": "day", "test_after": "2024-03-16"}
    result = textnets.prepare(rows, tmp_path, **options)
    train, validation, test = ({row.group for row in own} for own in rows_by_split(tmp_path))
    assert result["skipped"] == {"its group is in a held-out part": 5}
    assert result["splits"]["test"] == 100 and not (train | validation) & test


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test_after": "2024-03-16", "date_column": None}, "Add --date-column"),
        ({"test_after": "03/04/2024"}, "03/04/2024"),
        ({"test_after": "2025-01-01"}, "an earlier date"),
        ({"test_after": "2020-01-01"}, "a later date"),
        ({"test_after": "2024-03-16", "test_fraction": 0.2}, "Drop --test-fraction"),
        ({"test_after": "2024-03-16", "group_column": "shop"}, "none is left"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(options, message, tmp_path):
    with pytest.raises(textnets.UserError, match=message):
        textnets.prepare(ROWS, tmp_path, **{"date_column": "day"} | options)


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_unlabelled_copy_neither_takes_nor_hides_labels(multi_label, tmp_path):
    rows = [*({"text": "Same.", "label": label} for label in (None, "a", "b")), *ROWS[:20]]
    rows.append({"text": "Alone.", "label": None})
    result = textnets.prepare(rows, tmp_path, multi_label=multi_label, label_column="label")
    found = [row for own in rows_by_split(tmp_path) for row in own]
    same = sorted(row.labels or [] for row in found if row.text == "Same.")
    assert same == ([["a", "b"]] if multi_label else [[], ["a"], ["b"]])
    assert result["without_label"] == (1 if multi_label else 2)


def test_a_published_split_is_rated_on_the_same_footing(tmp_path):
    rows = [row | {"rating": f"{1 + at % 5}/5"} for at, row in enumerate(ROWS[:100])]
    test = [row | {"rating": f"{2 + at % 5 * 2}/10"} for at, row in enumerate(ROWS[100:150])]
    textnets.prepare(rows, tmp_path, test=test)
    assert {row.rating for row in rows_by_split(tmp_path)[2]} == {1, 2, 3, 4, 5}
