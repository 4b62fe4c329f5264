import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import textnets
from textnets.corpus.manifest import Corpus
from textnets.io.tables import texts_of

TEXTS = ["The hose is great.", "", "What a plot, and what a cast!", "It broke.", "A fine pan."]
COLUMNS = {"id": list("abcde"), "stars": [5, 1, 4, 2, 5], "text": TEXTS}
FORMS = {
    "tuple": tuple(TEXTS),
    "array": np.array(TEXTS),
    "array of one column": np.array(TEXTS, object)[:, None],
    "array of columns": pd.DataFrame(COLUMNS).to_numpy(),
    "pandas series": pd.Series(TEXTS, index=[9, 8, 7, 6, 5]),
    "pandas": pd.DataFrame(COLUMNS, index=[9, 8, 7, 6, 5]),
    "pandas, unusual name": pd.DataFrame(COLUMNS).rename(columns={"text": "ticket"}),
    "pandas, missing elsewhere": pd.DataFrame(COLUMNS | {"x": pd.array([None] * 5, "Int64")}),
    "polars series": pl.Series(TEXTS),
    "polars": pl.DataFrame(COLUMNS),
    "arrow array": pa.chunked_array([TEXTS[:2], TEXTS[2:]]),
    "arrow": pa.table(COLUMNS),
    "arrow batch": pa.record_batch(COLUMNS),
    "columns": COLUMNS,
    "records": pd.DataFrame(COLUMNS).to_dict("records"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_texts(form):
    assert texts_of(FORMS[form]) == TEXTS


def test_one_text_and_none():
    assert (
        texts_of("a b") == texts_of({"id": 1, "text": "a b"}) == texts_of(iter(["a b"])) == ["a b"]
    )
    assert texts_of([]) == texts_of(pd.DataFrame({"a": [], "b": []})) == []


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"asked": TEXTS, "answered": TEXTS},
            "no column that is clearly the text.*asked, answered",
        ),
        ({"key": ["5f2c9e0a77"], "n": [1]}, "no column that is clearly the text"),
        (pd.DataFrame({"id": [1, 2]}), "Text 0 is 1, not a string"),
        (pd.DataFrame({"text": ["a", None]}), "Text 1 is .*, not a string"),
        (pd.DataFrame([["a", "b"]], columns=["text", "text"]), "a name of its own"),
    ],
)
def test_what_holds_no_clear_texts_is_refused(data, message):
    with pytest.raises(textnets.UserError, match=message):
        texts_of(data)


def test_every_method_reads_a_table(classifier, language_model):
    topics, reader, frame = textnets.load("topics"), textnets.load("lm"), FORMS["pandas"]
    assert topics.predict(frame) == topics.predict(TEXTS)
    assert topics.predict(frame, text_column="id") == topics.predict(COLUMNS["id"])
    for method in (topics.probabilities, topics.embed, reader.embed, reader.bits_per_byte):
        np.testing.assert_array_equal(method(frame), method(TEXTS))

    rows = textnets.predict(topics, frame)["predictions"]
    answers = topics.predict(TEXTS)
    answers[1] = {"prediction": None, "score": None, "error": "line 2: blank text"}
    expected = zip(FORMS["records"], answers, strict=True)
    assert rows == [record | answer for record, answer in expected]
    rows = textnets.embed("lm", FORMS["polars"], texts=TEXTS[:1])["embeddings"]
    found = [row["embedding"] for row in rows]
    np.testing.assert_allclose(found, reader.embed([*TEXTS, TEXTS[0]]), atol=1e-5)


@pytest.mark.parametrize("read", [pd.DataFrame, pl.DataFrame, pa.Table.from_pandas])
def test_a_table_gives_the_corpus_that_its_file_gives(read, reviews, corpus, tmp_path):
    frame = pd.read_json(reviews, lines=True)
    result = textnets.prepare(read(frame), tmp_path)
    assert result["fingerprint"] == Corpus.open(corpus).fingerprint
