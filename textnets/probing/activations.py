"""Reading a model's units for documents, in parts that are then put back together."""

from collections.abc import Sequence

import numpy as np

from textnets.models.probeable import Activations, Features, Probeable, has_positions
from textnets.probing.documents import Document


def extract(
    model: Probeable, documents: Sequence[Document], positions: Sequence[np.ndarray]
) -> Activations:
    """`positions` lists, for each document, where to record the units as well."""
    cleaned = has_positions(model)
    return model.read([d.text if cleaned else d.raw for d in documents], positions)


def join_activations(
    parts: Sequence[Activations], document_rows: np.ndarray, position_rows: np.ndarray
) -> Activations:
    """The parts end to end, and of that the given rows."""

    def join(features: list[Features], rows: np.ndarray) -> Features:
        return {name: np.concatenate([f[name] for f in features])[rows] for name in features[0]}

    return Activations(
        join([part.of_documents for part in parts], document_rows),
        join([part.of_positions for part in parts], position_rows),
    )
