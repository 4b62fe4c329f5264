"""One unit's value along a text."""

from dataclasses import dataclass, replace

from textnets.corpus.framing import clean
from textnets.errors import UserError, listing
from textnets.models.probeable import Probeable
from textnets.models.provenance import SUPERVISED_SITE, Provenance
from textnets.records import Json


@dataclass(frozen=True)
class TracedUnit:
    """Its value is sign * (activation - threshold), so it is above 0 for the second class."""

    site: str
    unit: int
    sign: int = 1
    threshold: float = 0
    concept: str | None = None
    verdict: str | None = None
    classes: tuple[str, ...] = ()

    def spans(self, model: Probeable, text: str) -> list[Json]:
        """Returns pieces that join up to the text as the model reads it."""
        if not clean(text):
            return []
        text, spans, units = model.along(text, self.site)
        values = self.sign * (units[:, self.unit].astype(float) - self.threshold)
        ends = [*spans[:-1, 1].tolist(), len(text)]
        return [
            {"text": text[start:end], "value": value}
            for start, end, value in zip([0, *ends], ends, values.tolist(), strict=False)
        ]


def _concepts(model: Probeable, facts: Provenance) -> dict[str, TracedUnit]:
    found = {
        own.concept: TracedUnit(
            str(model.traced_site(own.site)),
            own.units[0],
            own.sign or 1,
            own.threshold or 0,
            own.concept,
            own.verdict,
            own.classes or tuple(own.clamps),
        )
        for own in facts.findings
    }
    if taught := facts.supervised:
        sides = (
            {taught.concept: taught.classes}
            if len(taught.classes) == 2
            else {f"{taught.concept}:{name}": ("other", name) for name in taught.classes}
        )
        for unit, (name, classes) in enumerate(sides.items()):
            found[name] = TracedUnit(SUPERVISED_SITE, unit, 1, 0, name, "supervised", classes)
    return found


def _by_class(traced: TracedUnit) -> dict[str, TracedUnit]:
    """A concept of two classes can also be asked for by either, as one of many classes is."""
    if len(traced.classes) != 2 or traced.concept not in ("label", "sentiment"):
        return {}
    flipped = replace(traced, sign=-traced.sign, classes=traced.classes[::-1])
    return {f"{traced.concept}:{own.classes[1]}": own for own in (flipped, traced)}


def traced_unit(
    model: Probeable, facts: Provenance, concept: str | None, unit: int | None, site: str | None
) -> TracedUnit:
    """Without a concept or a unit, it is the unit of the model's only concept."""
    if not model.traced_site(None):
        raise UserError(
            "This model has units only for whole texts, so there is nothing to trace. "
            "Name a language model or a token-densenet, or use `textnets predict --explain`."
        )
    if concept is not None and (unit is not None or site):
        raise UserError("A concept has its own unit and site. Give --concept or --unit, not both.")
    if unit is not None:
        width = model.sites[site := str(model.traced_site(site))].width
        if not 0 <= unit < width:
            raise UserError(f"The site {site} has no unit {unit}. Choose from 0 to {width - 1}.")
        return TracedUnit(site, unit)
    known = _concepts(model, facts)
    if concept is None and len(known) == 1 and not site:
        return next(iter(known.values()))
    for own in list(known.values()):
        known = _by_class(own) | known
    if concept not in known:
        raise UserError(
            f"Give --concept one of {listing(list(known), 30)}, or --unit a number."
            if known
            else "No unit of this model is known for a concept. Give --unit a number, find one "
            "with `textnets probe --concept`, or teach one with `textnets train --supervise`."
        )
    return known[concept]
