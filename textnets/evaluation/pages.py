"""An evaluation as a page, and the pictures of scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textnets.pages.render import (
    BLUE,
    GREY,
    draw_lines,
    new_panels,
    plain_label,
    render_figure,
    render_page,
    render_panels,
)
from textnets.records import Json

MOST_CONFUSION_CLASSES = 40
MOST_TABLE_ROWS, CONFUSED_PAIRS, SHOWN_CHARS = 10_000, 10, 300


def commonest_classes(counts: Sequence[Sequence[int]]) -> list[int]:
    return sorted(np.argsort(-np.sum(counts, 1), kind="stable")[:MOST_CONFUSION_CLASSES].tolist())


def confidence_picture(scores: Mapping[str, Any]) -> dict[str, bytes]:
    figure, (left, right) = new_panels(2)
    x, y, rows = np.array([list(point.values()) for point in scores["calibration"]]).T
    left.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    left.scatter(x, y, s=10 + 150 * np.sqrt(rows / rows.sum()), color=BLUE, zorder=2)
    left.set(xlabel="score (a larger dot has more rows)", ylabel="accuracy", title="Calibration")
    least, x, y = np.array([list(point.values()) for point in scores["coverage"]]).T
    right.plot(x, y, color=BLUE, marker="o", markersize=3)
    for at in range(len(x) - 2, -1, -3):
        right.annotate(f"{least[at]:.2f}", (x[at], y[at]), (3, 4), textcoords="offset points")
    right.set(xlabel="share of rows answered", ylabel="accuracy", title="Abstaining", xlim=(0, 1.1))
    return render_panels(figure)


def confusion_picture(labels: Sequence[str], counts: Sequence[Sequence[int]]) -> bytes:
    matrix, shown = np.array(counts), commonest_classes(counts)
    shares = (matrix / matrix.sum(1, keepdims=True).clip(min=1))[np.ix_(shown, shown)]
    size = 4 + 0.2 * len(shown)
    figure, (panel,) = new_panels(1, size + 1, size)
    figure.colorbar(
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class"
    )
    names = [plain_label(labels[at]) for at in shown]
    panel.set_xticks(range(len(shown)), names, rotation=90)
    panel.set_yticks(range(len(shown)), names)
    panel.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(labels):
        panel.set_title(f"The {len(shown)} most common of {len(labels)} classes")
    return render_figure(figure)


def watch_picture(validations: Sequence[Mapping[str, float]], concepts: Sequence[str]) -> bytes:
    """The model's own first figure, and beside it each concept's units, against the text read."""
    figure, (first, *panels) = new_panels(1 + len(concepts))

    def curve(key: str) -> tuple[list[float], list[float]]:
        found = [metrics for metrics in validations if key in metrics]
        return [metrics["bytes_seen"] / 1e6 for metrics in found], [m[key] for m in found]

    own = next(key for key in validations[-1] if key.startswith("val_"))
    draw_lines(first, {"validation": curve(own)}, "MB read", own[4:].replace("_", " "))
    for panel, concept in zip(panels, concepts, strict=True):
        lines = {
            n: curve(f"{concept}/{n.replace(' ', '_')}_mcc") for n in ("best unit", "all units")
        }
        draw_lines(panel, lines, "MB read", f"MCC for {concept}")
    return render_figure(figure)


def _most_confused(labels: list[str], counts: list[list[int]]) -> list[tuple[int, str, str]]:
    pairs = (
        (count, true, said)
        for true, row in zip(labels, counts, strict=True)
        for said, count in zip(labels, row, strict=True)
        if count and true != said
    )
    return sorted(pairs, key=lambda pair: -pair[0])[:CONFUSED_PAIRS]


def _start_and_rest(text: str) -> tuple[str, str]:
    """Cuts a long text at a space, where there is one."""
    if len(text) <= 1.2 * SHOWN_CHARS:
        return text, ""
    cut = space if (space := text.rfind(" ", SHOWN_CHARS // 2, SHOWN_CHARS)) > 0 else SHOWN_CHARS
    return text[:cut], text[cut:]


def evaluation_page(result: Json) -> bytes:
    return render_page(
        Path(__file__).with_name("evaluation.html"),
        result=result,
        models=[result, result["second"]] if "second" in result else [result],
        picture=confidence_picture,
        commonest_classes=commonest_classes,
        most_confused=_most_confused,
        start_and_rest=_start_and_rest,
        most_rows=MOST_TABLE_ROWS,
    )
