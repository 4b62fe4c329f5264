"""Grouping clauses that say the same thing. Nothing here reads a rating or a label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from textnets.models.themes.reader import unit_length
from textnets.theming.names import EMPTY_WORDS

MOST_CLUSTERED, LEAST_CLUSTER, REFINEMENTS = 4000, 5, 8
LEAST_SIMILARITY = 0.4  # of a clause to its centre
LEAST_COHERENCE = 0.5
# Two clusters are merged if they are at least this similar, and then at least this coherent.
MERGING_RULES = ((0.5, 0.6), (0.65, 0.55))
SIMILARITY_BESIDE_A_WORD, SHARED_WORD_SHARE, COMMON_SHARE = 0.4, 0.3, 0.1
STEM_CHARS, KEY_WORD_SHARE = 4, 0.7
FINENESS = 1.5  # times the root of the number of clauses gives the number of small clusters


class Cluster(NamedTuple):
    centres: np.ndarray
    members: np.ndarray
    total: np.ndarray  # of its members' vectors

    @property
    def direction(self) -> np.ndarray:
        return unit_length(self.total)

    @property
    def coherence(self) -> float:
        """Returns its members' mean similarity to their mean."""
        return float(np.linalg.norm(self.total)) / len(self.members)


def _joined(parts: Sequence[Cluster]) -> Cluster:
    centres, members, totals = zip(*parts, strict=True)
    return Cluster(np.vstack(centres), np.concatenate(members), np.sum(totals, axis=0))


def _stems_of(words: Iterable[str]) -> set[str]:
    return {word[:STEM_CHARS] for word in words}


class Stems(NamedTuple):
    counts: Counter[str]  # of the clauses that have each
    clauses: int

    @classmethod
    def of(cls, clauses: Sequence[Iterable[str]]) -> "Stems":
        return cls(Counter(x for own in clauses for x in _stems_of(own)), len(clauses))


def _small_clusters(vectors: np.ndarray, most: int, seed: int) -> list[Cluster]:
    """Ward's method starts k-means, which then depends little on the seed."""
    sample = np.random.default_rng(seed).permutation(len(vectors))[:MOST_CLUSTERED]
    count = int(np.clip(FINENESS * len(vectors) ** 0.5, 1, most))
    groups = fcluster(linkage(vectors[sample], "ward"), count, "maxclust")
    members = [sample[groups == group] for group in np.unique(groups)]
    for _ in range(REFINEMENTS):
        centres = unit_length(np.array([vectors[own].sum(0) for own in members]))
        similarities = vectors @ centres.T
        nearest = np.where(similarities.max(1) >= LEAST_SIMILARITY, similarities.argmax(1), -1)
        if not (members := [np.flatnonzero(nearest == at) for at in np.unique(nearest) if at >= 0]):
            break
    totals = [vectors[own].sum(0) for own in members]
    return [Cluster(unit_length(x)[None], own, x) for own, x in zip(members, totals, strict=True)]


def _merged_by_meaning(
    clusters: list[Cluster], words: np.ndarray, everywhere: Stems
) -> list[Cluster]:
    """Joins the two nearest clusters again and again, while the result stays coherent or both
    keep using one uncommon word."""

    def usual_stems(cluster: Cluster) -> set[str]:
        counts = Counter(x for own in words[cluster.members] for x in _stems_of(own - EMPTY_WORDS))
        usual = (x for x, n in counts.items() if n >= SHARED_WORD_SHARE * len(cluster.members))
        return {x for x in usual if everywhere.counts[x] < COMMON_SHARE * everywhere.clauses}

    usual = list(map(usual_stems, clusters))
    while len(clusters) > 1:
        totals = np.array([own.total for own in clusters])
        sizes = np.array([len(own.members) for own in clusters])
        similarities = np.triu(unit_length(totals) @ unit_length(totals).T, 1)
        coherences = np.linalg.norm(totals[:, None] + totals, axis=2) / (sizes[:, None] + sizes)
        share_a_word = np.array([[bool(first & second) for second in usual] for first in usual])
        similarities *= np.any(
            [(similarities >= near) & (coherences >= tight) for near, tight in MERGING_RULES], 0
        ) | (
            share_a_word
            & (similarities >= SIMILARITY_BESIDE_A_WORD)
            & (coherences >= LEAST_COHERENCE)
        )
        if not similarities.any():
            break
        pair = np.unravel_index(similarities.argmax(), similarities.shape)
        rest = [own for at, own in enumerate(clusters) if at not in pair]
        clusters = [*rest, _joined([clusters[at] for at in pair])]
        usual = [
            *(own for at, own in enumerate(usual) if at not in pair),
            usual_stems(clusters[-1]),
        ]
    return clusters


def _merged_by_word(clusters: list[Cluster], words: np.ndarray, everywhere: Stems) -> list[Cluster]:
    """Joins clusters that share a word which few other clauses have.

    An encoder sets "the lid leaks" apart from "the valve leaks", although the fault is the same.
    """
    counts = [Counter(x for at in own.members for x in _stems_of(words[at])) for own in clusters]
    waiting, merged = set(range(len(clusters))), []
    for stem, _ in sorted(sum(counts, Counter[str]()).items(), key=lambda x: (-x[1], x[0])):
        having = [
            at for at in waiting if counts[at][stem] >= KEY_WORD_SHARE * len(clusters[at].members)
        ]
        if (
            having
            and sum(counts[at][stem] for at in having) >= KEY_WORD_SHARE * everywhere.counts[stem]
        ):
            merged.append(_joined([clusters[at] for at in having]))
            waiting -= set(having)
    return merged + [clusters[at] for at in waiting]


def clusters_of(
    words: np.ndarray, vectors: np.ndarray, everywhere: Stems, most: int, seed: int
) -> list[Cluster]:
    """`everywhere` is of all clauses, whatever their tone. The largest is first."""
    if len(vectors) < LEAST_CLUSTER:
        return []
    merged = _merged_by_meaning(_small_clusters(vectors, most, seed), words, everywhere)
    merged = _merged_by_word(merged, words, everywhere)
    large = (own for own in merged if len(own.members) >= LEAST_CLUSTER)
    return sorted(large, key=lambda own: -len(own.members))
