import bz2
import csv
import gzip
import io
import json
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from textnets.commands.data import inspect
from textnets.corpus.inputs import plan_reading
from textnets.errors import UserError
from textnets.io.readers.options import MAX_RECORD_CHARS, ReadOptions
from textnets.io.readers.ratings import parse_rating
from textnets.io.readers.tally import Tally

ROWS = [
    ("Crème brûlée, and it’s good", "01", 5.0),
    ('She said "no"; twice\nand left', "1.0", 1.0),
    ("Fine, I suppose", "NA", 4.0),
] * 4
RECORDS = [{"text": text, "label": label, "rating": rating} for text, label, rating in ROWS]


def read(*paths, **options):
    tally = Tally()
    found = [
        e[: 3 if e.text_labels is None else 4]
        for r in plan_reading(paths, ReadOptions(**options))
        for e in tally.examples(r)
    ]
    return found, dict(tally.skipped)


def table(rows=ROWS, header=("text", "label", "rating"), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(
        [header, *rows] if header else rows
    )
    return text.getvalue()


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def zipped(files):
    def save(buffer):
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)

    return saved(save)


def workbook():
    book = openpyxl.Workbook()
    for row in [["My reviews"], [], ["text", "label", "rating"], *ROWS]:
        book.active.append(row)
    return saved(book.save)


FORMS = {
    "clean.csv": table().encode(),
    "bom.csv": table().encode("utf-8-sig"),
    "utf16.csv": table().encode("utf-16"),
    "utf16-unmarked.csv": table().encode("utf-16-le"),
    "windows.csv": table().replace("\n", "\r\n").encode("cp1252"),
    "semicolons.csv": table(
        [(t, f" {x} ", f"{r}".replace(".", ",")) for t, x, r in ROWS], delimiter=";"
    ).encode(),
    "tabs.tsv": table(delimiter="\t").encode(),
    "apostrophes.csv": table(quotechar="'", quoting=csv.QUOTE_ALL).encode(),
    "backslashes.csv": table(doublequote=False, escapechar="\\").encode(),
    "title.csv": ("Exported reviews,,\n\n" + table() + ",,\n\n").encode(),
    "capitals.csv": table(header=("Review Text", "LABEL", " Rating")).encode(),
    "table.csv.gz": gzip.compress(table().encode()),
    "table.csv.bz2": bz2.compress(table().encode()),
    "table.csv.zst": pa.compress(table().encode(), "zstd", asbytes=True),
    "table.zip": zipped({"README": "About", "__MACOSX/._a.csv": "\0", "a.csv": table()}),
    "lines.jsonl": "".join(json.dumps(record) + "\n" for record in RECORDS).encode(),
    "literals.json": "".join(repr(record) + "\n" for record in RECORDS).encode(),
    "array.json": json.dumps(RECORDS, indent=2).encode(),
    "one-line.json": json.dumps(RECORDS).encode(),
    "lenient.json": json.dumps([record | {"price": float("nan")} for record in RECORDS])
    .replace("\\n", "\n")
    .replace("}]", "},]")
    .encode(),
    "table.parquet": saved(lambda buffer: pq.write_table(pa.Table.from_pylist(RECORDS), buffer)),
    "book.xlsx": workbook(),
}


@pytest.fixture
def file(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_rows(name, file):
    assert read(file(name, FORMS[name])) == (ROWS, {})


def test_no_header(file):
    path = file("a.csv", table(header=None))
    assert read(path, text_column=0, label_column="1", rating_column=2) == (ROWS, {})
    with pytest.raises(UserError, match=r"several columns.*--label-column"):
        read(path)


def test_stray_quotes_in_a_tsv_stay_in_their_rows(file):
    texts = ['"Great, he said', "plain one", 'ends so"', '"A" and "B"', "last of all"]
    path = file("a.tsv", "".join(f"{text}\t{n % 2}\n" for n, text in enumerate(texts)))
    assert [row[0] for row in read(path)[0]] == texts


def test_an_unclosed_quote_costs_no_other_row(file):
    path = file("a.csv", 'label,text\na,"open\nb,plain\na,"with, comma"\n')
    assert [row[0] for row in read(path)[0]] == ['"open', "plain", "with, comma"]


def test_a_quote_may_follow_a_space(file):
    path = file("a.csv", 'label, text\na, "Good, very good"\nb, "Bad, and slow"\n')
    assert read(path)[0] == [("Good, very good", "a", None), ("Bad, and slow", "b", None)]


def test_a_late_windows_byte_is_still_read(file):
    path = file("a.csv", b"text,label\n" + b"plain words here,a\n" * 20000 + b"caf\xe9,b\n")
    assert read(path)[0][-1] == ("café", "b", None)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "reviews_Pet_Supplies_5.json",
            '{"reviewText": "a\u2028b", "overall": 4}',
            ("a\u2028b", "Pet_Supplies", 4),
        ),
        (
            "Books.jsonl",
            '{"rating": 2, "title": "t", "text": "\\ud800", "parent_asin": "1"}',
            ("\ufffd", "Books", 2),
        ),
        (
            "us.tsv",
            'product_category\tstar_rating\treview_body\nToys\t3\t6" tall\n',
            ('6" tall', "Toys", 3),
        ),
        ("a.txt", "__label__2 Good, very\n", ("Good, very", "2", None)),
        ("a.csv", "text,rating\nGood,4.0E+00\n", ("Good", None, 4)),
        ("a.csv", "text,rating\nGood,n/a\n", ("Good", None, None)),
        ("a.jsonl", '{"text": "Good"},\n', ("Good", None, None)),
        ("a.txt", "Plain, simple words\n", ("Plain, simple words", None, None)),
        ("a.csv", "text\nOne\xa0two\n", ("One two", None, None)),
        ("a.csv", "text\nOne, two\n", ("One, two", None, None)),
    ],
)
def test_other_formats(name, content, expected, file):
    assert read(file(name, content)) == ([expected], {})


def test_folders_globs_and_published_layouts(file, tmp_path):
    file("classes/neg/1.txt", "bad\nfilm"), file("classes/pos/1.txt", "good")
    assert read(tmp_path / "classes")[0] == [("bad\nfilm", "neg", None), ("good", "pos", None)]
    assert read(tmp_path / "classes/*/1.txt", label_from_filename=True)[0][-1] == (
        "good",
        "1",
        None,
    )

    (
        file("so/title_StackOverflow.txt", "How?\nWhy, then?\n"),
        file("so/label_StackOverflow.txt", "3\n18\n"),
    )
    assert read(tmp_path / "so")[0] == [("How?", "3", None), ("Why, then?", "18", None)]
    file("so/label_StackOverflow.txt", "3\n")
    with pytest.raises(UserError, match="differ in length"):
        read(tmp_path / "so")

    nltk = {"r/cats.txt": b"test/1 oil gas oil\n", "r/test/1": b"caf\xe9", "r/stopwords": b"a"}
    expected = [("café", "oil", None), ("café", "gas", None)]
    assert read(file("r.zip", zipped(nltk)))[0] == expected
    for name, content in nltk.items():
        file(name, content)
    assert read(tmp_path / "r")[0] == expected


def test_bad_rows_are_counted_by_reason(file):
    lines = ['{"text": "ok", "label": "a", "rating": 5}'] * 3 + [
        '{"text": " ", "label": "a"}',
        "{oops",
        "[1]",
    ]
    lines += [
        '{"text": "x"}',
        '{"text": ["x"], "label": "a"}',
        '{"text": "x", "label": "a", "rating": "five"}',
    ]
    lines += ['{"text": "x", "deep": ' + "[" * depth + "]" * depth + "}" for depth in (150, 50_000)]
    lines += ["{'text': __import__('os').getcwd()}"]
    rows, skipped = read(file("a.jsonl", "\n".join(lines)))
    assert rows[3:] == [("x", None, None), ("x", "a", None)]
    assert skipped == {
        "blank text": 1,
        "invalid JSON": 2,
        "not a JSON object": 1,
        "text is not a string": 1,
        "nested more than 100 deep": 2,
    }


REFUSED = {
    "cut.csv.gz": (gzip.compress(table().encode() * 99)[:-40], "cut off"),
    "cut.csv.zst": (pa.compress(table().encode() * 99, "zstd", asbytes=True)[:-9], "cut off"),
    "cut.json": (json.dumps(RECORDS)[:-1], "cut off"),
    "cut.parquet": (FORMS["table.parquet"][:-20], "cut off"),
    "cut.xlsx": (FORMS["book.xlsx"][:-200], "cut off"),
    "picture.csv": (bytes(range(256)) * 9, "binary file"),
    "meta.json": ("{'asin': '1', 'title': 'A flute', 'price': 1.5}\n", "product metadata"),
    "empty.csv": ("", "no usable rows"),
    "mostly-bad.jsonl": (
        '{"text": "a"}\n' * 20 + "{bad\n" * 9,
        r"9 of 29 rows.*line 21.*--max-malformed",
    ),
    "no-text.csv": ("id,label,date\n1,a,2024-03-01\n2,b,2024-03-02\n", "--text-column"),
    "pairs.csv": ("left,right\nsome words here,other words here\n", "--text-column"),
    "endless.txt.gz": (gzip.compress(b"a" * (MAX_RECORD_CHARS + 9), 1), "longer than the limit"),
    "endless.json.gz": (
        gzip.compress(b'[{"text": "' + b"a" * 3 * MAX_RECORD_CHARS, 1),
        "longer than the limit",
    ),
    "deep.json": ("[" * 10**5, "nested more than"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_is_named(name, file):
    with pytest.raises(UserError, match=REFUSED[name][1]):
        inspect(file(name, REFUSED[name][0]))


def test_labels_that_differ_in_more_than_spelling_stay_apart(file):
    labels = ["01", "1", "1.1", "1.10", "10", "C", "C#", "NA", "cafe", "café"]
    rows = [(f"some words of text {n}", label) for n, label in enumerate(labels)]
    assert list(inspect(file("a.csv", table(rows, ("text", "label"))))["labels"]) == labels


TEXTS = st.text(st.sampled_from("ab é字,;|\t\"'\\\n\u2028"), max_size=12)


@given(
    st.lists(st.tuples(TEXTS, st.sampled_from(["x", "-1"])), min_size=1, max_size=8),
    st.sampled_from(",;\t"),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(table(rows, ("text", "label"), delimiter=delimiter))
    # In a TSV, such a text can be told from two rows with stray quotes only by its meaning.
    is_doubtful = delimiter == "\t" and any({"\t", "\n"} <= set(text) for text, _ in rows)
    found, skipped = read(path, quotes=is_doubtful or None)
    assert found == [(text.strip(), label, None) for text, label in rows if text.strip()]
    assert len(found) + sum(skipped.values()) == len(rows)


@given(
    st.binary(max_size=60) | st.text("{}[]\",:\n\ta1'", max_size=60).map(str.encode),
    st.sampled_from(["csv", "json", "jsonl", "txt", "xlsx", "zip"]),
)
def test_any_bytes_are_read_or_refused(tmp_path_factory, content, suffix):
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    path.write_bytes(content)
    try:
        assert inspect(path)["rows"] > 0
    except UserError as error:
        assert "any." in str(error) or "no usable rows" in str(error)


def test_real_files_as_people_saved_them(real_data):
    for name, expected in json.loads((real_data / "messy/expected.json").read_text()).items():
        found, blank = inspect(real_data / "messy" / name), expected.get("blank_texts", 0)
        assert (found["rows"], found["skipped"]) == (
            expected["rows"] - blank,
            {"blank text": blank} if blank else {},
        )
        assert (
            sum(count - found["labels"][label] for label, count in expected["labels"].items())
            == blank
        )


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("amazon-json", 15_254, 6),
        ("amazon-formats/Books.jsonl", 245, 1),
        ("amazon-formats/Gift_Cards_5.json.gz", 2966, 1),
        ("amazon-formats/polarity.ft.txt", 1000, 2),
        ("amazon-formats/polarity_headerless.csv", 300, 2),
        ("amazon-formats/reviews_Electronics_loose.json", 300, 1),
        ("reuters.zip", 13_328, 90),
    ],
)
def test_real_corpora(real_data, name, rows, classes):
    found = inspect(real_data / name)
    assert (found["rows"], len(found["labels"])) == (rows, classes)


@pytest.mark.parametrize("spelling", ["4", "4,0", " 4.0 ", "4/5", "4 stars", "４．０"])
def test_ratings_as_people_write_them(spelling):
    assert parse_rating(spelling) == 4
