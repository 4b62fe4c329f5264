"""Settings from three layers: a built-in recipe's defaults, a file, and `--set`."""

import re
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import cache
from types import GenericAlias
from typing import Any

import pydantic
import yaml

from textnets.errors import UserError, suggest
from textnets.features.featurizer import FeatureSettings
from textnets.io.numpy_values import plain_setting
from textnets.io.storage import Location, PathLike
from textnets.models.kinds import Kind, recipes
from textnets.models.provenance import SUPERVISE
from textnets.models.settings import BUDGET_KEYS, WATCHED_METRICS, Settings, TrainSettings, Values
from textnets.models.tasks import LABEL, NEXT_BYTE
from textnets.training.loss_terms import all_loss_terms
from textnets.training.loss_terms.supervision import SUPERVISION, USUAL_WEIGHT

SECTIONS = ("model", "train", "features", "loss")
MULTI_LABEL = "train.multi_label"
TEACHER = "features.teacher"
_NOT_YAML = (yaml.YAMLError, ValueError, RecursionError)


def parse_overrides(assignments: Iterable[str]) -> Values:
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UserError(f"--set takes KEY=VALUE, such as train.lr=0.01, not {assignment!r}.")
        try:
            values[key.strip()] = yaml.safe_load(text)
        except _NOT_YAML:
            values[key.strip()] = text
    return values


def flatten(values: Mapping[str, Any]) -> Values:
    """Sections may be nested or dotted."""
    flat: Values = {}
    for key, value in plain_setting(values).items():
        if key in SECTIONS and isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            flat[str(key)] = value
    return flat


def read_values(given: PathLike, what: str, built_in: Iterable[str]) -> Values:
    """A YAML file's. `built_in` are the names to suggest if there is no such file."""
    location = Location.of(given)
    if not location.is_file():
        raise UserError(
            f"{given} is neither a file nor a built-in {what}. {suggest(str(given), built_in)}"
        )
    try:
        values = yaml.safe_load(location.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{location} is not valid YAML. Mend it here: {error}") from error
    except ValueError as error:
        raise UserError(
            f"{location} has a value that looks like a date or a number and is none ({error}). "
            "Mend it, or put it in quotes."
        ) from error
    except RecursionError:
        raise UserError(
            f"{location} is nested too deeply. Write each setting as `train.lr: 0.01`."
        ) from None
    if not isinstance(values, dict):
        raise UserError(f"{location} must hold `key: value` lines, such as `recipe: densenet`.")
    return flatten(values)


def layered(below: Values, above: Values) -> Values:
    """A budget in the upper layer replaces the lower layer's, whichever keys they use."""
    if any(above.get(key) is not None for key in BUDGET_KEYS):
        below = {key: value for key, value in below.items() if key not in BUDGET_KEYS}
    return below | above


def recipe_names() -> dict[str, Kind]:
    return {name: kind for kind in recipes().values() for name in (kind.name, *kind.variants)}


def with_defaults(values: Values) -> Values:
    """`values` over the built-in recipe that they name as `recipe` or `model.kind`."""
    name = values.get("model.kind", values.get("recipe"))
    if not isinstance(name, str) or (name := name.replace("_", "-")) not in recipe_names():
        found = f"There is no recipe {name}" if name else "The file has no line `recipe: NAME`"
        raise UserError(f"{found}. {suggest(str(name), recipe_names())}")
    kind = recipe_names()[name]
    defaults: Values = {"model.kind": kind.name}
    if kind.reads:
        defaults["features.kind"] = kind.reads[0]
    own = {key: value for key, value in values.items() if key not in ("recipe", "model.kind")}
    if own.get("features.encoder") and "encoder" in kind.reads:
        defaults["features.kind"] = "encoder"
    return layered(defaults | dict(kind.recipe) | dict(kind.variants.get(name, {})), own)


def _section_types(kind: Kind) -> dict[str, type]:
    types: dict[str, type] = {"model": kind.settings, "train": TrainSettings}
    return types | {"features": FeatureSettings} if kind.reads else types


def keys_of(kind: Kind) -> set[str]:
    keys = {
        f"{name}.{f.name}" for name, type_ in _section_types(kind).items() for f in fields(type_)
    }
    if kind.estimator:  # scikit-learn has its own optimiser
        unused = "optimizer lr schedule warmup weight_decay clip_norm micro_batch_size parent"
        unused += " precision"
        keys -= {f"train.{name}" for name in unused.split()}
    else:
        keys |= {f"loss.{name}" for name, x in all_loss_terms().items() if kind.task in x.tasks}
    return keys - {*LABEL.train_keys, *NEXT_BYTE.train_keys} | set(kind.task.train_keys)


@cache
def _adapter(type_: type) -> pydantic.TypeAdapter[Any]:
    # In a tuple, because pydantic takes no config for a dataclass itself.
    wrapped: Any = GenericAlias(tuple, type_)
    return pydantic.TypeAdapter(wrapped, config={"allow_inf_nan": False})


def as_number(value: Any) -> Any:
    """YAML reads 1e6 as a string."""
    is_number = isinstance(value, str) and re.fullmatch(r"[-+]?\d*\.?\d+[eE][-+]?\d+", value)
    return float(value) if is_number else value


def build_settings(values: Values) -> Settings:
    kind = recipes()[values["model.kind"]]
    known = keys_of(kind)
    if MULTI_LABEL not in known:  # it comes from the corpus, whatever the model
        values = {key: value for key, value in values.items() if key != MULTI_LABEL}
    if key := min(values.keys() - known, default=None):
        raise UserError(f"{kind.name} has no setting {key}. {suggest(key, known)}")
    if values.get(SUPERVISE):
        values = {f"loss.{SUPERVISION}": USUAL_WEIGHT} | values
    sections = {}
    for name, type_ in (_section_types(kind) | {"loss": dict[str, float]}).items():
        own = {
            k.split(".", 1)[1]: as_number(v) for k, v in values.items() if k.startswith(f"{name}.")
        }
        try:
            (sections[name],) = _adapter(type_).validate_python((own,))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise UserError(
                f"{name}.{first['loc'][1]} cannot be {reprlib.repr(first['input'])}. "
                f"{first['msg']}."
            ) from None
    settings = Settings(**sections)
    if settings.metric not in settings.task.metrics and not settings.watched_concept:
        names = [metric.name.removeprefix("val_") for metric in settings.task.metrics]
        if kind.probeable:
            names += [f"sentiment/{name}" for name in WATCHED_METRICS]
        wanted = settings.metric.name
        raise UserError(
            f"train.metric cannot be {wanted} for {kind.name}. {suggest(wanted, names)}"
        )
    if settings.train.folds == 1:
        raise UserError("train.folds cannot be 1. Give 2 or more, or 0 for no cross-validation.")
    _check_features(settings)
    return settings


def _check_features(settings: Settings) -> None:
    kind, features = settings.kind, settings.features
    if features is None:
        return
    if features.kind not in kind.reads:
        raise UserError(
            f"{kind.name} cannot use {features.kind}. "
            f"Set features.kind to {' or '.join(kind.reads)}."
        )
    if features.kind == "encoder" and not features.encoder:
        raise UserError(
            "features.kind=encoder needs a model. Name one, as in --set "
            "features.encoder=hf:sentence-transformers/all-MiniLM-L6-v2."
        )
    if features.encoder and features.kind not in ("tokens", "encoder"):
        remedy = "Set features.kind=encoder" if "encoder" in kind.reads else "Train svm instead"
        raise UserError(f"{features.kind} uses no encoder. {remedy}, or drop features.encoder.")
    if features.has_static_vectors and features.kind != "tokens":
        raise UserError(
            f"Only token-densenet takes vectors from {features.vectors}. Train that, name the "
            "model in features.encoder instead, or give features.vectors a word2vec file."
        )
    if features.vectors and features.kind == "encoder":
        raise UserError("An encoder uses no word vectors. Drop features.vectors.")
    if features.vectors and features.kind == "tfidf":
        raise UserError(
            "TF-IDF uses no word vectors. Set features.kind=word2vec, or drop features.vectors."
        )


def users_values(recipe: PathLike, overrides: Mapping[str, Any] | None = None) -> Values:
    """What the user wrote, in a file or as overrides."""
    names = recipe_names()
    is_built_in = str(recipe).replace("_", "-") in names
    values = {"recipe": str(recipe)} if is_built_in else read_values(recipe, "recipe", names)
    return layered(values, flatten(overrides or {}))


def load_settings(recipe: PathLike, overrides: Mapping[str, Any] | None = None) -> Settings:
    return build_settings(with_defaults(users_values(recipe, overrides)))
