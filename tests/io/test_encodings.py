import logging

import pytest

from textnets.commands.data import inspect
from textnets.corpus.inputs import plan_reading
from textnets.errors import UserError
from textnets.io.readers.options import ReadOptions
from textnets.io.readers.sources import Source
from textnets.io.readers.tally import Tally
from textnets.io.readers.treebanks import read_conllu
from textnets.io.storage import Location

RUSSIAN = "Очень хорошая книга"
TEXTS = ["café".encode(), b"caf\xe9", "\ufffd as typed".encode()]  # the second is not UTF-8


def each(pattern):
    return b"".join(pattern % text for text in TEXTS)


# The files of each format, and the line on which the second text starts.
FORMATS = {
    "csv": ({"a.csv": b"text,label\n" + each(b"%s,x\n")}, 3),
    "quoted csv": ({"a.csv": b"label,text\n" + each(b'x,"\n%s"\n')}, 4),
    "tsv": ({"a.tsv": b"text\tlabel\n" + each(b"%s\tx\n")}, 3),
    "json lines": ({"a.jsonl": each(b'{"text": "%s"}\n')}, 2),
    "literals": ({"a.json": each(b"{'text': '%s'}\n")}, 2),
    "json": ({"a.json": b"[\n" + each(b'{"text": "%s"},\n')[:-2] + b"]"}, 3),
    "fasttext": ({"a.txt": each(b"__label__x %s\n")}, 2),
    "text": ({"a.txt": each(b"%s\n")}, 2),
    "documents": ({f"{n}/a.txt": text for n, text in enumerate(TEXTS)}, 2),
    "titles": ({"title_a.txt": each(b"%s\n"), "label_a.txt": b"x\nx\nx\n"}, 2),
    "labels": (
        {"title_a.txt": each(b"%s\n").replace(b"\xe9", b""), "label_a.txt": each(b"%s\n")},
        2,
    ),
}


@pytest.fixture
def folder(tmp_path):
    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_bytes(content)
        return tmp_path

    return write


def read(path, **options):
    tally, (reading,) = Tally(), plan_reading([path], ReadOptions(**options))
    return [example.text for example in tally.examples(reading)], tally


@pytest.mark.parametrize("name", FORMATS)
def test_a_row_that_does_not_decode_is_malformed(name, folder):
    files, line = FORMATS[name]
    texts, tally = read(folder(files), encoding="utf-8")
    assert texts == ["café", "\ufffd as typed"]
    assert tally.skipped == {"invalid utf-8": 1}
    assert list(tally.first_malformed.values()) == [(line, "invalid utf-8")]


@pytest.mark.parametrize("name", FORMATS)
def test_a_named_encoding_is_obeyed_where_another_would_fit(name, folder):
    texts, tally = read(folder(FORMATS[name][0]), encoding="latin-1")
    assert (texts[0], len(texts), tally.skipped) == ("cafÃ©", 3, {})


@pytest.mark.parametrize(
    ("encoding", "bad"),
    [("ascii", b"\xe9"), ("cp1252", b"\x81"), ("shift_jis", b"\x82"), ("utf-16-le", b"\x00\xd8")],
)
def test_bad_bytes_at_the_end_of_a_line_cost_no_other_row(encoding, bad, folder):
    content = "one\ntwo".encode(encoding) + bad + "\nthree\n".encode(encoding)
    texts, tally = read(folder({"a.txt": content}), encoding=encoding)
    assert (texts, tally.skipped) == (["one", "three"], {f"invalid {encoding}": 1})


@pytest.mark.parametrize("encoding", ["utf-8", "UTF8"])
def test_a_byte_order_mark_is_not_text(encoding, folder):
    assert read(folder({"a.txt": "one".encode("utf-8-sig")}), encoding=encoding)[0] == ["one"]


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        ("text,label\n" + f"{RUSSIAN},да\n" * 30, "utf-8", "line 2: invalid utf-8.*--encoding"),
        ("text,label\na,b\n" + f"{RUSSIAN},да\n" * 30, "utf-8", "30 of 31 rows.*--encoding"),
        ("text,класс\nfine,a\n", "utf-8", "line 1: the header is not valid utf-8.*--encoding"),
        ("text,label\nfine,a\n", "utf-16", "not valid utf-16.*--encoding"),
        ("text,label\nfine,a\n", "hex", "no encoding called hex"),
    ],
    ids=["every row", "most rows", "header", "no byte-order mark", "not for text"],
)
def test_a_wrong_encoding_is_refused(content, encoding, message, folder):
    with pytest.raises(UserError, match=message):
        inspect(folder({"a.csv": content.encode("cp1251")}), encoding=encoding)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Plain words", "utf-8"),
        ("Crème brûlée", "utf-8"),
        ("Crème brûlée, and it’s good", "cp1252"),
        ("Świetny czajnik, działa bardzo dobrze i szybko gotuje wodę", "cp1250"),
        (RUSSIAN, "cp1251"),
        ("このケトルはとても良いです。すぐにお湯が沸きます", "cp932"),
        (RUSSIAN, "utf-16"),
    ],
)
def test_the_detected_encoding_is_shown(text, encoding, folder, caplog):
    caplog.set_level(logging.INFO, "textnets")
    found = inspect(folder({"a.csv": ("text,label\n" + f'"{text}",a\n' * 30).encode(encoding)}))
    assert (found["sample"][0]["text"], found["files"][0]["encoding"]) == (text, encoding)
    assert (f"a.csv as {encoding}" in caplog.text) == (encoding != "utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_a_long_ascii_start_with_a_stray_zero_does_not_decide(encoding, folder):
    content = "zero\0\n" + ("plain words " * 50 + "\n") * 600 + f"{RUSSIAN}\n" * 30
    assert read(folder({"a.txt": content.encode(encoding)}))[0][-1] == RUSSIAN


def test_short_documents_are_judged_together(folder):
    western = ["price £5", "Crème brûlée, and it’s good. The café was naïve, and we didn’t mind."]
    files = {f"a/{n}.txt": text.encode("cp1252") for n, text in enumerate(western)}
    found = inspect(folder(files | {"b/0.txt": RUSSIAN.encode()}))
    assert [row["text"] for row in found["sample"]] == [*western, RUSSIAN]
    assert found["files"][0]["encoding"] == "cp1252, utf-8"


@pytest.mark.parametrize(
    ("word", "message"),
    [
        (b"1\tcaf\xe9" + b"\t_" * 8, "line 3: invalid utf-8"),
        (b"1\tshort", "ends at line 4 is not CoNLL-U"),
        (b"one\tword" + b"\t_" * 8, "ends at line 4 is not CoNLL-U"),
    ],
)
def test_a_bad_treebank_line_is_named(word, message, folder):
    path = folder({"a.conllu": b"1\tfine" + b"\t_" * 8 + b"\n\n" + word + b"\n\n"}) / "a.conllu"
    with pytest.raises(UserError, match=message):
        list(read_conllu(Source(Location.of(path)), "utf-8"))
