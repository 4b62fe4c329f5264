from collections import Counter

import numpy as np
import pytest

import textnets
from tests.probing.test_concepts import CONLLU
from tests.support import write_jsonl
from textnets.corpus.copies import as_learned
from textnets.corpus.manifest import Corpus
from textnets.corpus.splitting import TEST, VALIDATION
from textnets.io.readers.options import ReadOptions
from textnets.probing.concepts import concept_named, concepts_named, sampler_for, targets_of
from textnets.probing.documents import from_corpus, from_files, scoring_only_unseen


@pytest.fixture(params=["file", "corpus"])
def sample(request, tmp_path):
    def of(rows, limit, concept="label"):
        file, sampler = (
            write_jsonl(tmp_path / "rows.jsonl", rows),
            sampler_for(concepts_named([concept]), 0),
        )
        if request.param == "file":
            return from_files([file], ReadOptions(), limit, sampler)
        corpus = textnets.prepare(file, tmp_path / "corpus")["corpus"]
        return from_corpus(Corpus.open(corpus), limit, sampler)

    return of


def test_a_repeated_text_counts_once(sample):
    rows = [{"text": f"text {at}", "label": "ab"[at % 2]} for at in range(100)]
    shouted = [row | {"text": row["text"].upper().replace(" ", "  ")} for row in rows]
    assert len(sample(rows * 9 + shouted, 10_000)) == 100


def test_a_text_is_a_yes_for_each_of_its_labels_and_never_also_a_no(sample):
    rows = [{"text": f"text {at}", "label": "abc"[at % 3]} for at in range(400)]
    documents = sample(rows + [row | {"label": "c"} for row in rows[:100]], 10_000)
    numbers = np.array([int(d.text[5:]) for d in documents])
    a, _, c = targets_of(concept_named("label"), documents, None)
    assert (a.y == (numbers % 3 == 0)).all() and (
        c.y == ((numbers % 3 == 2) | (numbers < 100))
    ).all()


def test_a_rare_class_is_well_represented(sample):
    rows = [{"text": f"text {at}", "rating": 5 if at % 25 else 1} for at in range(2000)]
    documents = sample(rows, 200, "sentiment")
    assert len(documents) == 200 and Counter(d.ratings for d in documents)[1,] >= 40
    rare = sum(d.stands_for for d in documents if d.ratings == (1,))
    assert rare / sum(d.stands_for for d in documents) == pytest.approx(0.04, abs=0.01)


def test_training_rows_are_never_scored(reviews, tmp_path):
    corpus = Corpus.open(textnets.prepare(reviews, tmp_path, test_fraction=0)["corpus"])
    documents = from_corpus(corpus, 10_000, sampler_for(concepts_named(["label"]), 0))
    scored = {d.raw for d in documents if d.split == TEST}
    assert len(scored) > 50 and not scored & {row.text for row in corpus.records("train")}
    assert {d.split for d in documents} == {0, 1, 2}


def test_files_beside_a_treebank_are_read_or_named(reviews, tmp_path, caplog):
    (treebank := tmp_path / "a.conllu").write_text(CONLLU)
    both = from_files(
        [treebank, reviews], ReadOptions(), 50, sampler_for(concepts_named(["pos", "sentiment"]), 0)
    )
    assert Counter(bool(d.tags) for d in both) == {True: 1, False: 49}
    assert (
        len(
            from_files(
                [treebank, reviews], ReadOptions(), 50, sampler_for(concepts_named(["pos"]), 0)
            )
        )
        == 1
    )
    assert f"Leaving out {reviews}" in caplog.text


def test_a_learned_text_among_those_of_a_file_leaves_texts_to_validate_on(reviews):
    sampler = sampler_for(concepts_named(["label"]), 0)
    documents = from_files([reviews], ReadOptions(), 1000, sampler)
    learned = as_learned([next(d.signature for d in documents if d.split == TEST)])
    kept, left_out = scoring_only_unseen(documents, learned, sampler)
    before, after = (Counter(d.split for d in own) for own in (documents, kept))
    assert left_out and after[VALIDATION] == pytest.approx(before[VALIDATION], rel=0.3)
