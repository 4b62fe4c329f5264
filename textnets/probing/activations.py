"""Reading the units of a model and its untrained copy, in parts that are then put together."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from textnets.models.probeable import Activations, Features, Probeable, has_positions
from textnets.probing.documents import Document

WIDE = 16_384  # units in all the sites read, above which they are kept in half precision
Batch = tuple[Sequence[Document], Sequence[np.ndarray]]  # and the positions to read in each


def texts_for(model: Probeable, documents: Sequence[Document]) -> list[str]:
    cleaned = has_positions(model)
    return [document.text if cleaned else document.raw for document in documents]


def bytes_for_a_row(model: Probeable, sites: Sequence[str]) -> int:
    """To keep these sites of both models. A sparse one takes little, but is read whole."""
    widths = [model.sites[s].width // (8 if model.sites[s].sparse else 1) for s in sites]
    return 2 * sum(widths) * (2 if sum(widths) > WIDE else 4)


class Extractor:
    def __init__(self, model: Probeable, sites: Sequence[str]) -> None:
        self.models, self.sites = (model, model.untrained()), {s: model.sites[s] for s in sites}

    def _compact(self, features: Features) -> Features:
        is_wide = sum(x.shape[1] for x in features.values()) > WIDE
        largest = np.finfo(np.float16).max

        def compact(name: str, x: np.ndarray) -> Any:
            if self.sites[name].sparse:
                return scipy.sparse.csr_matrix(x)
            return x.clip(-largest, largest).astype(np.float16) if is_wide else x

        return {name: compact(name, x) for name, x in features.items()}

    def __call__(self, batch: Batch) -> tuple[Activations, ...]:
        found = (m.read(texts_for(m, batch[0]), batch[1], list(self.sites)) for m in self.models)
        return tuple(
            Activations(self._compact(a.of_documents), self._compact(a.of_positions)) for a in found
        )


def join_activations(
    parts: Sequence[Activations], document_rows: np.ndarray, position_rows: np.ndarray
) -> Activations:
    """The parts end to end, and of that the given rows. It empties them, to save memory."""

    def join(features: list[Features], rows: np.ndarray) -> Features:
        stack = {True: scipy.sparse.vstack, False: np.concatenate}
        return {
            name: stack[scipy.sparse.issparse(features[0][name])]([f.pop(name) for f in features])[
                rows
            ]
            for name in list(features[0])
        }

    return Activations(
        join([part.of_documents for part in parts], document_rows),
        join([part.of_positions for part in parts], position_rows),
    )
