"""An evaluation as a page."""

from pathlib import Path

from textnets.evaluation.pictures import commonest_classes, confidence_picture
from textnets.pages.render import render_page
from textnets.records import Json

MOST_TABLE_ROWS, CONFUSED_PAIRS = 10_000, 10


def _most_confused(labels: list[str], counts: list[list[int]]) -> list[tuple[int, str, str]]:
    pairs = (
        (count, true, said)
        for true, row in zip(labels, counts, strict=True)
        for said, count in zip(labels, row, strict=True)
        if count and true != said
    )
    return sorted(pairs, key=lambda pair: -pair[0])[:CONFUSED_PAIRS]


def evaluation_page(result: Json) -> bytes:
    return render_page(
        Path(__file__).with_name("evaluation.html"),
        result=result,
        models=[result, result["second"]] if "second" in result else [result],
        picture=confidence_picture,
        commonest_classes=commonest_classes,
        most_confused=_most_confused,
        most_rows=MOST_TABLE_ROWS,
    )
