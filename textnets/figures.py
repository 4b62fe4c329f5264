"""Every picture that textnets draws, in Okabe and Ito's colours for colour-blind readers."""

import io
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#777777"
PALETTE = (BLUE, ORANGE, GREEN, PINK, "#56B4E9", "#D55E00", "#000000")
MOST_CONFUSION_CLASSES = 40
Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def _plain(text: object) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return str(text)[:30].replace("$", r"\$")


def _panels(count: int, width: float = 3.6, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, panels


def _render(figure: Figure, format: str = "png") -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("ignore")  # about characters that the font lacks
        figure.savefig(buffer, format=format, dpi=110)
    return buffer.getvalue()


def _lines(panel: Axes, series: Series, x: str, y: str) -> None:
    for at, (name, points) in enumerate(series.items()):
        style: dict[str, Any] = {"color": PALETTE[at % len(PALETTE)], "marker": "os^vDP*"[at % 7]}
        panel.plot(*points, label=_plain(name), markersize=4, **style)
    panel.set(xlabel=x, ylabel=y, xscale="log")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_major_formatter(lambda value, _: f"{value:,g}")
    panel.xaxis.set_minor_formatter(NullFormatter())  # they would run into each other
    panel.legend(fontsize=8, frameon=False)


def line_panels(panels: Mapping[str, Series], x: str, y: str) -> bytes:
    figure, axes = _panels(len(panels), 4.2, 4.4)
    for panel, (title, series) in zip(axes, panels.items(), strict=True):
        _lines(panel, series, x, y)
        panel.set_title(_plain(title))
        # Below the panel: inside it, seven entries hide some of the lines.
        panel.legend(
            fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18)
        )
    return _render(figure)


def confusion_picture(labels: Sequence[str], matrix: np.ndarray) -> bytes:
    shown = np.sort(np.argsort(-matrix.sum(1), kind="stable")[:MOST_CONFUSION_CLASSES])
    shares = (matrix / matrix.sum(1, keepdims=True).clip(min=1))[np.ix_(shown, shown)]
    size = 4 + 0.2 * len(shown)
    figure, (panel,) = _panels(1, size + 1, size)
    figure.colorbar(
        panel.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the true class"
    )
    names = [_plain(labels[at]) for at in shown]
    panel.set_xticks(range(len(shown)), names, rotation=90)
    panel.set_yticks(range(len(shown)), names)
    panel.set(xlabel="predicted", ylabel="true")
    if len(shown) < len(labels):
        panel.set_title(f"The {len(shown)} most common of {len(labels)} classes")
    return _render(figure)


def sweep_picture(trials: Sequence[Mapping[str, Any]], metric: str) -> bytes:
    keys = list(trials[0]["settings"])
    figure, panels = _panels(len(keys))
    for panel, key in zip(panels, keys, strict=True):
        values = [trial["settings"][key] for trial in trials]
        numeric = all(type(value) in (int, float) for value in values)
        for status, colour, marker in (("finished", BLUE, "o"), ("stopped", ORANGE, "x")):
            chosen = [trial for trial in trials if trial["status"] == status]
            x = [t["settings"][key] if numeric else _plain(t["settings"][key]) for t in chosen]
            panel.scatter(
                x, [t["score"] for t in chosen], color=colour, marker=marker, label=status
            )
        if numeric and 0 < 10 * min(values) < max(values):
            panel.set_xscale("log")
        panel.set(xlabel=key, ylabel=metric)
    panels[0].legend(fontsize=8)
    return _render(figure)


def concept_picture(finding: Mapping[str, Any], values: Sequence[np.ndarray]) -> bytes:
    """SVG: the best unit's histogram by class, and the curves over units and over labels."""
    figure, (histogram, by_units, by_labels) = _panels(3)
    bins = np.histogram_bin_edges(np.concatenate(values).astype(float), 36).tolist()
    for side, name, colour in zip(values, finding["classes"], (ORANGE, BLUE), strict=True):
        histogram.hist(side, bins, density=True, alpha=0.6, color=colour, label=_plain(name))
    histogram.axvline(
        finding["best_unit"]["threshold"], color=GREY, linestyle="--", label="threshold"
    )
    histogram.set(xlabel=f"unit {finding['units'][0]} on the test part", yticks=[])
    histogram.legend(fontsize=8, frameon=False)

    def series(curve: str, x: str, names: Mapping[str, str], metric: str) -> Series:
        points = finding[curve]
        return {
            name: ([p[x] for p in points], [p[key][metric] for p in points])
            for key, name in names.items()
        }

    by_units.axhline(finding["all_units"]["mcc"], color=GREY, linestyle="--", label="all units")
    _lines(
        by_units,
        series("unit_curve", "k", {"best": "best k", "random": "random k"}, "mcc"),
        "units used (k)",
        "MCC",
    )
    counts = [point["k"] for point in finding["unit_curve"]]
    by_units.set_xticks(counts, list(map(str, counts)))
    by_units.minorticks_off()
    names = {"all_units": "all units", "best_unit": "best unit", "ngrams": "n-grams"}
    if finding["label_curve"]:
        _lines(
            by_labels, series("label_curve", "labels", names, "accuracy"), "labels used", "accuracy"
        )
    return _render(figure, "svg")
