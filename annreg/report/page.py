"""The report's data and its one HTML file. Users' text reaches the page only as text."""

import base64
import hashlib
import io
import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from annreg.cleaning.issues import LabelIssues
from annreg.inputs.labels import as_column, is_missing
from annreg.inputs.options import check_count
from annreg.report.decisions import FORMAT, label_text
from annreg.runtime.atomic import replacing

NEIGHBORS_SHOWN = 5
LEAST_SUSPECTS = 100  # A nearly clean set still shows its most doubtful rows.
TEXT_BYTES = 3_000_000
THUMBNAIL_PIXELS = 160


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError("Images in the report need Pillow: pip install pillow") from None
    return Image


def _thumbnail(path: Any) -> str | None:
    """Decoding and encoding anew means that only pictures can end up in the page."""
    pillow = require_pillow()
    try:
        with pillow.open(path) as image:
            image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
            buffer = io.BytesIO()
            image.convert("RGBA").save(buffer, "WEBP", quality=80)
    except (OSError, ValueError, pillow.DecompressionBombError):
        return None
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def _embeddable(data: Any) -> str:
    """JSON that cannot close its script element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _describe_rows(
    found: LabelIssues, rows: list[int], texts: Any, images: Any, ids: Any
) -> dict[int, Any]:
    def entries(values: Any, name: str) -> list[Any]:
        if values is None:
            return [None] * len(rows)
        return [
            None if is_missing(v) else v for v in as_column(values, name, len(found))[rows].tolist()
        ]

    described, limit = {}, 2000
    full_texts = entries(texts, "texts")
    for row, id_ in zip(rows, entries(ids, "ids"), strict=True):
        described[row] = {
            "label": int(found._codes[row]),
            "id": None if id_ is None else label_text(id_),
        }
    while True:
        shown = [None if text is None else _shorten(str(text), limit) for text in full_texts]
        if limit < 20 or len(_embeddable(shown).encode(errors="replace")) < TEXT_BYTES:
            break
        limit //= 2
    for row, text, path in zip(rows, shown, entries(images, "images"), strict=True):
        image = path and _thumbnail(path)
        unreadable = f"(cannot read {Path(path).name})" if path and not image else None
        described[row] |= {"text": text or unreadable, "image": image}
    return described


def _review_data(
    found: LabelIssues, suspects: np.ndarray, texts: Any, images: Any, ids: Any
) -> dict[str, Any]:
    neighbors = found.posterior.neighbors[suspects, :NEIGHBORS_SHOWN]
    rows = np.union1d(suspects, neighbors[neighbors >= 0])
    codes = np.union1d(found._codes[rows], found._alternative[suspects])
    codes = codes[codes >= 0]
    identity = hashlib.sha256(found._codes.tobytes() + found.error_probability.tobytes())
    return {
        "format": FORMAT,
        "key": identity.hexdigest()[:16],
        "n_rows": len(found),
        "classes": dict(
            zip(codes.tolist(), map(label_text, found.classes[codes].tolist()), strict=True)
        ),
        "rows": _describe_rows(found, rows.tolist(), texts, images, ids),
        "suspects": [
            {
                "row": int(row),
                "probability": round(float(found.error_probability[row]), 4),
                "suggested": int(found._alternative[row]),
                "neighbors": near[near >= 0].tolist(),
            }
            for row, near in zip(suspects, neighbors, strict=True)
        ],
    }


def write_report(
    found: LabelIssues, path: Path, texts: Any, images: Any, ids: Any, n_suspects: int
) -> Path:
    check_count("n_suspects", n_suspects)
    n_flagged = int(found.is_issue.sum())
    suspects = found.ranking()[: min(n_suspects, max(n_flagged, LEAST_SUSPECTS))]
    ids = (
        found._index
        if ids is None and getattr(found._index, "nlevels", 0) == 1 and found._index.name
        else ids
    )
    counts, edges = np.histogram(found.error_probability, bins=20, range=(0, 1))
    flagged = np.histogram(found.error_probability[found.is_issue], edges)[0]
    heights = np.log1p(counts) / np.log1p(counts.max())
    assets = files("annreg.report")
    template, style, script = (
        (assets / name).read_text("utf-8") for name in ("page.html", "page.css", "page.js")
    )
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            found=found,
            title=found.table()[0],
            summary=[
                (name, _shorten(value, 200))
                for name, value in found.table()[1]
                if name not in ("", "most confused")
            ],
            accuracy=found.posterior.accuracy.table(),
            bars=zip(
                edges.tolist(), counts.tolist(), flagged.tolist(), heights.tolist(), strict=False
            ),
            pairs=[
                (_shorten(label_text(a), 200), _shorten(label_text(b), 200), n)
                for a, b, n in found.confused_pairs(6)
            ],
            n_shown=len(suspects),
            n_flagged=n_flagged,
            style=style,
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            data=_embeddable(_review_data(found, suspects, texts, images, ids)),
        )
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path
