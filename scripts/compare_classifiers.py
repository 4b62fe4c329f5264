"""Compares token-densenet's defaults with TF-IDF n-grams and a linear SVM, on the same split.

    python scripts/compare_classifiers.py CORPUS...

Both train on the training split. The SVM is also run with the validation rows added, since it has
no other use for them. fastText joins in if it is installed.
"""

import importlib.util
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import textnets
from textnets.corpus.manifest import Corpus
from textnets.corpus.shards import SPLITS

MOST_CHARACTERS = 10_000_000  # beyond this, character n-grams take the SVM too long


def linear_peer(train, test):
    texts, labels = zip(*train, strict=True)
    parts = [TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)]
    if sum(map(len, texts)) < MOST_CHARACTERS:
        parts.append(
            TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
        )
    return (
        make_pipeline(make_union(*parts), LinearSVC(C=1))
        .fit(texts, labels)
        .score(*zip(*test, strict=True))
    )


def fasttext_peer(train, validation, test):
    """The better on validation of words alone and of words with bigrams."""
    import fasttext

    from textnets.features.text import tokens

    numbers = {
        label: at for at, label in enumerate({label for _, label in train + validation + test})
    }
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, split)) for split in SPLITS]
        for file, rows in zip(files, (train, validation, test), strict=True):
            Path(file).write_text(
                "".join(f"__label__{numbers[y]} {' '.join(tokens(x))}\n" for x, y in rows)
            )
        models = [
            fasttext.train_supervised(
                files[0], epoch=25, lr=0.5, wordNgrams=n, dim=50, thread=1, verbose=0
            )
            for n in (1, 2)
        ]
        scored, precision, _ = max(models, key=lambda model: model.test(files[1])[1]).test(files[2])
    return precision * scored / len(test)  # it leaves out rows whose label it has never seen


def compare(path):
    corpus = Corpus.open(path)
    train, validation, test = (
        [(r["text"], r["label"]) for r in corpus.records(split)] for split in SPLITS
    )
    start = time.monotonic()
    model = textnets.train("token-densenet", path, f"compare-{Path(path).name}")["model"]
    result = {"corpus": path, "test_rows": len(test), "seconds": round(time.monotonic() - start)}
    said = textnets.load(model).predict(text for text, _ in test)
    result["token-densenet"] = fmean(
        row["prediction"] == y for row, (_, y) in zip(said, test, strict=True)
    )
    result["linear"] = linear_peer(train, test)
    result["linear, with validation rows"] = linear_peer(train + validation, test)
    if importlib.util.find_spec("fasttext"):
        result["fastText"] = fasttext_peer(train, validation, test)
    return result


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(compare(argument)), flush=True)
