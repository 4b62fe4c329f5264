"""HTML pages that need no network, and in which users' texts stay text."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2


def _data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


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
    values["parts"] = list(map(templates.from_string, parts))
    # A label or a path may hold a lone surrogate, which becomes an escape.
    return templates.get_template(template.name).render(values).encode(errors="backslashreplace")
