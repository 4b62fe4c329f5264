from collections import Counter

import numpy as np

from tests.support import untrained
from textnets.bundle import probeable_of
from textnets.io.rows import Row
from textnets.models.probeable import Activations, Probeable, Site
from textnets.probing.atlas import AtlasBuilder
from textnets.probing.documents import Document
from textnets.probing.peaks import Peaks, distinctive, read_peaks, strings_at
from textnets.records import to_json

ANIMALS = ("cat", "dog", "emu")


class AnimalCounts(Probeable):
    sites = {"counts": Site("counts", 3, sparse=True)}  # noqa: RUF012

    def read(self, texts, positions=(), sites=None):
        counts = [[text.count(animal) for animal in ANIMALS] for text in texts]
        return Activations({"counts": np.array(counts, np.float32)}, {})

    def directions(self, site):
        return np.array([[1, 0], [0, 1], [0.8, 0.6]])


def atlas_of(model, site, documents):
    peaks = Peaks.join([read_peaks(model, site, part) for part in (documents[:7], documents[7:])])
    return to_json(AtlasBuilder(model, site, documents, peaks).build().units)


def test_a_unit_is_named_counted_and_linked():
    documents = [
        Document.of(
            Row(f"the {' '.join([ANIMALS[at % 4 > 0]] * (1 + at % 5))} no{at}", "ab"[at % 4 > 0])
        )
        for at in range(200)
    ]
    cat, dog, emu = atlas_of(AnimalCounts(), "counts", documents)
    assert (cat["name"], cat["fires"], dog["name"], dog["fires"]) == (["cat"], 0.25, ["dog"], 0.75)
    assert [item["label"] for item in cat["labels"]] == ["a"]
    assert [item["unit"] for item in cat["nearest"]] == [2, 1]
    assert [c["value"] for c in cat["strongest"] + cat["weaker"]] == [5] * 8 + [4, 3, 2]
    assert sum(cat["histogram"]["texts"]) == 50
    assert (emu["name"], emu["fires"], emu["strongest"]) == ([], 0, [])


def test_no_text_fills_a_units_examples_and_each_shows_its_real_peak():
    model = probeable_of(untrained())
    documents = [Document.of(Row(f"{at} " + "ab é " * (at % 5))) for at in range(30)]
    for unit in atlas_of(model, "hidden", documents):
        texts = [c["before"] + c["peak"] + c["after"] for c in unit["strongest"] + unit["weaker"]]
        assert len(set(texts)) == len(texts) >= 8
        positions = model.pieces(texts[0], "hidden").positions
        values = model.read(texts[:1], [positions]).of_positions["hidden"][:, unit["unit"]]
        np.testing.assert_allclose(
            unit["sign"] * unit["peak"], (unit["sign"] * values).max(), rtol=0.01
        )


def test_words_that_share_only_an_ending_are_named_by_it():
    examples = [strings_at(word, 0, len(word)) for word in ("badly", "fully", "only", "it", "it")]
    assert distinctive(examples, Counter({"…ly": 10, "it": 50}), 1000, cover=True) == ["…ly", "it"]
