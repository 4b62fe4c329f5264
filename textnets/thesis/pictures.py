"""Lines for each classifier, in a panel for each corpus."""

from collections.abc import Mapping

from textnets.pages.drawing import Series, draw_lines, new_panels, plain_label, render_figure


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
