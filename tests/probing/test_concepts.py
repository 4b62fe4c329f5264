import numpy as np
import pytest

from tests.support import untrained
from textnets.bundle import probeable_of
from textnets.errors import UserError
from textnets.io.readers.sources import Source
from textnets.io.readers.treebanks import read_conllu
from textnets.io.rows import Row
from textnets.io.storage import Location
from textnets.probing import concepts
from textnets.probing.concepts import character_tags, concept_named, targets_of
from textnets.probing.documents import Document, tagged_document
from textnets.probing.rows import ProbeRows

BYTE_MODEL = probeable_of(untrained())
CONLLU = """# newdoc id = 1
1\tCafé\t_\tNOUN\t_\t_\t_\t_\t_\t_
2\t&amp;\t_\tCCONJ\t_\t_\t_\t_\t_\t_
3-4\tcan't\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No
3\tca\t_\tAUX\t_\t_\t_\t_\t_\t_
4\tn't\t_\tPART\t_\t_\t_\t_\t_\t_
4.1\tgo\t_\tVERB\t_\t_\t_\t_\t_\t_
5\t!\t_\tPUNCT\t_\t_\t_\t_\t_\t_

1\tNo\t_\tINTJ\t_\t_\t_\t_\t_\t_
"""


def documents(rows):
    return [Document.of(Row(*row), split) for split in range(3) for row in rows * 8]


def test_tags_follow_bytes_through_clean_up(tmp_path):
    (tmp_path / "a.conllu").write_text(CONLLU)
    (document,) = map(tagged_document, read_conllu(Source(Location.of(tmp_path / "a.conllu"))))
    assert document.framed == "\n Café & can't! No ".encode()
    tags, spans = character_tags(document.text, document.tags), BYTE_MODEL.spans(document.text)
    assert "".join("".join(tags[a:b])[:1] or "." for a, b in spans) == "..NNNNN.C.AAPPPP.II."


def test_a_pattern_marks_the_bytes_that_the_model_reads():
    sample = documents([("é &quot;字&quot;\nx", None, None)])
    rows = ProbeRows.of_positions(BYTE_MODEL, sample, 10**6, 0)
    (target,) = targets_of(concept_named('regex:"[^"]*"'), sample, rows)
    marked = rows.position[(target.y == 1) & (rows.document == 3)]
    assert bytes(np.frombuffer(sample[3].framed, np.uint8)[marked]).decode() == '"字"'
    assert (rows.byte == rows.position - 2).all()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([("a", stars) for stars in (1, 2, 3, 4, 5)], [0, 0, -1, 1, 1]),
        ([("a", 1), ("b", -1)], [1, 0]),
        ([("2", None), ("1", None)], [1, 0]),
        ([("Positive", None), ("neutral", None), ("negative", None)], [1, -1, 0]),
    ],
)
def test_sentiment(values, expected):
    sample = documents([("text", *value) for value in values])
    assert (
        targets_of(concept_named("sentiment"), sample, None)[0].y[: len(values)].tolist()
        == expected
    )


def test_each_label_stands_against_the_rest():
    sample = documents([("text", label, None) for label in "abc"])
    assert [target.name for target in targets_of(concept_named("label"), sample, None)] == [
        "label:a",
        "label:b",
        "label:c",
    ]
    with pytest.raises(UserError, match="--rating-column"):
        targets_of(concept_named("sentiment"), sample, None)


def test_copies_that_disagree_about_sentiment_are_left_out():
    torn = Document.of(Row("text", None, 1)).merged(Document.of(Row("text", None, 5)))
    sample = [torn, *documents([("text", None, 1), ("text", None, 5)])]
    assert targets_of(concept_named("sentiment"), sample, None)[0].y[:3].tolist() == [-1, 0, 1]


def test_a_pattern_that_would_never_end_is_stopped(monkeypatch):
    monkeypatch.setattr(concepts, "PATTERN_SECONDS", 0.2)
    sample = documents([("many words " * 500 + ". ?", None, None)])
    with pytest.raises(UserError, match="still matching"):
        targets_of(
            concept_named(r"regex:(\w+\s?)+\?"),
            sample,
            ProbeRows.of_positions(BYTE_MODEL, sample, 100, 0),
        )
