"""A search space: a recipe in which some keys hold a range or a list of choices."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import textnets
from textnets.config.recipes import (
    TEACHER,
    as_number,
    build_settings,
    flatten,
    layered,
    read_values,
    users_values,
    with_defaults,
)
from textnets.errors import UserError, suggest
from textnets.io.storage import PathLike
from textnets.models.settings import BUDGET_KEYS, Settings, Values

logger = logging.getLogger(__name__)

RANGES = ("uniform", "loguniform", "int")


@dataclass(frozen=True)
class Dimension:
    kind: str  # "choice", or one of RANGES
    values: list[Any]  # the choices, or the two ends

    def holds(self, value: Any) -> bool:
        if self.kind == "choice":
            return value in self.values
        return value is not None and self.values[0] <= value <= self.values[1]


def shapes_features(key: str) -> bool:
    of_source = ("model.source", "model.site", "model.per", "model.max_rows")
    return key.startswith("features.") or key in ("train.data_fraction", *of_source)


def _dimension(key: str, given: Any) -> Dimension:
    spec = {"choice": given} if isinstance(given, list) else given
    kind, values = next(iter(spec.items())) if len(spec) == 1 else (None, None)
    if kind not in ("choice", *RANGES) or not isinstance(values, list) or not values:
        raise UserError(
            f"{key}: cannot search {given}. Write {{choice: [a, b, ...]}}, or a range such as "
            f"{{uniform: [low, high]}} with one of {', '.join(RANGES)}."
        )
    values = list(map(as_number, values))
    shared = "model.kind", "train.metric", "train.parent", "train.validation_rows", TEACHER
    if key in (*BUDGET_KEYS, *shared):
        raise UserError(f"{key} cannot be searched: all trials share it. Give it one value.")
    if kind in RANGES:
        numbers = all(isinstance(value, int if kind == "int" else int | float) for value in values)
        if len(values) != 2 or not numbers or values[0] >= values[1]:
            raise UserError(f"{key}: {kind} takes [low, high] with low below high, not {values}.")
        if kind == "loguniform" and values[0] <= 0:
            raise UserError(
                f"{key}: a loguniform range must start above 0. Raise it, or use uniform."
            )
        if shapes_features(key):
            raise UserError(f"{key}: features are fitted before a sweep, so use {{choice: [...]}}.")
    return Dimension(kind, values)


def _dimensions(values: Values) -> dict[str, Dimension]:
    return {key: _dimension(key, x) for key, x in values.items() if isinstance(x, list | dict)}


@dataclass(frozen=True)
class Space:
    """A plain recipe is a space that searches nothing."""

    fixed: Values
    searched: dict[str, Dimension]
    num_samples: int
    written: frozenset[str] = field(compare=False)  # the user's keys, in a file or as overrides
    overridden: frozenset[str]  # of those, the overrides

    @classmethod
    def of_recipe(cls, recipe: PathLike, overrides: Mapping[str, Any] | None = None) -> "Space":
        values = users_values(recipe, overrides)
        space = cls(
            with_defaults(values), {}, 1, frozenset(values), frozenset(flatten(overrides or {}))
        )
        space.settings()
        return space

    def with_values(self, values: Values) -> "Space":
        """A list or a range is searched, and any other value is fixed."""
        dimensions = _dimensions(values)
        searched = {key: d for key, d in self.searched.items() if key not in values} | dimensions
        fixed = {key: x for key, x in layered(self.fixed, values).items() if key not in searched}
        return replace(self, fixed=fixed, searched=searched)

    def settings(self, drawn: Mapping[str, Any] | None = None) -> Settings:
        """With the first value of every dimension that is not in `drawn`."""
        first = {key: dimension.values[0] for key, dimension in self.searched.items()}
        return build_settings(self.fixed | first | dict(drawn or {}))

    def defaults(self) -> Values:
        """The recipe's own values of the searched keys, as far as the space holds them."""
        recipe = with_defaults({"recipe": self.fixed["model.kind"]})
        usual = build_settings(recipe).flat()
        settings = self.settings(
            {k: usual[k] for k, d in self.searched.items() if d.holds(usual.get(k))}
        )
        if usual.get("train.lr") is None:
            usual["train.lr"] = settings.kind.default_lr(settings.model, settings.train.optimizer)
        return {key: usual[key] for key, own in self.searched.items() if own.holds(usual.get(key))}

    def untried(self, tried: Sequence[Values], near: Values) -> Values | None:
        """Values that no trial has had, with few changes to `near`. None if none are left."""

        def choices(key: str, dimension: Dimension) -> list[Any]:
            if dimension.kind == "int":
                low, high = dimension.values
                reach = range(
                    max(low, near[key] - len(tried)), min(high, near[key] + len(tried)) + 1
                )
                return sorted(reach, key=lambda value: abs(value - near[key]))
            return [near[key], *dimension.values] if dimension.kind == "choice" else [near[key]]

        each = itertools.product(*itertools.starmap(choices, self.searched.items()))
        combinations = (dict(zip(self.searched, values, strict=True)) for values in each)
        return next((values for values in combinations if values not in tried), None)

    def feature_variants(self) -> Iterator[Settings]:
        keys = list(filter(shapes_features, self.searched))
        for values in itertools.product(*(self.searched[key].values for key in keys)):
            yield self.settings(dict(zip(keys, values, strict=True)))

    def flat(self) -> Values:
        searched = {key: {d.kind: d.values} for key, d in self.searched.items()}
        return self.settings().flat() | searched | {"num_samples": self.num_samples}

    def check(self) -> None:
        """Every choice and the ends of every range, so that no trial fails on its settings."""
        list(self.feature_variants())
        for key, dimension in self.searched.items():
            drawn = [self.settings({key: value}).flat()[key] for value in dimension.values]
            if dimension.kind in RANGES[:2] and isinstance(drawn[0], int):
                raise UserError(f"{key} is a whole number. Search it with {{int: [low, high]}}.")
        if "train.seq_length" in self.searched and self.fixed.get("train.max_steps"):
            logger.warning(
                "With train.max_steps, longer windows see more text. Prefer train.max_bytes."
            )


def _built_in_spaces() -> dict[str, Path]:
    """They are inside the package in a wheel, and beside it in a checkout."""
    package = Path(textnets.__file__).parent
    files = [*package.with_name("tune_spaces").glob("*.yaml"), *package.glob("tune_spaces/*.yaml")]
    return {file.stem.replace("_", "-"): file for file in files}


def load_space(space: PathLike, overrides: Mapping[str, Any] | None = None) -> Space:
    built_in, given = _built_in_spaces().get(str(space).replace("_", "-")), flatten(overrides or {})
    values = layered(read_values(built_in or space, "space", _built_in_spaces()), given)
    for key in values:
        if "." not in key and key != "num_samples" and "sample" in key:
            raise UserError(f"A space has no setting {key}. {suggest(key, ['num_samples'])}")
    samples = values.pop("num_samples", 12)
    if not isinstance(samples, int) or samples < 1:
        raise UserError(f"num_samples cannot be {samples!r}. Give a whole number from 1 up.")
    searched = _dimensions(values)
    fixed = with_defaults({key: x for key, x in values.items() if key not in searched})
    loaded = Space(
        fixed, searched, samples, frozenset(given if built_in else values), frozenset(given)
    )
    loaded.check()
    return loaded
