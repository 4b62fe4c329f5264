"""What a model made of each row of a corpus."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from textnets.bundle import Model, classifier_of, writer_of
from textnets.corpus.framing import clean
from textnets.corpus.splitting import text_hash
from textnets.models.answers import answers
from textnets.models.network import INFERENCE_ROWS

MISTAKE_CHARS = 300


class Compressed(NamedTuple):
    """A language model's outcome."""

    key: int  # shared by the copies of a text
    bits: float
    size: int


class Labelled(NamedTuple):
    key: int
    true: tuple[str, ...]
    said: tuple[str, ...]
    score: float  # the model's probability that all it said is right
    accepted: tuple[str, ...]  # every label that the text has on any row
    text: str  # kept only for a mistake

    @property
    def is_right(self) -> bool:
        return set(self.true) == set(self.said)


def _labelled(model: Model, records: Sequence[dict[str, Any]], as_sets: bool) -> Iterator[Labelled]:
    shares = model.probabilities([record["text"] for record in records])
    rows = answers(classifier_of(model), torch.from_numpy(shares), model.labels, 1, 0)
    for record, row, own in zip(records, rows, shares, strict=True):
        accepted = tuple(record["text_labels"] or filter(None, [record["label"]]))
        said, score = (row["prediction"],), row["score"]
        if model.multi_label:
            said = tuple(row["prediction"])
            score = round(float(np.where(np.isin(model.labels, said), own, 1 - own).prod()), 6)
        true, text = accepted if as_sets else (record["label"],), record["text"]
        outcome = Labelled(text_hash(text, 0), true, said, score, accepted, "")
        yield outcome if outcome.is_right else outcome._replace(text=text[:MISTAKE_CHARS])


def outcomes_of(
    model: Model, records: Sequence[dict[str, Any]], as_sets: bool = False
) -> list[Any]:
    """A classifier leaves out the rows without labels."""
    if not model.labels:
        bits, sizes = writer_of(model).bits([clean(record["text"]) for record in records])
        keys = (text_hash(record["text"], 0) for record in records)
        return list(map(Compressed, keys, bits.tolist(), sizes.tolist()))
    rows = (r for r in records if r["label"] is not None or r["text_labels"] is not None)
    batches = iter(lambda: list(itertools.islice(rows, 16 * INFERENCE_ROWS)), [])
    return [outcome for batch in batches for outcome in _labelled(model, batch, as_sets)]
