"""What became of each row that was read, and when so many were skipped that it is an error."""

import logging
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from textnets.errors import UserError
from textnets.io.readers.annotations import DISPUTED, IGNORED, REJECTED
from textnets.io.readers.examples import BLANK, SEVERAL, Reading
from textnets.io.readers.options import FEW_MALFORMED
from textnets.io.readers.records import raw_records
from textnets.io.readers.scales import check_ratings
from textnets.io.rows import Row

logger = logging.getLogger(__name__)

WELL_FORMED = (BLANK, REJECTED, IGNORED, DISPUTED)  # any other reason is malformed


def _remedy(reason: str) -> str:
    if reason == SEVERAL:
        return "Add --multi-label"
    if "label" in reason and "__label__" not in reason:
        return "Give --label-column another column, or the dotted path of a field inside this one"
    if reason.startswith("text"):
        return "Give --text-column another column, or the dotted path of a field inside this one"
    if "fields" in reason:
        return "Check --delimiter and --quotes, or put quotes around texts that hold the delimiter"
    if reason.startswith("invalid") and "JSON" not in reason:
        return "Name the file's encoding with --encoding"
    return "Mend those rows"


@dataclass
class Tally:
    kept: Counter[str] = field(default_factory=Counter)  # by file
    labels: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    malformed: Counter[str] = field(default_factory=Counter)  # by file, as are the rest
    blank: Counter[str] = field(default_factory=Counter)
    ratings: dict[str, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))
    unlabelled: Counter[str] = field(default_factory=Counter)
    undated: Counter[str] = field(default_factory=Counter)
    read: Counter[str] = field(default_factory=Counter)
    first_malformed: dict[str, tuple[int, str]] = field(default_factory=dict)

    def keep(
        self,
        file: str,
        label: str | None,
        rating: float | None = None,
        count: int = 1,
        *,
        is_labelled: bool | None = None,
        is_dated: bool = True,
    ) -> None:
        """Counts rows that are alike. `is_labelled` is for rows whose labels are a set."""
        if not (label is not None if is_labelled is None else is_labelled):
            self.unlabelled[file] += count
        self.undated[file] += count * (not is_dated)
        self.kept[file] += count
        self.read[file] += count
        if rating is not None:
            self.ratings[file][rating] += count
        if label is not None:
            self.labels[label] += count

    def skip(self, file: str, line: int, reason: str) -> None:
        self.skipped[str(reason)] += 1
        self.read[file] += 1
        self.blank[file] += reason == BLANK
        if reason not in WELL_FORMED:
            self.malformed[file] += 1
            self.first_malformed.setdefault(file, (line, reason))

    def examples(self, reading: Reading) -> Iterator[Row]:
        """Reads the file, and counts each of its rows."""
        for line, content in raw_records(reading.layout):
            found = reading.example(content)
            if isinstance(found, str):
                self.skip(reading.name, line, found)
                continue
            self.keep(
                reading.name,
                found.label,
                found.rating,
                is_labelled=found.labels is not None,
                is_dated=found.date is not None,
            )
            self.labels.update(found.text_labels or ())
            yield found

    def without_rating(self, readings: Collection[Reading]) -> int:
        return sum(
            self.kept[r.name] - self.ratings[r.name].total() for r in readings if r.roles.rating
        )

    def without_date(self, readings: Collection[Reading]) -> int:
        return sum(self.undated[reading.name] for reading in readings if reading.roles.date)

    def check_malformed(self, max_malformed: float) -> None:
        for file, count in self.malformed.items():
            line, reason = self.first_malformed[file]
            found = f"{count:,} of {self.read[file]:,} rows of {file} are malformed"
            if count > max(max_malformed * self.read[file], FEW_MALFORMED):
                raise UserError(
                    f"{found}, first at line {line} ({reason}). The limit is {max_malformed:.0%}. "
                    f"{_remedy(reason)}"
                    + (", or raise --max-malformed." if self.kept[file] else ".")
                )
            logger.warning("%s, first at line %d (%s).", found, line, reason)

    def check(
        self, readings: Collection[Reading], max_malformed: float, need_rows: bool = True
    ) -> None:
        """Also says what was left out."""
        self.check_malformed(max_malformed)
        reasons = ", ".join(f"{count:,} ({reason})" for reason, count in self.skipped.items())
        if need_rows and not self.kept:
            remedy = "Choose with --text-column" if self.blank.total() else "Give another file"
            raise UserError(f"The input has no usable rows: {reasons or 'it is empty'}. {remedy}.")
        for reading in (r for r in readings if r.text_is_guessed):
            blank, read = self.blank[reading.name], self.read[reading.name]
            if blank > max(read / 2, FEW_MALFORMED):
                raise UserError(
                    f"{blank:,} of {read:,} rows of {reading.name} have nothing in the column "
                    f"{reading.roles.texts[0]}. Name the text's column with --text-column, even "
                    "if it is this one."
                )
        for reading in (r for r in readings if r.roles.date):
            undated, kept = self.undated[reading.name], self.kept[reading.name]
            if undated > kept / 2:
                raise UserError(
                    f"{undated:,} of {kept:,} rows of {reading.name} have no date in the column "
                    f"{reading.roles.date}. Give --date-column another, or leave the option out."
                )
        rules = {r.name: r.roles.rating_rule for r in readings if r.roles.rating}
        check_ratings(rules, self.ratings)
        if reasons:
            most = self.skipped.total() > self.kept.total()
            logger.log(
                logging.WARNING if most else logging.INFO,
                "Leaving out %s of %s rows: %s.",
                *(f"{self.skipped.total():,}", f"{self.read.total():,}", reasons),
            )
        unlabelled = self.unlabelled.total()
        if unlabelled and (unlabelled < self.kept.total() or any(r.roles.label for r in readings)):
            logger.log(
                logging.WARNING if unlabelled > self.kept.total() / 2 else logging.INFO,
                "%s of %s rows have no label. They are kept, and classifiers pass over them.",
                *(f"{unlabelled:,}", f"{self.kept.total():,}"),
            )
        if undated := self.without_date(readings):
            logger.warning(
                "%s rows have no date that can be read, and stay without one.", f"{undated:,}"
            )
        if unrated := self.without_rating(readings):
            logger.info(
                "%d rows have no number as their rating, or one off its scale, and stay unrated.",
                unrated,
            )
