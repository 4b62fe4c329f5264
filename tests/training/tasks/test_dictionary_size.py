import pytest
import torch

from textnets.training.tasks.dictionary_size import LabelledUnits, best_size


@pytest.mark.parametrize(("classes", "expected"), [(4, 16), (60, 128)])
def test_many_fine_classes_get_a_larger_dictionary(classes, expected):
    centres = torch.randn(classes, 32)

    def part(count):
        numbers = torch.randint(classes, (count,))
        units = centres[numbers] + 0.05 * torch.randn(count, 32)
        return LabelledUnits(units, [[str(number)] for number in numbers.tolist()])

    assert best_size([(16, 1), (128, 1)], part(1200), part(300)) == expected


def test_without_labels_the_usual_size_stays():
    unlabelled = LabelledUnits(torch.randn(50, 8), [()] * 50)
    assert best_size([(16, 2), (32, 4)], unlabelled, unlabelled) == 16
