"""The scale of each file's ratings: one footing for all, and no "not rated" taken for a rating."""

import logging
import math
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from textnets.errors import UserError
from textnets.io.readers.options import RatingScale, ReadOptions
from textnets.io.readers.ratings import glyph_rating, is_no_rating, rating_or_thumb

logger = logging.getLogger(__name__)

Counts = Counter[float]
FEW_CODES, FEW_CODES_SHARE = 3, 0.01  # Fewer ratings that look like "not rated" get only a warning.
MOST_STEPS = 101  # A column with more different values is no rating scale.
_CODES = {9, 77, 88, 97, 98, 99, 255, 888, 998, 999, 9999}  # Surveys use these for "no answer".


@dataclass(frozen=True)
class RatingRule:
    """How one file's cells become ratings."""

    given: RatingScale | None = None  # by the user
    stated: frozenset[float] = frozenset()  # the tops that cells state
    bare: RatingScale | None = None  # of the numbers that state no top, if it is known
    footing: RatingScale | None = None  # All ratings are converted to it.
    is_checked: bool = False
    unmatched: frozenset[str] = frozenset()  # the names in --rating-scale that mean other files

    @property
    def scales(self) -> set[RatingScale]:
        return {*map(_out_of, self.stated), *([self.bare] if self.bare else [])}

    def read(self, cell: Any) -> float | None:
        if not (found := rating_or_thumb(cell)):
            return None
        number, top = found
        if self.given and not self.given.low <= number <= (top or self.given.high):
            return None
        own = _out_of(top) if top else self.bare
        return _converted(number, own, self.footing) if own and self.footing else number


def _out_of(top: float) -> RatingScale:
    """A cell states only its scale's top, so the low end is unknown."""
    return RatingScale(math.inf, top)


def _converted(number: float, own: RatingScale, footing: RatingScale) -> float:
    """Converts 8 of 10 to 4 of 5. A scale that is no multiple of the other is mapped end to end."""
    if own == footing:
        return number
    is_multiple = own.low >= 0 and footing.low >= 0 and own.high % footing.high == 0
    if own.low == math.inf or is_multiple:
        return round(number * footing.high / own.high, 6)
    low = 1 if footing.low == math.inf else footing.low
    return round(low + (number - own.low) * (footing.high - low) / (own.high - own.low), 6)


def _evident_top(counts: Counts) -> float | None:
    """Returns the usual top that the ratings reach, if there is one."""
    if len(counts) < 2:
        return None
    tops = (1, 4, 5, 7, 10, 20, 100) if min(counts) <= 0 else (5, 7, 10, 20, 100)
    return next((top for top in tops if 0.9 * top <= max(counts) <= top), None)


def _stops_short(counts: Counts, top: float | None, other: Counts) -> bool:
    """Returns whether chance cannot explain that only the other ratings go above `top`."""
    above = sum(count for rating, count in other.items() if top and rating > top)
    share = above / max(other.total(), 1)
    return above >= 3 and share >= 0.1 and (1 - share) ** counts.total() < 0.01


def _means(pattern: str, file: str) -> bool:
    """Returns whether a name or a glob means the file, or a folder that holds it."""
    parts = [part for part in PurePosixPath(pattern).parts if part not in ("..", "~")]
    path, tail = PurePosixPath(file), str(PurePosixPath(*parts))
    is_named = file == pattern or file.endswith((f"/{tail}", f":{tail}"))
    return is_named or (bool(parts) and any(own.match(tail) for own in (path, *path.parents)))


def rating_rule(file: str, column: str, cells: Sequence[Any], options: ReadOptions) -> RatingRule:
    """Works out a file's rule from the first of its ratings."""
    named = {name: scale for name, scale in options.rating_scales.items() if name}
    own = [name for name in named if _means(name, file)]
    given = named[max(own, key=len)] if own else options.rating_scales.get("")
    filled = [cell for cell in cells if not is_no_rating(cell)]
    read = list(filter(None, map(rating_or_thumb, filled)))
    if options.uses_ratings and len(read) < len(filled) / 2 and options.rating_column is not None:
        unread = next(cell for cell in filled if not rating_or_thumb(cell))
        raise UserError(
            f"The column {column} of {file} holds values such as {str(unread)[:60]!r}, which are "
            "not ratings. Write them as numbers, or give --rating-column another column."
        )
    stated = {top for _, top in read if top}
    bare = Counter(number for number, top in read if not top)
    of_stated = Counter(number for number, top in read if top)
    tops = set(stated)
    if bare and all(glyph_rating(str(cell)) for cell in filled):
        tops |= {5, 10}
    fitting = min((top for top in tops if top >= max(bare, default=0)), default=None)
    is_in_doubt = _stops_short(bare, _evident_top(bare), of_stated) or (
        bool(stated) and _stops_short(of_stated, max(stated), bare)
    )
    if options.uses_ratings and is_in_doubt and not given:
        raise UserError(
            f"Some ratings in {file} are out of {max(stated):g}, and the others state no scale and "
            f"go up to {max(bare):g}. Give the scale of those others, as in --rating-scale "
            f"{_likely_scale(bare)}."
        )
    of_bare = None if stated and not bare else given or (_out_of(fitting) if fitting else None)
    # A scale that is first stated further down the file is converted to the one seen so far.
    seen = _evident_top(bare)
    rule = RatingRule(given, frozenset(stated), of_bare, _out_of(seen) if seen else None)
    beyond = {n for n in bare if given and not own and given.high < n <= 2 * given.high}
    if len(beyond) > 2:
        logger.warning(
            "%s seems to have a wider scale than %s, so its best ratings count as not rated. If "
            "so, give it its own with --rating-scale FILE=LOW-HIGH.",
            *(file, given),
        )
    return replace(rule, is_checked=options.uses_ratings, unmatched=frozenset(named) - {*own})


def on_one_footing(rules: Sequence[RatingRule]) -> list[RatingRule]:
    """Converts all known scales to the shortest that has five steps, or else to the longest."""
    scales = {scale for rule in rules for scale in rule.scales}
    if not scales:
        return list(rules)
    long_enough = [scale for scale in scales if scale.high >= 5]
    if long_enough:
        footing = min(long_enough, key=lambda scale: (scale.high, -scale.low))
    else:
        footing = max(scales, key=lambda scale: scale.high)
    return [replace(rule, footing=footing) if rule.scales else rule for rule in rules]


def _codes(counts: Counts, is_stated: bool) -> list[float]:
    """Returns the values that look like "not rated", by how far they lie from the real ones."""
    values = sorted(counts)
    if not 3 <= len(values) <= MOST_STEPS:
        return []
    real = [value for value in values if value not in _CODES] or values
    codes = [value for value in values if len(real) > 1 and value >= 1.75 * real[-1] > 0]
    top = max(value for value in values if value not in codes)
    if values[0] < 0 <= values[1] and (top >= 3 or values[0] <= -9):
        codes.append(values[0])
    elif values[0] == 0 and _evident_top(Counter({0: 1, top: 1})) in (5, 7, 10, 20, 100):
        lowest = sum(n for value, n in counts.items() if 0 < value <= max(top / 10, 1))
        low = sum(n for value, n in counts.items() if 0 < value <= max(0.3 * top, 3))
        # Whole stars nearly always start at 1. On longer scales, people do choose 0 more than 1.
        are_stars = top == 5 and not is_stated and all(value % 1 == 0 for value in values)
        is_spike = counts[0] > (
            2 * lowest + 2 if top <= 5 else min(10 * lowest + 10, 8 * (low / 3 + 1))
        )
        codes += [0] if are_stars or is_spike else []
    return sorted(codes)


def _likely_scale(counts: Counts) -> RatingScale:
    real = Counter({value: counts[value] for value in counts.keys() - _codes(counts, False)})
    return RatingScale(min([1, *real]), _evident_top(real) or max([2, *real]))


def _option(file: str, files: Sequence[str], scale: object) -> str:
    name = PurePosixPath(file).name
    name = name if sum(_means(name, other) for other in files) == 1 else file
    return f"--rating-scale {shlex.quote(f'{name}={scale}' if len(files) > 1 else str(scale))}"


def _check_codes(where: str, counts: Counts, is_stated: bool, files: Sequence[str]) -> None:
    if not (codes := _codes(counts, is_stated)):
        return
    count, scale = sum(counts[code] for code in codes), _likely_scale(counts)
    whole = RatingScale(min(counts), max(scale.high, *counts))
    message = (
        f"{count:,} of {counts.total():,} ratings in {where} are "
        f'{" or ".join(f"{code:g}" for code in codes)}, which looks like "not rated". To leave '
        f"those rows unrated, add {_option(where, files, scale)}. If they are real ratings, add "
        f"{_option(where, files, whole)}."
    )
    if count >= max(FEW_CODES, FEW_CODES_SHARE * counts.total()):
        raise UserError(message)
    logger.warning("%s", message)


def _check_one_scale(rules: Mapping[str, RatingRule], ratings: Mapping[str, Counts]) -> None:
    def top_of(file: str) -> float | None:
        rule = rules[file]
        is_known = rule.scales and not rule.given
        return rule.footing.high if is_known and rule.footing else _evident_top(ratings[file])

    # The file with the most ratings speaks for all that have its top, and are as surely known.
    by_size = sorted(rules, key=lambda file: ratings[file].total())
    speakers = {(top_of(file), bool(rules[file].scales)): file for file in by_size}
    for (top, is_known), short in speakers.items():
        longer = [file for file in rules if _stops_short(ratings[short], top, ratings[file])]
        if long := min(longer, key=lambda file: bool(rules[file].scales), default=None):
            found = (
                f"The ratings in {short} go up to {max(ratings[short]):g}, and those in {long} up "
                f"to {max(ratings[long]):g}, so they seem to be on different scales."
            )
            if is_known and rules[long].scales:
                logger.warning("%s If so, give each its own --rating-scale FILE=LOW-HIGH.", found)
                continue
            unknown = [file for file in rules if not rules[file].scales and ratings[file]]
            options = [
                _option(file, [*rules], _likely_scale(ratings[file])) for file in unknown[:6]
            ]
            raise UserError(
                f"{found} Give each file's scale, and they are put on one footing: "
                f"{' '.join(options)}{' and so on. A glob names many' if unknown[6:] else ''}."
            )


def check_ratings(rules: Mapping[str, RatingRule], ratings: Mapping[str, Counts]) -> None:
    """Refuses ratings that would mislead. `ratings` counts each file's, as they were read."""
    rules = {file: rule for file, rule in rules.items() if rule.is_checked}
    if not rules:
        return
    if unmatched := frozenset.intersection(*(rule.unmatched for rule in rules.values())):
        raise UserError(
            f"--rating-scale names {min(unmatched)}, which is not among the files with ratings. "
            f"Give a name such as {PurePosixPath(next(iter(rules))).name}."
        )
    unscaled = [file for file, rule in rules.items() if not rule.given]
    are_alike = len({_likely_scale(ratings[file]).high for file in rules}) == 1
    for file in unscaled:
        rule = rules[file]
        is_converted = any(rule.footing and s.high != rule.footing.high for s in rule.scales)
        if not is_converted:
            _check_codes(file, ratings[file], bool(rule.stated), [] if are_alike else [*rules])
    _check_one_scale(rules, ratings)
    if len(bare := [file for file in rules if not rules[file].scales]) > 1:
        _check_codes("the files", sum((ratings[file] for file in bare), Counts()), False, [])
    scales = sorted(
        {scale for rule in rules.values() for scale in rule.scales}, key=lambda s: s.high
    )
    if len({scale.high for scale in scales}) > 1:
        footing = next(rule.footing for rule in rules.values() if rule.scales)
        tops = " and ".join(dict.fromkeys(f"{scale.high:g}" for scale in scales))
        logger.info(
            "The ratings are out of %s. Converting all to a scale that ends at %g.",
            tops,
            footing and footing.high,
        )
