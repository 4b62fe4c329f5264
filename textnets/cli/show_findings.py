"""For a person: what a probe, a search for themes or a whole pipeline has found."""

import shlex

from textnets.cli.printing import cell_text, print_facts, print_next, print_table, shortened
from textnets.cli.show import REJECTED, majority_note, planned
from textnets.cli.show_trace import traced
from textnets.records import Json


def _findings(result: Json) -> None:
    if "concepts" in result:
        header = [
            "concept",
            "verdict",
            "site",
            "best unit",
            "its MCC",
            "all units",
            "untrained",
            "n-grams",
        ]
        rows = []
        for c in result["concepts"]:
            scores = (
                c["best_unit"],
                c["all_units"],
                c["controls"]["untrained"]["all_units"],
                c["controls"]["ngrams"],
            )
            unit = None if c["verdict"] in REJECTED else c["units"][0]
            rows.append(
                [c["name"], c["verdict"], c["feature"], unit, *(f"{s['mcc']:.2f}" for s in scores)]
            )
        print_table(header, rows)
        if teacher := next(filter(None, (c.get("teacher") for c in result["concepts"])), None):
            print(
                f"The model was taught this. Its teacher's validation MCC was {teacher['mcc']:.2f}."
            )
    else:
        rows = [
            [
                u["unit"],
                u["name"],
                f"{u['fires']:.1%}",
                [shortened(x["label"], 30) for x in u["labels"]],
            ]
            for u in result["atlas"]["first_units"]
        ]
        print_table(["unit", "name", "fires", "labels"], rows)
    print(f"The {'atlas' if 'atlas' in result else 'report'} is {cell_text(result['report'])}\n")


def _steering_command(result: Json) -> list[str]:
    """Only for a unit that carries its concept, or that the model was seen to use."""
    for concept in (c for c in result.get("concepts", ()) if c["verdict"] not in REJECTED):
        model, steering = result["provenance"]["model"], concept["controls"].get("steering")
        can_steer = "teacher" in concept or concept.get("steering", {}).get("works")
        if can_steer and model.startswith("models:/"):
            name = concept["name"].removesuffix(f":{concept['classes'][1]}")
            return [shlex.join(["generate", model, "--steer", f"{name}={concept['classes'][1]}"])]
        if not steering or not (steering["used"] or concept["verdict"] == "single unit"):
            continue
        if model.startswith("models:/") and concept["name"] == "sentiment":
            options = ["--clamp", f"sentiment={concept['classes'][1]}"]
        else:
            clamp = f"{steering['unit']}={steering['values'][1]:.3g}"
            options = ["--site", concept["feature"], "--clamp", clamp]
        return [shlex.join(["generate", model, *options])]
    return []


def probed(result: Json) -> None:
    _findings(result)
    classifier = (
        [f'predict {result["registered"]["model"]} --text "..."'] if "registered" in result else []
    )
    print_next(*_steering_command(result), *classifier, "models list")


def _confirmed_themes(result: Json) -> None:
    rows = [
        [
            t.get("label"),
            shortened(t["name"], 45) + " (new)" * t["new"] + " (rising)" * t.get("rising", False),
            f"{t['share']:.1%}",
            f"{t['effect']:+.2f}",
            "{:+.2f} to {:+.2f}".format(*t["interval"]),
        ]
        for t in result["themes"]
        if t["confirmed"] and not t["restates_rating"]
    ]
    first = 0 if result["by"] == "label" else 1
    print_table(
        ["class", "theme", "texts", "effect", "95% interval"][first:], (row[first:] for row in rows)
    )
    confirmed = sum(theme["confirmed"] for theme in result["themes"])
    print(f"{confirmed} of {len(result['themes'])} themes are confirmed.")
    if covered := result.get("low_ratings_covered"):
        print(f"The confirmed complaints account for {covered:.0%} of the low ratings.")
    print(f"Their page is {cell_text(result['report'])}\n")


def themed(result: Json) -> None:
    _confirmed_themes(result)
    if not result["encoder"]:
        print(
            "These themes come from the texts' own words. An encoder also knows which words mean "
            "the same, and so finds more complaints and groups them better. To use one, give "
            "hf:sentence-transformers/all-MiniLM-L6-v2 as the model.\n"
        )
    print(
        f"For other texts of this kind, give {cell_text(result['model'])} as the model, which "
        f"keeps these themes. To change them, see {cell_text(result['editable'])}"
    )
    print_next(shlex.join(["predict", result["model"], "--text", "It broke after a week."]))


def staged(result: Json) -> None:
    if "stages" in result:
        return planned(result)
    facts = {"corpus": f"{result['corpus']['rows']:,} rows in {result['corpus']['corpus']}"}
    for stage in (
        "language_model",
        "supervised_model",
        "classifier",
        "token_classifier",
        "dictionary",
    ):
        if stage in result:
            facts[stage] = f"{result[stage]['model']} ({cell_text(result[stage]['metrics'])})"
    if "evaluation" in result:
        facts["on the test split"] = cell_text(
            {
                k: result["evaluation"][k]
                for k in ("model", "accuracy", "macro_f1", "majority_accuracy")
            }
        )
    print_facts(facts)
    majority_note(best := result.get("evaluation") or result.get("classifier") or {})
    for stage in ("classifier_probe", "probe", "supervised_probe", "atlas"):
        if stage in result:
            print(f"{stage.replace('_', ' ').capitalize()}:")
            _findings(result[stage])
    if "trace" in result:
        traced(result["trace"])
    if "themes" in result:
        _confirmed_themes(result["themes"])
    print(f"The summary is {cell_text(result['page'])}\n")
    if result.get("synthetic"):
        print("These reviews are synthetic, so the scores say nothing about real text.\n")
    classifier = [f'predict {best["model"]} --text "The battery is great."'] if best else []
    return print_next(
        *_steering_command(result.get("supervised_probe") or result["probe"]), *classifier, "ui"
    )
