"""Moving the alias `champion` to a better version, even when several runs finish together."""

import math
from collections.abc import Callable

from mlflow.entities.model_registry import ModelVersion

from textnets.bundle import Model
from textnets.models.tasks import Metric
from textnets.registry.comparison import reason_from_scores, scored_on
from textnets.registry.store import Store
from textnets.registry.versions import CHAMPION, aliases_of, all_versions, move_alias

SETTLED = "textnets.settled"  # the newest version's number when this one's bid for champion ended

Compare = Callable[[ModelVersion], str | None]  # from the champion to the reason why it stays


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
