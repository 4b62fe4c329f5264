"""A stage's settings: the user's come before the plan's, and those before the space's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from textnets.config.recipes import flatten, keys_of, layered, load_settings
from textnets.config.spaces import Space, load_space
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.models.kinds import kind_named
from textnets.models.settings import BUDGET_KEYS, Settings, Values
from textnets.models.tasks import LABEL, NEXT_BYTE
from textnets.pipeline.planner import CorpusSize, UserConstraints, Work
from textnets.planning.costs import SPARE_STEPS, trains_vectors
from textnets.runs.record import TrialResult
from textnets.runs.sweep_report import best_values
from textnets.training.plan import Plan

UNITS = "model.num_units"
THESIS_SPACE, TOKENS = "densenet", "token-densenet"
PREFIXES = (
    "lm",
    "lm-sweep",
    "lm-final",
    "classifier",
    "classifier-sweep",
    "classifier-final",
    "token-classifier",
    "supervised",
    "dictionary",
)


def _under(settings: Values, prefix: str) -> Values:
    return {
        k.removeprefix(f"{prefix}."): x for k, x in settings.items() if k.startswith(f"{prefix}.")
    }


def _common(settings: Values) -> Values:
    """Returns the settings that suit a model whatever its kind and size."""
    return {k: x for k, x in settings.items() if k in ("train.max_steps", "train.seed")}


def _for_tokens(settings: Values, encoder: str | None) -> Values:
    if encoder and not encoder.startswith("hf:"):
        raise UserError(
            f"--encoder takes a Hugging Face model, as hf:NAME. Try --themes-encoder {encoder}."
        )
    values = _common(settings) | ({"features.vectors": encoder} if encoder else {})
    load_settings(TOKENS, values := layered(values, _under(settings, "token-classifier")))
    return values


@dataclass(frozen=True)
class Family:
    """A space, and the user's settings for its sweep and for its final run."""

    space: PathLike
    for_sweep: Values
    for_final: Values

    def sweep(self, planned: Values) -> Space:
        """What a space's own file says also comes before the plan, except for a budget."""
        own = load_space(self.space, self.for_sweep).written - {*BUDGET_KEYS, UNITS}
        kept = {key: value for key, value in planned.items() if key not in own}
        return load_space(self.space, layered(kept, self.for_sweep))

    def final(self, swept: Space, best: TrialResult, planned: Values) -> Space:
        values = layered(best_values(swept, best) | planned, self.for_final)
        return Space.of_recipe(values.pop("recipe"), values)


@dataclass(frozen=True)
class Recipes:
    lm: Family
    classifier: Family
    for_dictionary: Values
    for_supervised: Values
    for_tokens: Values | None  # None if the user's own classifier space is to give the champion

    @classmethod
    def of(
        cls,
        lm_space: PathLike,
        classifier_space: PathLike,
        given: Mapping[str, object],
        encoder: str | None = None,
    ) -> "Recipes":
        """A key without a stage's prefix goes to every stage that knows it."""
        settings, spaces = flatten(given), {"lm": lm_space, "classifier": classifier_space}
        kinds = {name: load_space(space).settings().kind for name, space in spaces.items()}
        if (kinds["lm"].task, kinds["classifier"].task) != (NEXT_BYTE, LABEL):
            raise UserError(
                "--lm-space takes a language model's space, and --classifier-space a classifier's."
            )
        plain = {k: x for k, x in settings.items() if k.partition(".")[0] not in PREFIXES}
        own = {k for k in keys_of(kind_named("dictionary")) if k.startswith("model.")} - {
            "model.kind"
        }
        for_dictionary = {k: x for k, x in plain.items() if k in (*own, "train.max_steps")}
        known = own.union(*map(keys_of, kinds.values()))

        def family(name: str) -> Family:
            # A key that no stage knows goes to both, to be refused.
            shared = {k: x for k, x in plain.items() if k in keys_of(kinds[name]) or k not in known}
            both = layered(shared, _under(settings, name))
            pinned = {
                k: x
                for k, x in both.items()
                if k != "num_samples" and not isinstance(x, list | dict)
            }
            for_sweep = layered(both, _under(settings, f"{name}-sweep"))
            for_final = layered(pinned, _under(settings, f"{name}-final"))
            load_space(spaces[name], for_sweep)
            load_space(spaces[name], for_final)
            return Family(spaces[name], for_sweep, for_final)

        for_dictionary = layered(for_dictionary, _under(settings, "dictionary"))
        load_settings("dictionary", for_dictionary)
        for_supervised = layered(_common(settings), _under(settings, "supervised"))
        load_settings(kinds["lm"].name, for_supervised)
        for_tokens = _for_tokens(settings, encoder) if classifier_space == THESIS_SPACE else None
        return cls(family("lm"), family("classifier"), for_dictionary, for_supervised, for_tokens)

    def usual_lm(self, units: int) -> Settings:
        space = self.lm.sweep({})
        has_width = UNITS in keys_of(space.settings().kind)
        return space.settings(space.defaults() | ({UNITS: units} if has_width else {}))

    def usual_classifier(self) -> Settings:
        space = self.classifier.sweep(self.classifier_features())
        return space.settings(space.defaults())

    def classifier_features(self) -> Values:
        """Glaser 2018 found word vectors better than TF-IDF for the networks."""
        settings = self.classifier.sweep({}).settings()
        is_open = "word2vec" in settings.kind.reads and not settings.source_key
        return {"features.kind": "word2vec"} if is_open and not settings.kind.estimator else {}

    def constraints(self, size: CorpusSize) -> UserConstraints:
        spaces = {"lm": self.lm.sweep({}), "classifier": self.classifier.sweep({})}
        usual = self.usual_classifier()
        assert usual.features

        def passes(settings: Settings) -> float:
            plan = Plan.of(settings, size.training_rows, size.training_bytes)
            return plan.steps * plan.bytes_per_step / size.training_bytes

        return UserConstraints(
            {stage: space.num_samples for stage, space in spaces.items()},
            tuple(stage for stage, space in spaces.items() if "num_samples" in space.written),
            self.lm.for_final.get(UNITS),
            passes(load_settings(usual.kind.name)),
            usual.features.kind,
            trains_vectors(usual),
            bool(usual.kind.probeable),
            passes(load_settings(TOKENS, self.for_tokens or {})),
        )


def trial_budget(work: Work, sweep: str) -> Values:
    most = math.ceil(work.sizes[sweep]["trial_bytes"] * (SPARE_STEPS if work.is_timed else 1))
    return {"num_samples": work.stages[sweep].trials, "train.max_bytes": most}
