"""HTML pages that need no network, and in which users' texts stay text."""

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from textnets.evaluation.pictures import commonest_classes, confidence_picture

COMPACT_JSON: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
MOST_TABLE_ROWS = 10_000


def template(file: Path) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(file.parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = COMPACT_JSON
    return templates.get_template(file.name)


def evaluation_page(result: Mapping[str, Any]) -> bytes:
    page = template(Path(__file__).with_name("evaluation.html")).render(
        result=result,
        models=[result, *([result["second"]] if "second" in result else [])],
        picture=lambda scores: base64.b64encode(confidence_picture(scores)).decode(),
        commonest_classes=commonest_classes,
        most_rows=MOST_TABLE_ROWS,
    )
    return page.encode(errors="backslashreplace")
