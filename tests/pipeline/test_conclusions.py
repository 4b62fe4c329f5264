from types import SimpleNamespace as Facts

import pytest

from textnets.pipeline.conclusions import conclusions_of
from textnets.planning.costs import StageForecast
from textnets.probing.results import Verdict


def probe(**verdicts):
    return Facts(concepts=[Facts(name=name, verdict=x) for name, x in verdicts.items()])


def theme(name, effect, confirmed=True, restates=False):
    facts = {"confirmed": confirmed, "restates_rating": restates}
    return Facts(name=name, effect=effect, share=0.05, label=None, **facts)


BARE = {
    "plan": Facts(stages=[StageForecast("language model", 1, bytes=4e6, share_of_corpus=1)]),
    "language_model": Facts(model="models:/my lm/2"),
    "probe": probe(sentiment=Verdict.NOT_LEARNED),
}


@pytest.mark.parametrize(
    ("svm", "said"), [(0.8, "better than"), (0.89, "level with"), (0.95, "worse than")]
)
def test_the_classifier_is_ranked_by_its_interval(svm, said):
    scores = Facts(accuracy=0.9, accuracy_interval=(0.88, 0.92), rows=999, majority_accuracy=0.5)
    result = BARE | {
        "evaluation": Facts(scores=scores, model="m"),
        "linear_svm": Facts(accuracy=svm),
    }
    assert f"That is {said} the usual" in conclusions_of(result, 5e6).found[0]


def test_only_what_was_confirmed_or_found_is_named():
    themes = [theme("it leaks", -2), theme("it rusts", -1, confirmed=False)]
    themes += [theme("one star", -3, restates=True), theme("it shines", 1)]
    result = BARE | {
        "themes": Facts(themes=themes, by="rating", encoder="hf:e", model="t"),
        "classifier_probe": probe(
            **{"label:a": Verdict.SINGLE_UNIT, "label:b": Verdict.DISTRIBUTED}
        ),
        "supervised_probe": probe(sentiment=Verdict.SUPERVISED),
    }
    conclusions = conclusions_of(result, 5e6)
    complaints, units, taught = conclusions.found
    assert complaints.startswith("One complaint") and "“it leaks” (in 5.0%" in complaints
    assert "a single unit recognises a." in units and "no discovery" in taught
    assert any("units for b." in sentence for sentence in conclusions.not_found)


def test_what_is_missing_comes_with_what_would_change_that():
    conclusions = conclusions_of(BARE, 5e6)
    unit, classifier, themes = conclusions.not_found
    assert not conclusions.found and "a far larger corpus" in unit and "500 times" in unit
    assert "--label-column" in classifier and "ratings or labels" in themes
    assert list(conclusions.commands.values()) == ["textnets generate 'models:/my lm/2'"]
