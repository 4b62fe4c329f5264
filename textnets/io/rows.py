"""One text with what is known about it, whether it comes from a file or from a corpus."""

from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple


class Row(NamedTuple):
    text: str
    label: str | None = None
    rating: float | None = None
    text_labels: list[str] | None = None  # of a text with several, or in a multi-label corpus
    group: str | None = None  # such as its author or product
    date: datetime | None = None  # in UTC if the file named a time zone, and with none attached
    kept: dict[str, str] | None = None  # the other columns that the user asked to keep

    @property
    def labels(self) -> list[str] | None:
        """Returns what a classifier learns of the row, or None if the row is unlabelled."""
        return self.text_labels if self.label is None else [self.label]

    def respelled(self, spellings: Mapping[str, str]) -> "Row":
        several = self.text_labels and sorted({spellings.get(x, x) for x in self.text_labels})
        return self._replace(
            label=self.label and spellings.get(self.label, self.label), text_labels=several
        )
