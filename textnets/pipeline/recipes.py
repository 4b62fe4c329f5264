"""Each training stage's settings: the user's, over the plan's, over the space's or the winner's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from textnets.config.recipes import flatten, keys_of, layered, load_settings
from textnets.config.spaces import Space, load_space
from textnets.corpus.manifest import Corpus
from textnets.errors import UserError
from textnets.io.storage import PathLike
from textnets.models.kinds import kind_named
from textnets.models.settings import BUDGET_KEYS, Settings, Values
from textnets.models.tasks import LABEL, NEXT_BYTE
from textnets.pipeline.planner import (
    CLASSIFIER,
    CLASSIFIER_SWEEP,
    LANGUAGE_MODEL,
    LM_SWEEP,
    CorpusSize,
    Wishes,
    Work,
)
from textnets.runs.forecast import SPARE_STEPS, trains_vectors
from textnets.runs.record import TrialResult
from textnets.runs.sweep_report import best_values
from textnets.training.plan import Plan, batch_for_rows

UNITS = "model.num_units"
PREFIXES = (
    "lm",
    "lm-sweep",
    "lm-final",
    "classifier",
    "classifier-sweep",
    "classifier-final",
    "dictionary",
)


def _under(settings: Values, prefix: str) -> Values:
    return {
        k.removeprefix(f"{prefix}."): x for k, x in settings.items() if k.startswith(f"{prefix}.")
    }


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

    @classmethod
    def of(
        cls, lm_space: PathLike, classifier_space: PathLike, given: Mapping[str, object]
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
        return cls(family("lm"), family("classifier"), for_dictionary)

    def usual_lm(self, units: int) -> Settings:
        space = self.lm.sweep({})
        has_width = UNITS in keys_of(space.settings().kind)
        return space.settings(space.defaults() | ({UNITS: units} if has_width else {}))

    def usual_classifier(self) -> Settings:
        space = self.classifier.sweep(self._features())
        return space.settings(space.defaults())

    def _features(self) -> Values:
        """Glaser 2018 found word vectors better than TF-IDF for the networks."""
        settings = self.classifier.sweep({}).settings()
        is_open = "word2vec" in settings.kind.reads and not settings.source_key
        return {"features.kind": "word2vec"} if is_open and not settings.kind.estimator else {}

    def wishes(self, size: CorpusSize) -> Wishes:
        spaces = {LM_SWEEP: self.lm.sweep({}), CLASSIFIER_SWEEP: self.classifier.sweep({})}
        usual = self.usual_classifier()
        plan = Plan.of(load_settings(usual.kind.name), size.training_rows, size.training_bytes)
        assert usual.features
        return Wishes(
            {stage: space.num_samples for stage, space in spaces.items()},
            tuple(stage for stage, space in spaces.items() if "num_samples" in space.written),
            self.lm.for_final.get(UNITS),
            plan.steps * plan.bytes_per_step / size.training_bytes,
            usual.features.kind,
            trains_vectors(usual),
        )

    def lm_sweep(self, work: Work) -> Space:
        planned = _trials(work, LM_SWEEP)
        if (widths := self.lm.sweep({}).searched.get(UNITS)) and widths.kind == "choice":
            # A trial that is much wider than the final model would hardly get started.
            narrowest = sorted(widths.values)[:2]
            widest = 2 * (work.swept_units or work.units)
            planned[UNITS] = [w for w in widths.values if w <= widest or w in narrowest]
        return self.lm.sweep(planned)

    def lm_final(self, work: Work, best: TrialResult, corpus: Corpus) -> Space:
        swept, size = self.lm_sweep(work), sum(shard.bytes for shard in corpus.shards("train"))
        won = swept.settings(best.settings)
        # Time usually ends the run first, so the batch follows the forecast and not this limit.
        planned: Values = {"train.max_bytes": math.ceil(work.passes * size)}
        if not self.lm.for_final.keys() & set(BUDGET_KEYS):
            forecast = replace(
                won.train, max_steps=None, max_bytes=work.stages[LANGUAGE_MODEL].bytes
            )
            planned["train.batch_size"] = Plan.of(replace(won, train=forecast), 1, size).batch_size
        if UNITS not in keys_of(won.kind):
            return self.lm.final(swept, best, planned)
        # The best rate falls with the width, so it carries over as a multiple of the usual one.
        wide = swept.settings(best.settings | {UNITS: work.units})
        usual = [own.kind.default_lr(own.model, own.train.optimizer) for own in (won, wide)]
        rate = {"train.lr": won.train.lr * usual[1] / usual[0]} if won.train.lr else {}
        return self.lm.final(swept, best, planned | rate | {UNITS: work.units})

    def classifier_sweep(self, work: Work, corpus: Corpus) -> Space:
        planned = _trials(work, CLASSIFIER_SWEEP) | self._features()
        planned |= {
            "train.validation_rows": work.validation_rows,
            "features.fit_bytes": work.fit_bytes,
        }
        if work.classifier_rows < 0.8 * corpus.rows("train"):
            planned["train.data_fraction"] = work.classifier_rows / corpus.rows("train")
        usual = self.usual_classifier()
        if (
            usual.train.batch_size and not usual.kind.estimator
        ):  # The thesis's is for far more steps.
            rows = work.stages[CLASSIFIER].share_of_corpus * corpus.rows("train")
            planned["train.batch_size"] = min(batch_for_rows(rows / 4), usual.train.batch_size)
        return self.classifier.sweep(planned)

    def classifier_final(self, work: Work, corpus: Corpus, best: TrialResult) -> Space:
        planned = {} if work.is_timed else {"train.epochs": 1}
        return self.classifier.final(self.classifier_sweep(work, corpus), best, planned)

    def dictionary(self, work: Work, source: str) -> Space:
        planned = {"model.max_rows": work.dictionary_rows}
        return Space.of_recipe(
            "dictionary", planned | self.for_dictionary | {"model.source": source}
        )


def _trials(work: Work, stage: str) -> Values:
    most = math.ceil(work.trial_bytes[stage] * (SPARE_STEPS if work.is_timed else 1))
    return {"num_samples": work.stages[stage].trials, "train.max_bytes": most}
