from datetime import datetime

import pyarrow as pa
import pytest

from textnets.commands.data import inspect
from textnets.corpus.inputs import listed_inputs, plan_reading
from textnets.errors import UserError
from textnets.io.dates import parse_date, read_date
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.tally import Tally

DAY, EVENING = datetime(2020, 3, 14), datetime(2020, 3, 14, 18, 30)


@pytest.mark.parametrize(
    "written",
    [
        *("2020-03-14", "2020/3/14", "14.03.2020", "3/14/20", "03 14, 2020", "14-Mar-20"),
        *(20200314, 1584144000, 1584144000.0, "1584144000000", 43904, "March 14th, 2020"),
        "Reviewed in the United States on March 14, 2020",
        "Reviewed in Canada 🇨🇦 on 14 March 2020",
        "Rezension aus Deutschland vom 14. März 2020",
        "Commenté en France le 14 mars 2020",
        "Revisado en España el 14 de marzo de 2020",
        "Recensito in Italia il 14 marzo 2020",
        "2020年3月14日に日本でレビュー済み",
        "2020년 3월 14일",
        "14 марта 2020 г.",
    ],
)
def test_a_day_is_read_as_written(written):
    assert read_date(written) == DAY


@pytest.mark.parametrize(
    "written",
    [
        *("2020-03-14T11:30:00-07:00", "2020-03-14 18:30:00Z", "3/14/2020 6:30 PM"),
        *("Sat Mar 14 18:30:00 +0000 2020", "14/03/2020 19:30 CET", "14. März 2020 18:30"),
        *("March 14, 2020 1:30 PM EST", "2020/03/14 7:30:00 PM GMT+1"),
    ],
)
def test_a_time_with_a_zone_becomes_utc(written):
    assert read_date(written) == EVENING


@pytest.mark.parametrize(
    "written", ["3 weeks ago", "yesterday", "March 14", "18:30", "", None, 0, 4.5, "31/31/2020"]
)
def test_no_date_is_made_up(written):
    assert read_date(written) is None


def test_a_month_starts_on_its_first_day_and_year_one_is_no_date():
    assert read_date("2020年3月") == read_date("mars 2020") == datetime(2020, 3, 1)
    assert read_date("0001-01-01T00:00:00Z") is None


def test_an_option_refuses_what_is_in_doubt():
    assert parse_date("14 March 2020", "--test-after") == DAY
    assert parse_date("March 2020", "--test-after") == datetime(2020, 3, 1)
    for text in ("03/04/2020", "last week"):
        with pytest.raises(UserError, match=r"--test-after .* year first"):
            parse_date(text, "--test-after")


def rows_of(columns, **options):
    table = {"text": [f"text number {n}" for n in range(len(next(iter(columns.values()))))]}
    (reading,) = plan_reading(listed_inputs(table | columns), ReadOptions(**options))
    return list(Tally().examples(reading))


def first_date(cells, **options):
    return rows_of({"when": cells}, date_column="when", **options)[0].date


def test_one_late_value_settles_the_order_of_a_column():
    assert first_date(["03/04/2020"] * 900 + ["13/04/2020"]) == datetime(2020, 4, 3)
    assert first_date(["03/04/2020"] * 900 + ["04/13/2020"]) == datetime(2020, 3, 4)


@pytest.mark.parametrize(
    ("cells", "order", "date"),
    [
        (["03/04/2020", "05/06/2020"], "dmy", datetime(2020, 4, 3)),
        (["03/04/2020", "13/04/2020", "04/13/2020"], "mdy", datetime(2020, 3, 4)),
        (["21/03/04", "21/03/15", "21/04/28"], "ymd", datetime(2021, 3, 4)),
        (["2020-03-14"] * 600 + ["03/04/2020"], "dmy", DAY),
    ],
)
def test_an_unsettled_order_is_refused_until_it_is_given(cells, order, date):
    with pytest.raises(UserError, match=f"--date-order {order}"):
        first_date(cells)
    assert first_date(cells, date_order=order) == date


def test_typed_dates_are_read():
    assert first_date([DAY.date()]) == DAY
    assert first_date(pa.array([EVENING], pa.timestamp("ns", "Asia/Tokyo"))) == EVENING


def test_a_column_of_relative_dates_is_refused():
    with pytest.raises(UserError, match="'3 weeks ago', which are not dates"):
        first_date(["3 weeks ago", "a month ago", "2020-03-14"])


def test_the_whole_row_is_filled(tmp_path):
    path = tmp_path / "reviews.csv"
    path.write_text(
        "text,label,who,when,category\n"
        "It leaks,bad,7.0,2020-03-14,kettles\n"
        "It works,, Ann  Lee ,soon,\n"
        "It broke,bad,,2020-03-14,pans\n"
    )
    found = inspect(path, group_column="who", date_column="when", keep_column=["category"])
    assert (found["rows"], found["without_label"], found["without_date"]) == (3, 1, 1)
    assert [row.get("group") for row in found["sample"]] == ["7", "Ann Lee", None]
    assert [row["label"] for row in found["sample"]] == ["bad", None, "bad"]
    assert found["sample"][0]["date"] == "2020-03-14T00:00:00"
    assert found["sample"][0]["kept"] == {"category": "kettles"}
    keys = ("group_column", "date_column", "kept_columns")
    assert [found["files"][0][key] for key in keys] == ["who", "when", ["category"]]


def test_a_column_with_another_role_is_not_guessed_as_the_label():
    for option in ("group_column", "keep_column"):
        assert rows_of({"category": ["a", "b"] * 5}, **{option: "category"})[0].label is None
