"""Files as app stores, game shops, booking sites and scrapers give them."""

import csv
import json
import logging
import re
import shlex
from pathlib import Path

import pytest

from textnets.commands.data import inspect
from textnets.corpus.inputs import plan_reading
from textnets.errors import UserError
from textnets.io.readers.options import ColumnNames, ReadOptions
from textnets.io.readers.planning import read_alike
from textnets.io.readers.ratings import written_rating
from textnets.io.readers.tally import Tally
from textnets.io.tables import texts_of

EXPORTS = Path(__file__).parent / "faults"
THE_FIVE = [4, 2, 5, 4, 4]
STARS = [5, 4, 5, 1, 3, 5, 2, 4, 5, 4] * 4
TEXTS = [f"The kettle came on day {n}, and it works" for n in range(40)]
OTHERS = [f"Nobody answered letter {n} about the lid" for n in range(40)]
SPARSE = [text if n % 4 == 0 else "" for n, text in enumerate(TEXTS)]


@pytest.fixture(autouse=True)
def _notes(caplog):
    caplog.set_level(logging.INFO, "textnets")


@pytest.fixture
def table(tmp_path):
    def write(columns, name="a.csv"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
        return tmp_path / name

    return write


@pytest.fixture
def rated(table):
    def write(ratings, name="a.csv"):
        texts = [f"This is review {n} of the kettle" for n in range(len(ratings))]
        return table({"text": texts, "rating": ratings}, name)

    return write


def rows_of(*paths, **options):
    readings, tally = plan_reading(paths, ReadOptions(**options)), Tally()
    rows = [row for reading in readings for row in tally.examples(reading)]
    tally.check(readings, 0.1)
    return rows


def ratings_of(*paths, **options):
    return [row.rating for row in rows_of(*paths, **options)]


def advised_scales(*paths):
    with pytest.raises(UserError, match="--rating-scale") as refusal:
        rows_of(*paths)
    advice = re.findall(r"--rating-scale (\S+\d'?)", str(refusal.value))
    return [shlex.split(scale)[0] for scale in advice]


@pytest.mark.parametrize(
    ("name", "rows", "text", "rating"),
    [
        ("keyed_by_id.json", 60, "review", None),
        ("console_replies.csv", 53, "Review Text", "Star Rating"),
        ("liked_disliked.csv", 80, ["review_text_liked", "review_text_disliked"], "rating"),
        ("title_and_body.csv", 60, ["title", "text"], "rating"),
        ("app_store_feed.json", 50, "content.label", "im:rating.label"),
        ("labels_is_an_object.json", 40, "text", "rating"),
        ("rating_name.csv", 40, "My Review", "My Rating"),
        *((f"rating_{x}.csv", 60, "review", "rating") for x in ("de", "ja", "outof", "glyph")),
    ],
)
def test_an_export_is_read_unaided(name, rows, text, rating):
    found = inspect(EXPORTS / name)
    (file,) = found["files"]
    assert (found["rows"], file["text_column"], file["rating_column"]) == (rows, text, rating)
    assert not found["labels"] and not found["without_rating"]
    if rating and name not in ("console_replies.csv", "liked_disliked.csv"):
        assert [row["rating"] for row in found["sample"]] == THE_FIVE


def test_a_named_column_of_ratings_or_thumbs_is_read():
    assert ratings_of(EXPORTS / "rating_de.csv", rating_column="rating")[:5] == THE_FIVE
    thumbs = ratings_of(EXPORTS / "thumbs.csv", rating_column="voted_up")
    assert (thumbs[:5], thumbs.count(1), thumbs.count(0)) == ([1, 0, 1, 1, 1], 50, 10)
    with pytest.raises(UserError, match="'english', which are not ratings"):
        inspect(EXPORTS / "thumbs.csv", rating_column="language")


@pytest.mark.parametrize(
    "written",
    [
        *("4,0 sur 5 étoiles", "4,0 de 5 estrellas", "5 yıldız üzerinden 4,0", "별 5개 중 4.0"),
        *("4.0 颗星,最多 5 颗星", "Rated 4 out of 5 stars", "4.0 of 5 bubbles", "★★★★☆", "4 / 5"),
    ],
)
def test_a_stated_scale_in_any_language(written):
    assert written_rating(written) == (4, 5)


def test_what_is_no_rating():
    cells = ["PG-13", "4-May", "18+", "1-5", "2020-03-04", "good", "#DIV/0!"]
    assert not any(map(written_rating, cells))


def test_a_line_that_lists_records_is_not_read_as_its_last(tmp_path):
    records = json.dumps([{"text": text} for text in TEXTS])
    (path := tmp_path / "a.json").write_text(f"// exported\n{records}\n")
    with pytest.raises(UserError, match="line 1: the JSON is invalid"):
        inspect(path)
    path.write_text(records)
    assert inspect(path)["rows"] == 40


BOOKS = [f"The Winter Garden {n}" for n in range(40)]
REPLIES = [f"Dear guest {n}, thank you for staying with us, and come again" for n in range(40)]


@pytest.mark.parametrize(
    ("columns", "text", "rating"),
    [
        ({"Title": BOOKS, "My Rating": STARS, "My Review": SPARSE}, "My Review", "My Rating"),
        ({"rating": STARS[::-1], "user_rating": STARS, "body": TEXTS}, "body", "user_rating"),
        ({"score": STARS, "content": SPARSE, "replyContent": REPLIES}, "content", "score"),
        ({"Sterne": STARS, "Kommentar": SPARSE, "Antwort": REPLIES}, "Kommentar", "Sterne"),
        ({"pros": TEXTS, "cons": OTHERS, "likes": STARS}, ["pros", "cons"], None),
        (
            {"Negative_Review": OTHERS, "Positive_Review": TEXTS, "Reviewer_Score": STARS},
            ["Negative_Review", "Positive_Review"],
            "Reviewer_Score",
        ),
        (
            {
                "reviewTitle": OTHERS,
                "reviewDescription": SPARSE,
                "ratingScore": STARS,
                "asin": STARS,
            },
            ["reviewTitle", "reviewDescription"],
            "ratingScore",
        ),
        ({"summary": OTHERS, "reviewText": SPARSE, "overall": STARS}, "reviewText", "overall"),
        ({"a": TEXTS, "b": [f"{n},0 van 5 sterren" for n in STARS]}, "a", "b"),
    ],
)
def test_columns_of_other_exports(columns, text, rating, table):
    (file,) = inspect(table(columns), header=True)["files"]
    assert (file["text_column"], file["rating_column"]) == (text, rating)


def test_two_columns_of_sentences_are_refused_until_they_are_named(table):
    path = table({"plusy": OTHERS, "minusy": SPARSE, "rating": STARS})
    with pytest.raises(UserError, match="text in both plusy and minusy"):
        inspect(path)
    assert rows_of(path, text_column=["plusy", "minusy"])[0].text == f"{OTHERS[0]}\n{TEXTS[0]}"


def test_a_title_is_joined_in_all_files_or_named_as_left_out(table, caplog):
    full = table({"title": OTHERS, "text": TEXTS})
    assert rows_of(full)[0].text == TEXTS[0]
    assert "add --text-column title --text-column text" in caplog.text
    assert rows_of(full, EXPORTS / "title_and_body.csv")[0].text == f"{OTHERS[0]}\n{TEXTS[0]}"


@pytest.mark.parametrize("body", ["text", "body"])
def test_a_model_of_joined_columns_joins_them_in_new_data(body, table):
    columns, known = {"title": OTHERS, body: TEXTS}, (ColumnNames(("title", "text")),)
    joined = [f"{title}\n{text}" for title, text in zip(OTHERS, TEXTS, strict=True)]
    assert [row.text for row in rows_of(table(columns), known_columns=known)] == joined
    assert texts_of(columns, known=known) == joined


@pytest.mark.parametrize("separator", ["\n", None])
def test_reviews_listed_under_each_product(separator, tmp_path):
    reviews = [{"text": text, "rating": stars} for text, stars in zip(TEXTS, STARS, strict=True)]
    products = [{"sku": at, "rating": 4.4, "reviews": reviews[at : at + 20]} for at in (0, 20)]
    content = separator.join(map(json.dumps, products)) if separator else json.dumps(products)
    (path := tmp_path / "a.json").write_text(content)
    rows = rows_of(path, group_column="parent.sku")
    assert [(row.text, row.rating) for row in rows] == list(zip(TEXTS, STARS, strict=True))
    assert {row.group for row in rows} == {"0", "20"}


def test_one_stated_scale_keeps_its_numbers(rated):
    assert ratings_of(rated([f"{2 * n}/10" for n in STARS])) == [2 * n for n in STARS]


def test_stated_scales_go_on_one_footing(rated, caplog):
    forms = [[f"{n}/5" for n in STARS], [f"{2 * n}/10" for n in STARS]]
    forms += [[f"{20 * n}%" for n in STARS], ["⭐" * n for n in STARS]]
    files = [rated(form, f"{at}.csv") for at, form in enumerate(forms)]
    assert ratings_of(*files) == STARS * 4
    assert "out of 5 and 10 and 100" in caplog.text
    assert ratings_of(rated(forms[1] * 20 + forms[0])) == STARS * 21
    apart = [reading for file in files for reading in plan_reading([file], ReadOptions())]
    assert [row.rating for r in read_alike(apart) for row in Tally().examples(r)] == STARS * 4


@pytest.mark.parametrize(
    "second", [[2 * n for n in STARS], [20 * n for n in STARS], [n - 1 for n in STARS]]
)
@pytest.mark.parametrize("first", [STARS, [f"{n}/5" for n in STARS]])
def test_unstated_scales_that_differ_are_refused_with_a_remedy(first, second, rated):
    files = rated(first, "shop.csv"), rated(second, "survey[1].csv")
    assert ratings_of(*files, rating_scale=advised_scales(*files)) == STARS * 2
    assert len(rows_of(*files, uses_ratings=False)) == 80


def test_bare_numbers_beside_another_stated_scale(rated):
    path = rated([f"{n}/5" for n in STARS] + [2 * n for n in STARS])
    assert ratings_of(path, rating_scale=advised_scales(path)) == STARS * 2


def test_files_sorted_by_rating_are_on_one_scale(rated):
    low, high = [1, 2, 3, 4] * 10, [7, 8, 9, 10] * 10
    assert ratings_of(rated(low, "low.csv"), rated(high, "high.csv")) == low + high


def test_a_scale_for_a_file_that_is_not_there(rated):
    with pytest.raises(UserError, match=r"names b\.csv"):
        rows_of(rated(STARS), rating_scale="b.csv=1-5")


def test_zero_as_not_rated():
    path = EXPORTS / "zero_is_unrated.csv"
    assert advised_scales(path) == ["1-5", "0-5"]
    found = inspect(path, rating_scale="1-5")
    assert (found["rows"], found["without_rating"]) == (600, 77)
    assert inspect(path, rating_scale="0-5")["without_rating"] == 0


@pytest.mark.parametrize(("code", "factor"), [(-1, 1), (9, 1), (99, 1), (99, 2), (0, 2), (999, 20)])
def test_other_codes_for_not_rated(code, factor, rated):
    real = [factor * n for n in STARS * 3]
    path = rated(real + [code] * 20)
    unrated, whole = advised_scales(path)
    assert ratings_of(path, rating_scale=unrated) == real + [None] * 20
    assert ratings_of(path, rating_scale=whole) == real + [code] * 20


@pytest.mark.parametrize(
    "counts",
    [
        dict(enumerate([60, 12, 14, 18, 20, 50, 45, 80, 130, 110, 260])),
        {0: 90, 1: 10},
        {-1: 40, 1: 60},
        {-1: 30, 0: 30, 1: 40},
        dict.fromkeys(range(5), 20),
        dict.fromkeys(range(-3, 4), 20),
        dict.fromkeys(range(101), 3),
        {1: 5, 2: 5, 3: 5, 4: 5, 5: 5, 8: 5, 9: 5},
    ],
)
def test_true_scales_just_work(counts, rated):
    ratings = [rating for rating, count in counts.items() for _ in range(count)]
    assert ratings_of(rated(ratings)) == ratings


@pytest.mark.parametrize(
    ("field", "cell", "option", "path"),
    [
        ("label", {"name": "a", "by": "b"}, "label_column", "label.name"),
        ("text", ["It leaks"], "text_column", "text.0"),
    ],
)
def test_the_remedy_for_a_field_that_is_no_single_value(field, cell, option, path, tmp_path):
    record = json.dumps({"text": "It leaks", "label": "a"} | {field: cell})
    (file := tmp_path / "a.jsonl").write_text(f"{record}\n" * 10)
    with pytest.raises(UserError, match=f"--{field}-column .* dotted path") as refusal:
        inspect(file, **{option: field})
    assert "--max-malformed" not in str(refusal.value)
    assert rows_of(file, **{option: path})[0][:2] == ("It leaks", "a")


def test_no_remedy_names_a_label_column_that_cannot_exist(table):
    with pytest.raises(UserError, match="Leave out --multi-label"):
        inspect(path := table({"text": TEXTS}), multi_label=True)
    assert inspect(path)["rows"] == 40


def test_rows_that_end_in_returns_with_many_line_feeds_in_their_cells(tmp_path):
    texts = [f"{text}\n\nMore" for text in TEXTS]
    (path := tmp_path / "a.csv").write_text("text,rating\r" + "".join(f'"{x}",4\r' for x in texts))
    assert [row.text for row in rows_of(path)] == texts
