"""How often the probe reports a finding for labels that are coin flips.

python scripts/count_false_findings.py MODEL FILE [TEXTS]
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import scipy.sparse

import textnets
from textnets.bundle import probeable_of
from textnets.io.readers.options import ReadOptions
from textnets.probing.concepts import Target
from textnets.probing.documents import Document, Sampler, from_files
from textnets.probing.rows import Extractor, ProbeRows
from textnets.probing.search import Problem
from textnets.probing.verdict import investigate

CONCEPTS, REPEATS = 40, 10


def sample_of(texts: list[str], repeats: int) -> list[Document]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "texts.jsonl")
        file.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts * repeats))
        return from_files([file], ReadOptions(), len(texts) * repeats, Sampler([], 0))


def main(name: str, file: str, count: str = "300") -> None:
    texts = [d.raw for d in from_files([file], ReadOptions(), int(count), Sampler([], 0))]
    documents = sample_of(texts, REPEATS)
    once = [(d.text, d.split) for d in sample_of(texts, 1)]
    print("Repeats give the same sample:", [(d.text, d.split) for d in documents] == once)

    model = probeable_of(textnets.load(name))
    sites = [name for name, site in model.sites.items() if not site.per_position]
    units = Extractor(model, sites)((documents, ()))[0].of_documents
    # The untrained model and the n-grams play no part in a verdict, so noise stands in for both.
    random, verdicts = np.random.default_rng(0), Counter[str]()
    noise = random.normal(size=(len(documents), 2))
    for seed, y in enumerate(random.integers(2, size=(CONCEPTS, len(documents)))):
        target = Target("coin", ("tails", "heads"), ProbeRows.of_documents(documents), y)
        surface = Problem.of(scipy.sparse.csr_matrix(noise), target).fit()
        verdicts[investigate(target, units, {"noise": noise}, surface, seed).verdict] += 1
    print(dict(verdicts))


if __name__ == "__main__":
    main(*sys.argv[1:])
