"""What a scikit-learn user would write: TF-IDF of words and characters, and LinearSVC.

    python scripts/linear_peer.py CORPUS

It trains on the validation rows too. For sets of labels it balances each one's classes, and gives
every text at least its best label.
"""

import json
import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import MultiLabelBinarizer
from sklearn.svm import LinearSVC

corpus = Path(sys.argv[1])
train = pd.concat(pd.read_parquet(f) for f in corpus.glob("*/*.parquet") if f.parent.name != "test")
test = pd.read_parquet(corpus / "test")
parts = [
    TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
]

if train["label"].notna().any():
    model = make_pipeline(make_union(*parts), LinearSVC()).fit(train["text"], train["label"])
    print(json.dumps({"accuracy": model.score(test["text"], test["label"])}))
else:
    binary = MultiLabelBinarizer().fit(pd.concat([train, test])["text_labels"]).transform
    each = OneVsRestClassifier(LinearSVC(class_weight="balanced"))
    model = make_pipeline(make_union(*parts), each).fit(train["text"], binary(train["text_labels"]))
    margins = model.decision_function(test["text"])
    said, true = (margins > 0) | (margins == margins.max(1)[:, None]), binary(test["text_labels"])
    print(json.dumps({f"{a}_f1": f1_score(true, said, average=a) for a in ("micro", "macro")}))
