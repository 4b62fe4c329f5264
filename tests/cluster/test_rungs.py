import pytest

from textnets.cluster.sweep import may_be_compared
from textnets.models.provenance import ValidationFacts
from textnets.training.loop import Report


@pytest.mark.parametrize(
    ("step", "accuracy", "majority", "expected"),
    [(50, 0.8, 0.7, True), (50, 0.71, 0.7, False), (5, 0.8, 0.7, False), (5, 0, None, True)],
)
def test_a_trial_is_compared_only_once_its_score_means_something(
    step, accuracy, majority, expected
):
    validation = ValidationFacts("it", rows=500, majority_accuracy=majority)
    assert may_be_compared(Report(step, {"val_accuracy": accuracy}), validation) == expected
