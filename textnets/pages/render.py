"""What every page is made with: its template, and the style of its pictures."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from textnets.corpus.framing import unescape
from textnets.pages.metrics import explainer, spoken_metric

BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#777777"
PALETTE = (BLUE, ORANGE, GREEN, PINK, "#56B4E9", "#D55E00", "#000000")
_WHOLE = Markup('<span class="whole">{}</span>')
Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]


def _data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _breakable(text: object) -> Markup:
    """Lets a line break between the parts of a long name, and not inside a word or an --option."""
    pieces = []
    for at, piece in enumerate(re.split(r"((?<!\S)'?--[a-z-]{1,20})", str(text))):
        parts = re.split(r"(?<=[_/.:])(?=[^\W\d]{2})", piece)
        pieces.append(_WHOLE.format(piece) if at % 2 else Markup("<wbr>").join(parts))
    return Markup("").join(pieces)


def render_page(template: Path, parts: Iterable[str] = (), **values: Any) -> bytes:
    """`template` lies beside the code that it shows, and extends this folder's `layout.html`.

    It may include `parts`, which are the texts of further templates.
    """
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    templates.filters["data_uri"] = _data_uri
    templates.filters |= {
        "breakable": _breakable,
        "as_meant": unescape,
        "spoken_metric": spoken_metric,
    }
    templates.globals["explain"] = explainer()
    values["parts"] = list(map(templates.from_string, parts))
    # A label or a path may hold a lone surrogate, which becomes an escape.
    return templates.get_template(template.name).render(values).encode(errors="backslashreplace")


def plain_label(text: object) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return str(text)[:30].replace("$", r"\$")


def new_panels(count: int, width: float = 3.6, height: float = 2.9) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(width * count, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, panels


def render_figure(figure: Figure, **options: Any) -> bytes:
    """The picture is a PNG, unless `options` say otherwise."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
        warnings.simplefilter("ignore")  # about characters that the font lacks
        figure.savefig(buffer, dpi=110, **options)
    return buffer.getvalue()


def render_panels(figure: Figure) -> dict[str, bytes]:
    """Returns each panel as an SVG of its own, by its description, so that a page can wrap them."""
    render_figure(figure, format="svg")  # This lays the panels out.
    figure.set_layout_engine("none")
    pictures = {}
    for panel in figure.axes:
        for other in figure.axes:
            other.set_visible(other is panel)
        described = " against ".join(filter(None, (panel.get_ylabel(), panel.get_xlabel())))
        pictures[described] = render_figure(figure, format="svg", bbox_inches="tight")
    return pictures


def use_log_scale(panel: Axes) -> None:
    panel.set_xscale("log")
    panel.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    panel.xaxis.set_major_formatter(lambda value, _: f"{value:,g}")
    panel.xaxis.set_minor_formatter(NullFormatter())  # they would run into each other


def draw_lines(panel: Axes, series: Series, x: str, y: str) -> None:
    for at, (name, points) in enumerate(series.items()):
        style: dict[str, Any] = {"color": PALETTE[at % len(PALETTE)], "marker": "os^vDP*"[at % 7]}
        panel.plot(*points, label=plain_label(name), markersize=4, **style)
    panel.set(xlabel=x, ylabel=y)
    use_log_scale(panel)
    panel.legend(fontsize=8, frameon=False)
