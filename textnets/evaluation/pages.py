"""An evaluation as a page."""

from pathlib import Path

from textnets.evaluation.pictures import commonest_classes, confidence_picture
from textnets.pages.render import render_page
from textnets.records import Json

MOST_TABLE_ROWS = 10_000


def evaluation_page(result: Json) -> bytes:
    return render_page(
        Path(__file__).with_name("evaluation.html"),
        result=result,
        models=[result, result["second"]] if "second" in result else [result],
        picture=confidence_picture,
        commonest_classes=commonest_classes,
        most_rows=MOST_TABLE_ROWS,
    )
