"""The plain sentences with which a pipeline's page opens, made from its results."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rich.filesize import decimal

from textnets.pipeline.planner import LANGUAGE_MODEL
from textnets.planning.costs import MOST_PASSES, SENTIMENT_UNIT_BYTES
from textnets.probing.concepts import SENTIMENT
from textnets.probing.results import Finding, Verdict
from textnets.records import Json
from textnets.theming.results import Theme

USUAL_ENCODER = "hf:sentence-transformers/all-MiniLM-L6-v2"
MOST_NAMED, MOST_COMPLAINTS = 6, 3
IN_FEW_UNITS = (Verdict.SINGLE_UNIT, Verdict.FEW_UNITS)


@dataclass(frozen=True)
class Conclusions:
    found: list[str]
    not_found: list[str]  # each with what would change that
    commands: dict[str, str]  # by what each is for


def _joined(names: Sequence[str]) -> str:
    rest = len(names) - MOST_NAMED
    *others, last = [*names[:MOST_NAMED], f"{rest} more"] if rest > 1 else names
    return f"{', '.join(others)} and {last}" if others else last


def _findings(result: Json, key: str) -> list[Finding]:
    return (result[key].concepts or []) if key in result else []


def _named(findings: Sequence[Finding], *verdicts: Verdict) -> list[str]:
    return [own.name.removeprefix("label:") for own in findings if own.verdict in verdicts]


def telling_themes(result: Json) -> list[Theme]:
    """Returns the confirmed complaints, or else the confirmed themes of classes."""
    themes = result["themes"].themes if "themes" in result else []
    useful = (own for own in themes if own.confirmed and not own.restates_rating)
    return [own for own in useful if own.effect < 0 or own.label is not None]


def _classifier(result: Json) -> Iterator[str]:
    if "evaluation" not in result:
        return
    scores, peer = result["evaluation"].scores, result.get("linear_svm")
    said = f"The best classifier labels {scores.accuracy:.1%} of {scores.rows:,} new texts rightly."
    if peer:
        low, high = scores.accuracy_interval
        rank = "better than" if low > peer.accuracy else "level with"
        said += (
            f" That is {'worse than' if high < peer.accuracy else rank} the usual simple method, "
            f"a linear SVM on words, which gets {peer.accuracy:.1%}."
        )
    yield f"{said} Always giving the commonest answer gets {scores.majority_accuracy:.1%}."


def _themes(result: Json) -> Iterator[str]:
    if not (themes := telling_themes(result)):
        return
    if result["themes"].by != "rating":
        named = [f"“{own.name}” ({own.label})" for own in themes[:MOST_COMPLAINTS]]
        yield f"{len(themes)} confirmed theme(s) go with a class, such as {_joined(named)}."
        return
    named = [
        f"“{own.name}” (in {own.share:.1%} of the texts, which rate {-own.effect:.1f} stars lower)"
        for own in themes[:MOST_COMPLAINTS]
    ]
    count = "One complaint is" if len(themes) == 1 else f"{len(themes)} complaints are"
    yield f"{count} confirmed. Mending {_joined(named)} would gain most."


def _units(result: Json) -> Iterator[str]:
    for key, model in (("classifier_probe", "the classifier"), ("probe", "the language model")):
        single, few = (_named(_findings(result, key), verdict) for verdict in IN_FEW_UNITS)
        parts = [f"a single unit recognises {_joined(single)}"] if single else []
        parts += [f"a few units recognise {_joined(few)}"] if few else []
        if parts:
            yield f"Inside {model}, {', and '.join(parts)}. A unit is one of the model's neurons."
    if taught := _named(_findings(result, "supervised_probe"), Verdict.SUPERVISED):
        yield (
            f"A copy of the language model was taught {_joined(taught)}, and can colour any text "
            "by it, as shown below. That was taught, so it is no discovery."
        )


def _missing_from_language_model(result: Json, read: float) -> Iterator[str]:
    findings = _findings(result, "probe")
    if not findings or _named(findings, *IN_FEW_UNITS):
        return
    concept = findings[0].name.partition(":")[0]
    said = f"The language model found no unit for {concept} by itself."
    if _named(findings, Verdict.TOO_LITTLE_DATA):
        yield f"{said} The test split has too few examples to tell. More texts would."
    elif concept == SENTIMENT.name and 0 < read < SENTIMENT_UNIT_BYTES:
        stage = next(own for own in result["plan"].stages if own.name == LANGUAGE_MODEL)
        corpus = stage.bytes / (stage.share_of_corpus or 1)
        more_text = (
            "a far larger corpus, and " if MOST_PASSES * corpus < SENTIMENT_UNIT_BYTES else ""
        )
        yield (
            f"{said} It read {decimal(round(read))}, and such a unit has been seen only after "
            f"{decimal(SENTIMENT_UNIT_BYTES)}. That takes {more_text}GPUs or a --time about "
            f"{float(f'{SENTIMENT_UNIT_BYTES / read:.1g}'):,.0f} times as long."
        )
    else:
        yield f"{said} A larger --time gives a wider model, in which one is likelier."


def _missing_elsewhere(result: Json) -> Iterator[str]:
    findings = _findings(result, "classifier_probe")
    if spread := _named(findings, *(own for own in Verdict if own not in IN_FEW_UNITS)):
        yield (
            f"The classifier has no small set of units for {_joined(spread)}. More examples of "
            "a class, or a larger --time, give the search more to go on."
        )
    if "evaluation" not in result:
        yield "No classifier was tested. That takes --label-column or --label-from-filename."
    if "themes" not in result:
        yield "No themes were sought. That takes a few hundred texts with ratings or labels."
    elif not result["themes"].encoder:
        lack = (
            "Themes were grouped only by shared words"
            if telling_themes(result)
            else "No theme was confirmed"
        )
        yield f"{lack}. With --encoder {USUAL_ENCODER}, they are grouped by meaning."
    elif not telling_themes(result):
        yield "No theme was confirmed. More texts, and above all more low ratings, would help."


def _commands(result: Json) -> Iterator[tuple[str, list[str]]]:
    if "evaluation" in result:
        yield (
            "Label new texts",
            ["predict", result["evaluation"].model, "new.csv", "--out=labelled.csv"],
        )
    if telling_themes(result):
        model = result["themes"].model
        yield (
            "Look for these themes in new texts",
            ["themes", model, "--data=new.csv", "--out=new-themes"],
        )
    if "trace" in result:
        model, concept = result["supervised_model"].model, result["trace"]["concept"]
        yield (
            "Colour a text of yours",
            ["trace", model, f"--concept={concept}", "--text=Your text."],
        )
    yield "Let the language model write", ["generate", result["language_model"].model]


def conclusions_of(result: Json, bytes_read: float) -> Conclusions:
    """`bytes_read` are the language model's."""
    return Conclusions(
        [*_classifier(result), *_themes(result), *_units(result)],
        [*_missing_from_language_model(result, bytes_read), *_missing_elsewhere(result)],
        {purpose: shlex.join(["textnets", *words]) for purpose, words in _commands(result)},
    )
