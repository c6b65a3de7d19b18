"""The report's data and its one HTML file. Users' text reaches the page only as text."""

import base64
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from annreg.cleaning.verdicts import Verdicts
from annreg.display import TitledRows
from annreg.inputs.columns import as_column, is_missing
from annreg.inputs.labels import Labels, label_text
from annreg.review.decisions import FORMAT
from annreg.review.thumbnails import thumbnail
from annreg.runtime.atomic import replacing

NEIGHBORS_SHOWN, PAIRS_SHOWN, HISTOGRAM_BINS = 5, 6, 20  # What fits on a laptop's screen.
MIN_SUSPECTS = 100  # A nearly clean set still shows its most doubtful rows.
# Texts are halved, from the longest to the shortest length, until they fit: the page can be mailed.
TEXT_BYTES, LONGEST_TEXT, SHORTEST_TEXT = 3_000_000, 2000, 20
LONGEST_LABEL = 200


@dataclass(frozen=True)
class Report:
    """All that the page shows."""

    summary: TitledRows
    accuracy: TitledRows
    given: Labels
    is_reviewed: np.ndarray
    current_codes: np.ndarray  # the given classes, with the reviews applied
    verdicts: Verdicts
    is_issue: np.ndarray
    neighbors: np.ndarray
    confused_pairs: Sequence[tuple[Any, Any, int]]
    ranking: np.ndarray  # the rows that may be listed, first to last
    fingerprint: str | None  # of X
    texts: Any  # None, or an entry for each row, as are the next two
    images: Any
    ids: Any

    @property
    def lists_picks(self) -> bool:
        """After reviews, the rows are those worth reviewing next, and many are not suspect."""
        return bool(self.is_reviewed.any())


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[:limit] + "…"


def _embeddable(data: Any) -> str:
    """JSON that cannot close its script element."""
    return json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _fitting_texts(texts: list[Any]) -> list[str | None]:
    limit = LONGEST_TEXT
    while True:
        shown = [None if text is None else _shorten(str(text), limit) for text in texts]
        if limit < SHORTEST_TEXT or len(_embeddable(shown).encode(errors="replace")) < TEXT_BYTES:
            return shown
        limit //= 2


def _describe_rows(report: Report, rows: list[int]) -> dict[int, Any]:
    def entries(name: str) -> list[Any]:
        if (values := getattr(report, name)) is None:
            return [None] * len(rows)
        column = as_column(values, name, len(report.is_issue))
        return [None if is_missing(value) else value for value in column[rows].tolist()]

    described = {}
    texts = _fitting_texts(entries("texts"))
    for row, id_, text, path in zip(rows, entries("ids"), texts, entries("images"), strict=True):
        image = path and thumbnail(path)
        unreadable = f"(cannot read {Path(path).name})" if path and not image else None
        described[row] = {
            "label": int(report.current_codes[row]),
            "id": None if id_ is None else label_text(id_),
            "text": text or unreadable,
            "image": image,
        }
    return described


def _storage_key(report: Report) -> str:
    """Under which the browser remembers decisions: another for other data or another round."""
    verdicts, identity = report.verdicts, hashlib.sha256(str(report.fingerprint).encode())
    for values in report.current_codes, report.is_reviewed, verdicts.error_probability:
        identity.update(values.tobytes())
    return identity.hexdigest()[:16]


def _review_data(report: Report, suspects: np.ndarray) -> dict[str, Any]:
    given, verdicts = report.given, report.verdicts
    neighbors = report.neighbors[suspects, :NEIGHBORS_SHOWN]
    rows = np.union1d(suspects, neighbors[neighbors >= 0])
    codes = np.union1d(report.current_codes[rows], verdicts.alternative[suspects])
    codes = codes[codes >= 0]
    return {
        "format": FORMAT,
        "key": _storage_key(report),
        "lists_picks": report.lists_picks,
        "fingerprint": report.fingerprint,
        "n_rows": len(given.codes),
        "classes": dict(
            zip(codes.tolist(), map(label_text, given.classes[codes].tolist()), strict=True)
        ),
        "rows": _describe_rows(report, rows.tolist()),
        "suspects": [
            {
                "row": int(row),
                # As the data spells it, which for an unlabelled row may be -1.
                "given": None if is_missing(label) else label_text(label),
                "probability": round(float(verdicts.error_probability[row]), 4),
                "suggested": int(verdicts.alternative[row]),
                "neighbors": near[near >= 0].tolist(),
            }
            for row, label, near in zip(
                suspects, given.given[suspects].tolist(), neighbors, strict=True
            )
        ],
    }


def _histogram(report: Report) -> list[tuple[float, int, int, float]]:
    """Each bin's lower edge, rows, flagged rows and height."""
    probability = report.verdicts.error_probability
    counts, edges = np.histogram(probability, bins=HISTOGRAM_BINS, range=(0, 1))
    flagged = np.histogram(probability[report.is_issue], edges)[0]
    heights = np.log1p(counts) / np.log1p(counts.max())
    columns = (values.tolist() for values in (edges[:-1], counts, flagged, heights))
    return list(zip(*columns, strict=True))


def write_report(report: Report, path: Path) -> Path:
    n_flagged = int(report.is_issue.sum())
    suspects = report.ranking[: None if report.lists_picks else max(n_flagged, MIN_SUSPECTS)]
    title, summary = report.summary
    template, style, script = (
        (files("annreg.review") / name).read_text("utf-8")
        for name in ("page.html", "page.css", "page.js")
    )
    values = {
        "n_classes": len(report.given.classes),
        "title": title,
        "summary": [
            (name, _shorten(value, LONGEST_TEXT))
            for name, value in summary
            if name not in ("", "most confused")  # The pairs have a panel of their own.
        ],
        "accuracy": report.accuracy,
        "bars": _histogram(report),
        "pairs": [
            (*(_shorten(label_text(label), LONGEST_LABEL) for label in labels), n_rows)
            for *labels, n_rows in report.confused_pairs[:PAIRS_SHOWN]
        ],
        "lists_picks": report.lists_picks,
        "n_shown": len(suspects),
        "n_flagged": n_flagged,
        "style": style,
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "data": _embeddable(_review_data(report, suspects)),
    }
    page = jinja2.Environment(autoescape=True).from_string(template).render(values)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))
    return path
