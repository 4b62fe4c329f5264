from dataclasses import replace

import pytest

from tests.support import ROOT
from textnets.config.recipes import load_settings, parse_overrides
from textnets.config.spaces import load_space
from textnets.errors import UserError, redact
from textnets.models.kinds import recipes


@pytest.mark.parametrize("kind", recipes())
def test_every_recipe_loads(kind):
    assert load_settings(kind).model.kind == kind


@pytest.mark.parametrize(
    "file", sorted(ROOT.glob("tune_spaces/*.yaml")), ids=lambda file: file.name
)
def test_every_space_loads_by_name_and_by_path(file):
    assert load_space(file.stem) == load_space(file)
    assert "train.lr" in load_space(file).searched


def test_order_is_defaults_then_file_then_overrides(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(
        "recipe: densenet\nmodel: {growth_rate: 8}\ntrain.lr: 1e-2\ntrain.max_steps: 5\n"
    )
    settings = load_settings(file, parse_overrides(["model.growth_rate=4", "train.epochs=3"]))
    assert (settings.model.growth_rate, settings.train.lr, settings.train.batch_size) == (
        4,
        0.01,
        512,
    )
    assert (settings.train.epochs, settings.train.max_steps) == (3, None)


def test_an_override_pins_a_searched_key():
    space = load_space("char_lstm", {"model.num_units": 8, "num_samples": 2})
    assert list(space.searched) == ["train.seq_length", "train.lr"]
    assert (space.settings().model.num_units, space.num_samples) == (8, 2)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"model.growthrate": 1}, "Did you mean model.growth_rate"),
        ({"train.batch_size": 0}, "train.batch_size cannot be 0"),
        ({"train.lr": float("inf")}, "train.lr cannot be inf"),
        ({"features.kind": "tokens"}, "tfidf or word2vec"),
        ({"model.growth_rate": [8, -1]}, "cannot be -1"),
        ({"model.growth_rate": {"uniform": [8, 16]}}, "whole number"),
        ({"train.lr": {"loguniform": [0, 1]}}, "above 0"),
        ({"train.lr": {"normal": [0, 1]}}, "cannot search"),
        ({"train.epochs": [1, 2]}, "cannot be searched"),
        ({"train.metric": "macro_f"}, "Did you mean macro_f1"),
        ({"train.metric": ["loss", "accuracy"]}, "cannot be searched"),
        ({"num_sample": 3}, "Did you mean num_samples"),
    ],
)
def test_the_whole_space_is_checked(overrides, message):
    with pytest.raises(UserError, match=message):
        load_space("densenet", overrides)


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("postgresql://me:p@ss@db/x", "postgresql://***@db/x"),
        ("s3://KEY:se/cret@bucket/a?region=x", "s3://***@bucket/a?region=x"),
        ("https://host/a?X-Amz-Signature=abc&b=1", "https://host/a?X-Amz-Signature=***&b=1"),
        ("http://host:5000/a models:/lm@champion", "http://host:5000/a models:/lm@champion"),
    ],
)
def test_credentials_are_hidden(uri, shown):
    assert redact(uri) == shown


def test_every_combination_is_offered_once():
    space = load_space(
        "char-lstm", {"model.num_units": [8, 16], "train.seq_length": {"int": [4, 6]}}
    )
    space = replace(
        space, searched={k: space.searched[k] for k in ("model.num_units", "train.seq_length")}
    )
    tried, near = [], {"model.num_units": 16, "train.seq_length": 6}
    while values := space.untried(tried, near):
        tried.append(values)
    assert len({tuple(values.values()) for values in tried}) == len(tried) == 6
