import pytest
import torch

import textnets
from tests.support import opened_run, untrained
from textnets.corpus.synthetic import synthetic_reviews
from textnets.models.dictionary.network import DictionarySettings
from textnets.training.tasks.dictionary_size import LabelledUnits, best_size, size_without_labels


@pytest.mark.parametrize(("classes", "expected"), [(4, 16), (60, 128)])
def test_many_fine_classes_get_a_larger_dictionary(classes, expected):
    centres = torch.randn(classes, 32)

    def part(count):
        numbers = torch.randint(classes, (count,))
        units = centres[numbers] + 0.05 * torch.randn(count, 32)
        return LabelledUnits(units, [[str(number)] for number in numbers.tolist()])

    assert best_size([(16, 1), (128, 1)], part(1200), part(300)) == expected


def test_without_two_classes_the_usual_size_stays():
    unlabelled = LabelledUnits(torch.randn(50, 8), [()] * 50)
    assert best_size([(16, 2), (32, 4)], unlabelled, unlabelled) == 16


@pytest.mark.parametrize(("rows", "size"), [(1500, 256), (5400, 1024), (50_000, 2048)])
def test_unlabelled_documents_get_a_large_dictionary(rows, size):
    assert size_without_labels(DictionarySettings(per="document").candidates(384, rows)) == size


def test_a_run_on_unlabelled_documents_takes_that_size_and_few_active_units(tmp_path):
    texts = {"text": [review["text"] for review in synthetic_reviews(800)]}
    corpus = textnets.prepare(texts, tmp_path, test_fraction=0)["corpus"]
    run = opened_run("dictionary", corpus, {"model.per": "document"}, untrained())
    assert (run.job.settings.model.size, run.job.settings.model.active) == (128, 8)
