"""Without labels: the units whose values fall most clearly into two groups of documents."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from textnets.probing.documents import Document
from textnets.probing.passages import SHOWN_CHARS

LISTED_UNITS, PASSAGES = 8, 2  # passages for each extreme


def _best_cuts(x: np.ndarray) -> np.ndarray:
    """(2, units): the share of variance that Otsu's cut explains (0.64 if normal), and that cut."""
    ordered, count = np.sort(x, axis=0).astype(np.float64), len(x)
    left = np.arange(1, count)[:, None]
    between = (ordered - ordered.mean(0)).cumsum(0)[:-1] ** 2 / (left * (count - left))
    between[(np.minimum(left, count - left) < count / 50).ravel()] = 0  # not for a few outliers
    around = np.take_along_axis(ordered, between.argmax(0) + np.arange(2)[:, None], 0)
    return np.stack([between.max(0) / (ordered.var(0) + 1e-12), around.mean(0)])


def structured_units(
    site: str, x: np.ndarray, documents: Sequence[Document]
) -> list[dict[str, Any]]:
    structure, cuts = np.hstack(
        [_best_cuts(x[:, at : at + 256]) for at in range(0, x.shape[1], 256)]
    )
    listed = []
    for unit in np.argsort(-structure, kind="stable")[:LISTED_UNITS].tolist():
        ranked = [documents[at].text[:SHOWN_CHARS] for at in np.argsort(x[:, unit], kind="stable")]
        listed.append(
            {
                "unit": unit,
                "feature": site,
                "structure": float(structure[unit]),
                "sign": 1,
                "threshold": float(cuts[unit]),
                "most": ranked[::-1][:PASSAGES],
                "least": ranked[:PASSAGES],
            }
        )
    return listed
