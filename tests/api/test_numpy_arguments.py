import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import textnets
from tests.io.test_doubts import FAULTS
from textnets.config.spaces import load_space

FRAME = pd.read_csv(FAULTS / "labelled.csv")


def fitted(state, **options):
    estimator = textnets.TextClassifier("svm", random_state=state, **options)
    return clone(estimator).fit(FRAME["text"], FRAME["label"])


@pytest.mark.parametrize("state", [None, np.random.RandomState(5), np.int32(7)])
def test_the_estimator_takes_any_random_state_that_scikit_learn_does(state):
    np.random.seed(0)
    estimator = fitted(state, settings={"model.alpha": np.float32(1e-4)})
    assert estimator.score(FRAME["text"], FRAME["label"]) == 1
    assert type(estimator.get_params()["random_state"]) is type(state)
    assert clone(estimator).settings == estimator.settings


def test_equal_random_states_give_equal_models():
    states = 7, np.int32(7), *map(np.random.RandomState, (5, 5, 6))
    seeds = [fitted(state).model_.settings.train.seed for state in states]
    assert seeds[:2] == [7, 7] and seeds[2] == seeds[3] != seeds[4]


@pytest.mark.parametrize("state", [-1, 1.5, "7"])
def test_any_other_random_state_is_refused(state):
    with pytest.raises(textnets.UserError, match="random_state cannot be"):
        fitted(state)


def test_the_functions_take_numpys_numbers_as_they_take_pythons(tmp_path):
    plain = textnets.prepare(FRAME, tmp_path / "a", test_fraction=0.3, seed=3)
    corpus = textnets.prepare(
        FRAME, tmp_path / "b", test_fraction=np.float32(0.3), seed=np.int32(3)
    )
    assert corpus["fingerprint"] == plain["fingerprint"]
    settings = {"model": {"num_units": np.int64(8)}, "train.max_steps": np.uint8(2)}
    options = {"settings": settings, "workers": np.int32(1), "gpus_per_worker": np.float32(0)}
    result = textnets.train("char-lstm", corpus["corpus"], "numpy", time=np.int32(900), **options)
    json.dumps([corpus, result])
    model = textnets.load("numpy")
    numbers = {"length": np.int32(9), "temperature": np.float32(0.8), "seed": np.int32(4)}
    text = model.generate(clamp={np.int64(1): np.float32(2)}, **numbers)
    assert text == model.generate(length=9, seed=4, clamp={1: 2})
    assert pickle.loads(pickle.dumps(textnets.train)) is textnets.train


def test_a_space_takes_arrays_of_choices():
    given = {"model.num_units": np.array([8, 16]), "train.lr": {"uniform": np.float32([0.1, 0.2])}}
    space = load_space("char_lstm", given | {"num_samples": np.int32(3)})
    assert space.searched["model.num_units"].values == [8, 16]
    assert space.searched["train.lr"].values == [0.1, 0.2] and json.dumps(space.flat())
