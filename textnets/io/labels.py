"""When two spellings are one label."""

import logging
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping

logger = logging.getLogger(__name__)

MOST_NAMED = 20


def label_key(label: str) -> str:
    """The same for labels that differ only in case, spacing or Unicode form, or as 1 and 1.0."""
    normal = unicodedata.normalize("NFKC", label).replace("\ufe0f", "")
    visible = "".join(c for c in normal if unicodedata.category(c) != "Cf")
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(visible.casefold().split()))


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """Maps each label that has a commoner spelling to that one, and says so."""
    spellings = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], len(label), label)):
        spellings[label_key(label)].append(label)
    merged = {other: usual for usual, *others in spellings.values() for other in others}
    if merged:
        logger.info("Reading the label %s. --exact-labels keeps them apart.", respellings(merged))
    return merged


def respellings(spellings: Mapping[str, str]) -> str:
    pairs = [f"{other!r} as {usual!r}" for other, usual in spellings.items()]
    more = f" and {len(pairs) - MOST_NAMED:,} more" if len(pairs) > MOST_NAMED else ""
    return ", ".join(pairs[:MOST_NAMED]) + more


def has_lookalikes(labels: Iterable[str]) -> bool:
    distinct = set(labels)
    return len(set(map(label_key, distinct))) < len(distinct)


def known_spellings(labels: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Maps each of `labels` that is among `known`, in whatever spelling, to the known spelling."""
    exact = set(known)
    by_key = {label_key(label): label for label in sorted(exact)}
    return {
        label: label if label in exact else by_key[label_key(label)]
        for label in labels
        if label_key(label) in by_key
    }
