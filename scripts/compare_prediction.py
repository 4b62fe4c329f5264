"""Prediction speed, model size and accuracy of a token-densenet, scikit-learn and fastText.

    python scripts/compare_prediction.py MODEL_FOLDER CORPUS

It needs `pip install fasttext-wheel`. Each rate is the median of five passes over the test texts,
from strings to labels.
"""

import json
import pickle
import statistics
import sys
import tempfile
import time
from pathlib import Path

import fasttext
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import textnets

folder, corpus = map(Path, sys.argv[1:])
train, test = (pd.read_parquet(corpus / split) for split in ("train", "test"))
texts = test["text"].tolist()


def ours():
    model = textnets.load(folder)

    def predict():
        return [row["prediction"] for row in model.predict(texts)]

    return predict, sum(file.stat().st_size for file in folder.iterdir())


def scikit_learn():
    options = {"min_df": 2, "sublinear_tf": True}
    words = TfidfVectorizer(ngram_range=(1, 2), **options)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), **options)
    model = make_pipeline(make_union(words, characters), LinearSVC())
    model.fit(train["text"], train["label"])
    return lambda: model.predict(texts), len(pickle.dumps(model))


def fast_text():
    def line(text):
        return " ".join(text.lower().split())

    def predict():
        labels, _ = model.predict(list(map(line, texts)))
        return [own[0].removeprefix("__label__") for own in labels]

    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "file")
        file.write_text("\n".join("__label__" + train["label"] + " " + train["text"].map(line)))
        model = fasttext.train_supervised(str(file), epoch=25, lr=0.5, wordNgrams=2, verbose=0)
        model.save_model(str(file))
        return predict, file.stat().st_size


contenders = {build.__name__: build() for build in (ours, scikit_learn, fast_text)}
seconds = {name: [] for name in contenders}
for _ in range(5):  # They take turns, so that a drift in speed hits them all.
    for name, (predict, _size) in contenders.items():
        start = time.perf_counter()
        predict()
        seconds[name].append(time.perf_counter() - start)
for name, (predict, size) in contenders.items():
    rate, accuracy = (
        len(texts) / statistics.median(seconds[name]),
        (test["label"] == predict()).mean(),
    )
    print(
        json.dumps(
            {"name": name, "per_second": rate, "megabytes": size / 1e6, "accuracy": accuracy}
        )
    )
