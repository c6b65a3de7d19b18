"""The one HTML page, put together from the files in ``static``. Served or not, it is the same."""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

import jinja2

from annreg.review.contents import Contents

PAGE_ROWS = 50  # of a list
STYLES = "theme", "layout", "card", "list", "overview", "dialogs"
# A page opened from a file cannot import modules, so the scripts share one scope, in this order:
# dom.js, one of the two back ends, and the interface.
SERVED, OFFLINE = ("server",), ("offline-store", "offline-file", "offline")
INTERFACE = (
    "navigation",
    "picker",
    "tasks",
    "rows",
    "card",
    "list",
    "overview",
    "frame",
    "actions",
    "keys",
)


def embeddable(data: Any) -> str:
    """JSON that cannot close its script element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _static(name: str) -> str:
    return (files("annreg.review") / "static" / name).read_text("utf-8")


def render_page(contents: Contents, data: dict[str, Any], is_served: bool) -> bytes:
    names = "dom", *(SERVED if is_served else OFFLINE), *INTERFACE, "main"
    script = "\n".join(['"use strict";', *(_static(f"{name}.js") for name in names)])
    data = data | {
        "title": contents.title,
        "warning": contents.warning,
        "has_texts": contents.texts is not None,
        "has_images": contents.images is not None,
        "page_rows": PAGE_ROWS,
    }
    template = jinja2.Environment(autoescape=True).from_string(_static("page.html"))
    page = template.render(
        title=contents.title,
        is_served=is_served,
        style="\n".join(_static(f"{name}.css") for name in STYLES),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=embeddable(data),
    )
    return page.encode(errors="replace")
