"""Turning a failed allocation into a message that names the settings to lower."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import torch

from textnets.errors import RunError
from textnets.models.settings import Settings

# Only the GPU's allocator has an error of its own.
_NO_MEMORY = re.compile("can't allocate memory|size calculation overflowed|array is too big")


def _with_values(values: dict[str, int]) -> str:
    return " or ".join(f"{key} (now {value:,})" for key, value in values.items())


def _model_sizes(settings: Settings) -> str:
    """The two largest whole numbers among the settings that shape the weights."""
    sizes = {
        key: value
        for key, value in settings.flat().items()
        if key.startswith("model.") and type(value) is int
        if key not in settings.kind.keys_beside_weights
    }
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:2]
    return _with_values({key: sizes[key] for key in largest}) or "features.max_features"


@contextmanager
def _naming_out_of_memory(message: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, MemoryError, ValueError) as error:
        if isinstance(error, torch.OutOfMemoryError | MemoryError) or _NO_MEMORY.search(str(error)):
            raise RunError(message) from error
        raise


def building_model(settings: Settings) -> AbstractContextManager[None]:
    return _naming_out_of_memory(
        f"Out of memory while building the model. Lower {_model_sizes(settings)}."
    )


def using_batches(settings: Settings, batch_size: int, rows: int) -> AbstractContextManager[None]:
    """For work on a batch of `batch_size` rows, of which this worker holds `rows` at a time."""
    batch = {"train.batch_size": batch_size}
    if settings.task.unit == "bytes":
        batch["train.seq_length"] = settings.train.seq_length
    return _naming_out_of_memory(
        f"Out of memory with {rows:,} rows at a time. Lower {_with_values(batch)}; or lower "
        f"train.micro_batch_size (try {max(rows // 2, 1)}), which keeps the batch; or make the "
        f"model smaller through {_model_sizes(settings)}."
    )
