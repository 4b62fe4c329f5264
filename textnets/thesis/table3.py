"""The grid of Glaser 2018's Table 3, its published figures, and our results beside them."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from textnets.models.settings import Values
from textnets.pages.render import Series, draw_lines, new_panels, plain_label, render_figure

Cell = Mapping[str, Any]
CORPORA = ("reuters", "stackoverflow", "amazon")
PUBLISHED = {
    ("naive-bayes", "tfidf"): (0.68, 0.77, 0.73),
    ("svm", "tfidf"): (0.67, 0.83, 0.78),
    ("svm", "word2vec"): (0.63, 0.74, 0.74),
    ("clstm", "tfidf"): (0.51, 0.60, 0.76),
    ("clstm", "word2vec"): (0.55, 0.63, 0.83),
    ("densenet", "tfidf"): (0.56, 0.68, None),  # out of memory
    ("densenet", "word2vec"): (0.64, 0.69, 0.93),
}
CELLS = tuple(PUBLISHED)
# These also run on parts of the training data: each classifier on its better features.
CURVE_CELLS = (
    ("naive-bayes", "tfidf"),
    ("svm", "tfidf"),
    ("clstm", "word2vec"),
    ("densenet", "word2vec"),
)
DEPARTURES: dict[tuple[str, str], Values] = {  # where the thesis changes a recipe
    ("densenet", "amazon"): {"model.growth_rate": 10}
}
FRACTIONS = (0.03, 0.2, 1)
OUTPUTS = ("table3.md", "table3.json", "time.png", "curves.png", "data.png")


def line_panels(panels: Mapping[str, Series], x: str, y: str) -> bytes:
    figure, axes = new_panels(len(panels), 4.2, 4.4)
    for panel, (title, series) in zip(axes, panels.items(), strict=True):
        draw_lines(panel, series, x, y)
        panel.set_title(plain_label(title))
        # Below the panel: inside it, seven entries hide some of the lines.
        panel.legend(
            fontsize=8, frameon=False, ncols=2, loc="upper center", bbox_to_anchor=(0.5, -0.18)
        )
    return render_figure(figure)


def published(cell: Cell) -> float | None:
    figures = dict(zip(CORPORA, PUBLISHED[cell["classifier"], cell["features"]], strict=True))
    return figures.get(cell["corpus"].lower())


def _row(cell: Cell) -> str:
    def shown(value: float | None, digits: int = 3) -> str:
        return "" if value is None else f"{value:.{digits}f}"

    columns = [
        *(cell[key] for key in ("corpus", "classifier", "features")),
        shown(published(cell), 2),
        "failed" if "error" in cell else shown(cell["accuracy"]),
        *(shown(cell.get(key)) for key in ("macro_f1", "majority_accuracy", "any_label_accuracy")),
        f"{cell['share_of_recipe']:.2%}",
        shown(cell.get("seconds"), 1),
    ]
    return f"| {' | '.join(columns)} |"


def _markdown(study: Mapping[str, Any], whole: Sequence[Cell]) -> str:
    budget = (
        f"at most {study['budget']:,} examples for each neural network"
        if study["budget"]
        else "the recipes' own"
    )
    scored = f"at most {study['test_rows']:,}" if study["test_rows"] else "all"
    changed = ", ".join(f"`{key}={value}`" for key, value in study["settings"].items())
    lines = [
        "# Table 3 of Glaser 2018, run again",
        "",
        f"Budget: {budget}. Test rows: {scored}. Changed settings: {changed or 'none'}.",
        "",
        "| Corpus | Classifier | Features | Thesis | Accuracy | Macro-F1 | Majority | Any label "
        "| Share of the recipe's training | Seconds |",
        "|---" * 10 + "|",
        *map(_row, whole),
        "",
        "![Test accuracy against training time](time.png)",
        "![Validation accuracy during training](curves.png)",
        "![Test accuracy against the amount of training data](data.png)",
    ]
    return "\n".join(lines) + "\n"


def _picture(cells: Sequence[Cell], points: Callable[[Cell], Any], x: str, y: str) -> bytes:
    panels: dict[str, dict[str, tuple[list[float], list[float]]]] = {c["corpus"]: {} for c in cells}
    for cell in (cell for cell in cells if "error" not in cell):
        line = panels[cell["corpus"]].setdefault(
            f"{cell['classifier']}, {cell['features']}", ([], [])
        )
        for across, up in points(cell):
            line[0].append(across)
            line[1].append(up)
    return line_panels(panels, x, y)


def write_up(study: Mapping[str, Any]) -> dict[str, bytes]:
    cells = [dict(cell, thesis=published(cell)) for cell in study["cells"]]
    whole = [cell for cell in cells if cell["data_fraction"] == 1]
    on_curve = [cell for cell in cells if (cell["classifier"], cell["features"]) in CURVE_CELLS]
    contents = (
        _markdown(study, whole).encode(),
        json.dumps(dict(study, cells=cells)).encode(),
        _picture(
            whole, lambda c: [(c["seconds"], c["accuracy"])], "seconds of training", "test accuracy"
        ),
        _picture(whole, lambda c: c["curve"], "examples seen", "validation accuracy"),
        _picture(
            on_curve,
            lambda c: [(c["training_rows"], c["accuracy"])],
            "training rows",
            "test accuracy",
        ),
    )
    return dict(zip(OUTPUTS, contents, strict=True))
