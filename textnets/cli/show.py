"""Each command's result for a person: a short table, and the command to run next."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping
from typing import Any

from textnets.cli.printing import (
    MOST_ROWS,
    cell_text,
    print_facts,
    print_next,
    print_table,
    shortened,
)
from textnets.records import Json, from_json

EVALUATION_DETAILS = (
    "classes",
    "confusion",
    "calibration",
    "coverage",
    "min_scores",
    "mistakes",
    "second",
    "comparison",
    "page",
    "beats_majority",
    "left_out",
)
_ATLAS = "probe {model} --data {data} --out atlas"
_CLASSIFY = ("evaluate {model} --data {data} --out evaluation", 'predict {model} --text "..."')
NEXT_COMMANDS: dict[str, tuple[str, ...]] = {  # by task
    "classifier": _CLASSIFY,
    "multi-label classifier": _CLASSIFY,
    "language model": (_ATLAS, "generate {model}"),
    "dictionary": (_ATLAS,),
}
REJECTED = ("not found", "too little data")


def _labels(result: Json) -> None:
    if result["labels"]:
        print_table(["label", "rows"], Counter(result["labels"]).most_common())


def downloaded(result: Json) -> None:
    print_table(["file"], ([file] for file in result["files"]))
    print_next(f"prepare {shlex.quote(result['out'])} --out corpus")


def inspected(result: Json) -> None:
    if "splits" in result:
        return prepared(result)
    if "kind" in result:
        settings = {key: value for key, value in result["settings"].items() if value is not None}
        print_facts({k: v for k, v in result.items() if k not in ("settings", "sites")} | settings)
        sites = [list(site.values()) for site in result["sites"]]
        return print_table(["site", "units", "per", ""], sites, None) if sites else None
    first = result["files"][0]
    more = f" (and {len(result['files']) - 1} more)" if len(result["files"]) > 1 else ""
    delimiter = first["delimiter"] and repr(first["delimiter"])
    print_facts(
        first
        | {
            "file": first["file"] + more,
            "delimiter": delimiter,
            "rows": result["rows"],
            "skipped": result["skipped"],
            "without_label": result["without_label"] or None,
            "without_rating": result["without_rating"] or None,
            "without_date": result["without_date"] or None,
        }
    )
    _labels(result)
    more_fields = [key for key in ("group", "date") if f"{key}_column" in first]
    print_table(
        ["text", "label", "rating", *more_fields],
        (
            [
                shortened(r["text"]),
                r.get("text_labels", r["label"]),
                r["rating"],
                *map(r.get, more_fields),
            ]
            for r in result["sample"]
        ),
    )
    return print_next("prepare INPUT... --out corpus   (with the same options)")


def prepared(result: Json) -> None:
    hidden = (
        {"labels", "suits"} if result.get("multi_label") else {"labels", "suits", "multi_label"}
    )
    print_facts({key: value for key, value in result.items() if key not in hidden})
    _labels(result)
    data, names = shlex.quote(result["corpus"]), {"token-densenet": "classifier", "char-lstm": "lm"}
    if not result["suits"]:
        return print("This corpus is too small to train on. Add texts, or lower --test-fraction.")
    return print_next(*(f"train {r} --data {data} --name {names[r]}" for r in result["suits"]))


def _leaderboard(result: Json) -> None:
    keys, metric = list(result["trials"][0]["settings"]), next(iter(result["metrics"]))
    rows = (
        [t["trial"], t["status"], t["score"], t["steps"], *t["settings"].values()]
        for t in result["trials"]
    )
    print_table(["trial", "status", metric, "steps", *keys], rows)


def planned(result: Json) -> None:
    from textnets.planning.costs import Forecast

    print(*from_json(Forecast, result).lines(), sep="\n")


def trained(result: Json) -> None:
    if "stages" in result:
        return planned(result)
    if "trials" in result:
        _leaderboard(result)
    model, champion = result["model"], result["champion_note"] or "yes"
    print_facts(
        {
            "model": model,
            **result.get("metrics", {}),
            "validation_rows_left_out": result.get("validation", {}).get("left_out") or None,
            "best_step": result.get("best_step"),
            "champion": champion,
            "watch_picture": result.get("watch_picture"),
            "report": result.get("report"),
        }
    )
    majority_note(result)
    data = shlex.quote(result.get("corpus", "CORPUS"))
    commands = NEXT_COMMANDS.get(result["task"], ("inspect {model}",))
    if result.get("test_rows") == 0:
        commands = tuple(command for command in commands if not command.startswith("evaluate"))
    following = [command.format(model=model, data=data) for command in commands]
    if recipe := result.get("best_recipe"):
        following.append(f"train {shlex.quote(recipe)} --data {data} --name {model.split('/')[1]}")
    return print_next(*following)


def majority_note(result: Json) -> None:
    if result.get("beats_majority") is False:
        print("This is not clearly more accurate than always giving the commonest answer.\n")


def _scores(result: Json) -> None:
    shown = {key: value for key, value in result.items() if key not in EVALUATION_DETAILS}
    print_facts(shown | {"rows_left_out_as_learned": result["left_out"] or None})
    majority_note(result)


def _comparison(result: Json) -> None:
    _scores(result["second"])
    comparison = result["comparison"]
    print_facts({key: value for key, value in comparison.items() if key != "disagreements"})
    if rows := comparison.get("disagreements"):
        shown = ([shortened(row["text"]), row["label"], *row["predictions"]] for row in rows)
        print_table(["where they disagree", "label", "first", "second"], shown, 5)


def evaluated(result: Json) -> None:
    _scores(result)
    if "comparison" in result:
        _comparison(result)
    elif "classes" in result:
        print_table(
            ["label", "precision", "recall", "F1", "rows"],
            ([k, *v.values()] for k, v in result["classes"].items()),
        )
        mistakes = (
            [shortened(m["text"]), m["label"], m["prediction"], m["score"]]
            for m in result["mistakes"]
        )
        print_table(["most confident mistakes", "label", "prediction", "score"], mistakes, 5)
    page = result.get("page")
    print(f"The page is {cell_text(page)}" if page else "For all this as a page, add --out FOLDER.")


def written(result: Json) -> None:
    print_facts(result)


def _print_units(rows: list[Json]) -> None:
    explained = (
        row if isinstance(row.get("explanation"), list) else {} for row in rows[:MOST_ROWS]
    )
    units = [(at, x) for at, row in enumerate(explained, 1) for x in row.get("units") or ()]
    if not (units := [(at, x) for at, x in units if isinstance(x, dict)]):
        return
    print("\nThe units behind each answer:")
    keys = ["label", "unit", "name", "phrase", "effect"]
    print_table(["row", *keys], ([at, *map(x.get, keys)] for at, x in units))
    if not any(x["name"] for _, x in units):
        print("The units get their names from an atlas: textnets probe MODEL --data DATA --out DIR")


def predicted(result: Json) -> None:
    if "out" in result:
        return written(result)
    rows = [
        row | {"explanation": [part["word"] for part in row["explanation"]]}
        if isinstance(row.get("explanation"), list)
        else row
        for row in result["predictions"]
    ]
    is_ours = re.compile(r"(prediction|score)(_\d+)?|explanation|(textnets_)*error").fullmatch
    added = list(dict.fromkeys(key for row in rows for key in row if is_ours(key)))

    def longest(row: Mapping[str, Any]) -> str:
        own = (x for key, x in row.items() if key not in added and not isinstance(x, list))
        return shortened(max(map(cell_text, own), key=len, default=""))

    print_table([*added, "text"], ([*map(row.get, added), longest(row)] for row in rows))
    _print_units(result["predictions"])
    return print("To keep every row, add --out predictions.csv.") if len(rows) > MOST_ROWS else None


def generated(result: Json) -> None:
    print(*map(cell_text, result["texts"]), sep="\n\n")


def reproduced(result: Json) -> None:
    keys = ["corpus", "classifier", "features", "accuracy", "macro_f1", "share_of_recipe"]
    print_table(
        keys,
        ([cell.get(key) for key in keys] for cell in result["cells"] if cell["data_fraction"] == 1),
        None,
    )
    print(f"The table, beside the thesis's figures, is {cell_text(result['out'])}/table3.md")


def benchmarked(result: Json) -> None:
    if "stock_seconds" in result:
        print_facts(result)
        return
    ours, unit = result["ours"], result["unit"]
    print_facts(
        {
            "device": result["device"],
            "batch_size": result["batch_size"],
            "kernel_path": result["kernel_path"],
            "textnets": f"{ours['per_second']:,.1f} {unit}/s",
            "stock PyTorch": f"{result['baseline']['per_second']:,.2f} {unit}/s",
            "its_precision": result.get("baseline_precision"),
            "ratio": f"{result['ratio']:.2f}x",
            "share of the matrix-product limit": f"{result['share_of_limit']:.0%}"
            if "limit" in result
            else None,
            "peak_memory": f"{ours['peak_memory_bytes'] / 2**30:.2f} GiB",
            "first_step": f"{ours['warm_up_seconds']:.1f} s",
        }
    )


def examined(result: Json) -> None:
    print_table(
        ["check", "", "detail"],
        ([c["check"], "ok" if c["ok"] else "FAILED", c["detail"]] for c in result["checks"]),
        None,
    )


def listed(result: Json) -> None:
    if not result["models"]:
        return print("No models are registered yet. Try: textnets demo")

    def units(row: Mapping[str, Any]) -> list[str]:
        found = [f for f in row["findings"] if f["verdict"] not in REJECTED]
        shown = [f"{f['concept']}: {f['units'][0]} ({f['verdict']})" for f in found[:3]]
        return [*shown, "…"] if len(found) > 3 else shown

    rows = (
        [f"{m['name']}/{m['version']}", m["aliases"], m["kind"], m["metric"], m["score"], units(m)]
        for m in result["models"]
    )
    return print_table(["model", "aliases", "kind", "metric", "score", "best units"], rows, None)


def promoted(result: Json) -> None:
    before = f" It was version {result['previous']}." if result["previous"] else ""
    print(f"{result['alias']} is now {result['model']}.{before}")


def served(result: Json) -> None:
    print(f"The tracking server has its own UI: {result['address']}")


def _size(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)


def measured(result: Json) -> None:
    print_facts({"storage": result["storage"]} | {k: _size(v) for k, v in result["bytes"].items()})
    rows = ([x["folder"], _size(x["bytes"]), x["kept_because"]] for x in result["items"])
    print_table(["folder", "size", "kept because"], rows)
    print_next("storage prune")


def pruned(result: Json) -> None:
    if not result["items"]:
        return print("Everything is still needed. `textnets storage usage` says why.")
    print_table(
        ["folder", "size"], ([x["folder"], _size(x["bytes"])] for x in result["items"]), None
    )
    size, where = _size(result["bytes"]), cell_text(result["storage"])
    return print(
        f"Freed {size} in {where}." if result["deleted"] else f"To free these {size}, add --yes."
    )
