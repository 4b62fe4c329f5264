"""Choosing the champion: comparing two versions fairly, and moving the alias to the better."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from itertools import compress

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from textnets.bundle import Model, learned_texts, probeable_of, task_of
from textnets.corpus.copies import Signature, find_learned, signatures_of
from textnets.corpus.learned import FEWEST_UNSEEN_ROWS, LearnedTexts
from textnets.errors import UserError
from textnets.io.rows import Row
from textnets.io.storage import cache_key
from textnets.models.tasks import Metric
from textnets.registry.store import Store
from textnets.registry.versions import CHAMPION, aliases_of, all_versions, load_version, move_alias
from textnets.training.tasks import training_task

logger = logging.getLogger(__name__)


ValidationRows = Callable[[], Sequence[Row]]  # gives none if they are no longer at hand
SETTLED = "textnets.settled"  # the newest version's number when this one's bid for champion ended

Compare = Callable[[ModelVersion], str | None]  # from the champion to the reason why it stays


def scored_on(model: Model) -> str | None:
    """A key that two models share only if their own scores can be compared."""
    facts = model.provenance
    if not facts.validation:
        return None
    units = facts.source and (facts.source.fingerprint, facts.source.site)
    watched = facts.watched and model.settings.watched_concept and asdict(facts.watched)
    rows = facts.validation.fingerprint, facts.validation.folds
    return cache_key([facts.metric, rows, units, watched or None])


def reason_from_scores(metric: Metric, held: float, new: float) -> str | None:
    if metric.signed(new) > metric.signed(held):
        return None
    return f"its {metric.name} of {held:.4f} is at least as good as {new:.4f}"


def _why_incomparable(champion: Model, model: Model) -> str | None:
    if model.provenance.metric is None:
        return "this version has no score to compare"
    if task_of(champion) is not task_of(model):
        return f"it is a {task_of(champion).name}, and this is a {task_of(model).name}"
    old, new = champion.provenance.source, model.provenance.source
    if old and new and champion.source and model.source:
        is_same = model.source.has_weights_of(champion.source)
        if not is_same or old.site != new.site:
            return "it was scored on another source's units"
    return None


def _may_score(learned: LearnedTexts, rows: Sequence[Signature], with_folds: bool) -> np.ndarray:
    has_fold = np.isin([row.key for row in rows], learned.fold_keys)
    return ~find_learned(rows, learned) | (has_fold & with_folds)


def _rescored(champion: Model, model: Model, rows: Sequence[Row]) -> str | None:
    metric, concept = model.settings.metric, model.settings.watched_concept
    models, learned = (champion, model), (learned_texts(champion), learned_texts(model))
    signatures = signatures_of(rows)
    may_score = [_may_score(own, signatures, with_folds=not concept) for own in learned]
    common = list(compress(rows, may_score[0] & may_score[1]))
    if len(common) < min(FEWEST_UNSEEN_ROWS, len(rows) / 2):
        return f"only {len(common)} validation rows are new to both, which is too few to compare"
    logger.info("Scoring both this model and the champion on %s rows.", f"{len(common):,}")
    if concept and (watched := model.provenance.watched):
        from textnets.probing.watching import Watch

        watch = Watch.of_rows(watched.concepts.values(), common)
        scores = [watch.metrics(probeable_of(own)) for own in models]
    else:
        task = training_task(model.settings)
        scores = [task.score(own, common, x) for own, x in zip(models, learned, strict=True)]
    held, new = (own[metric.name] for own in scores)
    if not (reason := reason_from_scores(metric, held, new)):
        logger.info("Its %s is %.4f there, and the champion's %.4f.", metric.name, new, held)
        return None
    if learned[0].unknown:
        return f"on {len(common):,} validation rows, which it may have learned from, {reason}"
    return f"on the {len(common):,} validation rows that are new to both, {reason}"


def compare(store: Store, model: Model, rows: ValidationRows, holder: ModelVersion) -> str | None:
    """Returns the reason why `holder` stays the champion, or None if `model` is better."""
    try:
        champion, metric = load_version(store, holder), model.settings.metric
        if reason := _why_incomparable(champion, model):
            return reason
        if (key := scored_on(model)) and key == scored_on(champion):
            held, new = (own.provenance.metrics[metric.name] for own in (champion, model))
            return reason_from_scores(metric, held, new)
        if not (listed := rows()):
            return "it was scored on other rows, and this version's own are not at hand"
        return _rescored(champion, model, listed)
    except UserError as error:
        return f"it could not be scored on this version's rows ({str(error).rstrip('.')})"


def score_tags(model: Model) -> dict[str, str]:
    metric = model.settings.metric
    return {
        "metric": metric.name,
        "higher_is_better": str(metric.higher_is_better),
        "score": repr(model.provenance.metrics[metric.name]),
        "scored_on": scored_on(model) or "",
    }


def _tags_compare(first: ModelVersion, second: ModelVersion) -> bool:
    key = first.tags.get("scored_on")
    return bool(key) and key == second.tags.get("scored_on")


def _reason_from_tags(holder: ModelVersion, challenger: ModelVersion) -> str | None:
    tags = challenger.tags
    metric = Metric(tags["metric"], tags["higher_is_better"] == "True")
    return reason_from_scores(metric, float(holder.tags["score"]), float(tags["score"]))


def _settled_before_open_bids(versions: list[ModelVersion]) -> set[int]:
    """Returns the versions whose promotion finished before any unfinished one started.

    No unfinished promotion can have undone their move of the alias.
    """
    still_open = [int(v.version) for v in versions if "score" in v.tags and SETTLED not in v.tags]
    oldest = min(still_open, default=math.inf)
    return {int(v.version) for v in versions if SETTLED in v.tags and int(v.tags[SETTLED]) < oldest}


def _move_champion(store: Store, version: ModelVersion, settled: set[int]) -> None:
    """MLflow has no compare-and-set, so a move may undo that of a better run that is finishing at
    the same time. Each move is therefore followed by a look at the bids that overlap with it."""
    better: ModelVersion | None = version
    while (latest := better) is not None:
        move_alias(store, version.name, CHAMPION, str(latest.version))
        rivals = (v for v in all_versions(store, version.name) if int(v.version) not in settled)
        better = next(
            (v for v in rivals if _tags_compare(latest, v) and not _reason_from_tags(latest, v)),
            None,
        )


def promote_if_better(store: Store, version: ModelVersion, compare: Compare) -> str | None:
    """Makes `version` the champion if it is better. Otherwise says why not, and how to overrule.

    `compare` is asked only where the two versions' own scores are from different rows.
    """
    client, name, number = store.client, version.name, str(version.version)
    settled = _settled_before_open_bids(all_versions(store, name))
    judged, reason = None, None
    # Scoring a champion takes time, in which another version may become the champion.
    while (held := aliases_of(store, name).get(CHAMPION)) != number and not reason:
        if held == judged:
            _move_champion(store, version, settled)
            judged = number
            continue
        judged, holder = held, client.get_model_version(name, str(held))
        is_alike = _tags_compare(holder, version)
        reason = _reason_from_tags(holder, version) if is_alike else compare(holder)
    newest = str(all_versions(store, name)[-1].version)
    client.set_model_version_tag(name, number, SETTLED, newest)
    return reason and (
        f"The champion is still version {judged}: {reason}. "
        f"To promote this one anyway: textnets models promote {name}/{number}"
    )
