"""Deciding which columns are features, labels, ids, texts, images and groups."""

import logging
import re
from collections import defaultdict
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.files.sources import NUMBERS, TEXT_SUFFIXES, VECTORS, Source, open_source, plain
from annreg.inputs.features import as_matrix
from annreg.inputs.messages import listing

logger = logging.getLogger(__name__)

USUAL_NAMES = {
    "label": ("label", "labels", "class", "target", "category", "y"),
    "id": ("id",),
    "text": ("text",),
    "image": ("image_path",),
    "group": (),
}
NOT_A_FEATURE = re.compile(
    r"^(|row|key|unnamed.*|__index.*)$|(^|_)(id|idx|uid|uuid|index|labels?|class|target|group|fold|split)(_|$)"
)


@dataclass(frozen=True)
class Data:
    X: np.ndarray
    labels: Any
    carried: dict[str, Any]  # Arrow columns, by role
    names: dict[str, str]  # their names in the input
    image_folder: Path

    def image_paths(self) -> list[Path | None] | None:
        if "image" not in self.carried:
            return None
        return [
            name and self.image_folder / str(name) for name in self.carried["image"].to_pylist()
        ]


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. None stands for the usual ones."""

    features: list[str] | None = None
    label: str | None = None
    id: str | None = None
    text: str | None = None
    image: str | None = None
    group: str | None = None


def _locate(role: str, asked: str | None, sources: list[Source]) -> tuple[Source, str] | None:
    for wanted in [asked] if asked else USUAL_NAMES[role]:
        for source in sources:
            if (name := source.find(wanted)) is not None:
                return source, name
    if asked or role == "label":
        missing = f"no column {asked!r}" if asked else "no column called label"
        names = [name for source in sources for name in source.kinds if name]
        if not names:
            raise ValueError(f"{sources[0].path} has {missing}. Give a LABELS file that has it.")
        raise ValueError(
            f"{sources[0].path} has {missing}, only {listing(names)}. "
            f"Name one with --{role}-column."
        )
    return None


def _lone_column(source: Source, asked: str | None, n_rows: int) -> Any:
    """The labels of a one-column file. In text, the row count tells what empty lines mean."""
    cells = source.column("")
    if source.path.suffix.lower() not in TEXT_SUFFIXES:
        return cells
    head = cells[:20].to_pylist()
    headers = [plain(asked)] if asked else USUAL_NAMES["label"]
    first = next((at for at, cell in enumerate(head) if cell and plain(cell) in headers), None)
    if first is None and asked:
        raise ValueError(f"{source.path} has no column {asked!r}: it starts with {head[0]!r}.")
    if first is None:  # A first line that recurs is a label, and one that does not is a header.
        first = next((at for at, cell in enumerate(head) if cell), 0)
        first = -1 if pc.sum(pc.equal(cells, head[first])).as_py() > 1 else first
    cells = cells[first + 1 :]
    if len(cells) - cells.null_count == n_rows:
        return cells.drop_null()
    if len(cells) > n_rows and cells[n_rows:].null_count == len(cells) - n_rows:
        return cells[:n_rows]
    return cells


def _describes_rows(values: np.ndarray, labels: np.ndarray | None) -> bool:
    """Whether whole numbers count the rows, or spell the labels another way."""
    if len(values) < 10 or not np.array_equal(values, np.floor(values)):
        return False
    distinct = len(np.unique(values))
    if distinct == len(values):
        return bool(np.ptp(values) < 2 * len(values) or (np.diff(values) > 0).all())
    if labels is None or len(labels) != len(values) or distinct != labels.max() + 1:
        return False
    return len(np.unique(np.column_stack([values, labels]), axis=0)) == distinct


def _features(
    source: Source, patterns: list[str] | None, taken: list[str], labels: Any
) -> np.ndarray:
    free = [name for name in source.kinds if name not in taken]
    if patterns:
        matches = {
            p: [n for n in free if n == p or fnmatchcase(plain(n), plain(p))] for p in patterns
        }
        if unmatched := [pattern for pattern, names in matches.items() if not names]:
            raise ValueError(
                f"No column of {source.path} matches {unmatched[0]!r}; it has {listing(free)}."
            )
        return as_matrix(source.numbers(list(dict.fromkeys(chain(*matches.values())))))
    vectors = [name for name in free if source.kinds[name] == VECTORS]
    if len(vectors) > 1 and "X" not in vectors:
        raise ValueError(
            f"{source.path} has vectors in {listing(vectors)}. Choose with --feature-columns."
        )
    if vectors or (list(source.kinds) == [""] and source.path.suffix == ".npy"):
        return as_matrix(source.numbers(["X"] if "X" in vectors else vectors or [""]))

    spaced = {name: plain(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)) for name in free}
    names = [n for n in free if source.kinds[n] == NUMBERS and not NOT_A_FEATURE.search(spaced[n])]
    X = as_matrix(source.numbers(names)) if names else np.empty((0, 0))
    codes = None if labels is None else pc.index_in(labels, pc.unique(labels)).to_numpy()
    kept = [at for at in range(len(names)) if not _describes_rows(X[:, at], codes)]
    names = [names[at] for at in kept]
    if not names:
        raise ValueError(
            f"{source.path} has no column of vectors and no numeric features, only "
            f"{listing(list(source.kinds))}. Embed the data first, or use --feature-columns."
        )
    logger.info(f"{len(names)} feature columns: {listing(names)}")
    if left_out := [name for name in free if name not in names]:
        logger.info(f"not used as features: {listing(left_out)}; --feature-columns overrides this")
    return X if len(kept) == X.shape[1] else X[:, kept]


def _order_by_id(features: Source, labels: Source, name: str) -> Any:
    """Where each row of the features is in the labels file, if both files have the id column."""
    if (in_features := features.find(name)) is None:
        return None
    wanted, held = (
        features.column(in_features).cast(pa.string()),
        labels.column(name).cast(pa.string()),
    )
    if wanted.to_pylist() == held.to_pylist():
        return None
    order = pc.index_in(wanted, held)
    if order.null_count or len(pc.unique(held)) != len(held):
        raise ValueError(
            f"The {name!r} columns of {features.path} and {labels.path} do not match one to one. "
            "Give each row one line in both files."
        )
    logger.info(f"matched the rows of {labels.path} to the features by {name!r}")
    return order


def _point_out_lookalikes(labels: Any) -> None:
    spellings = defaultdict(list)
    for label in pc.unique(labels).to_pylist():
        if isinstance(label, str):
            spellings["".join(label.casefold().split())].append(label)
    alike = [" / ".join(map(repr, group)) for group in spellings.values() if len(group) > 1]
    if alike:
        more = f" and {len(alike) - 5} more" if len(alike) > 5 else ""
        logger.info(
            f"warning: labels that differ only in case or spaces count as different classes: "
            f"{', '.join(alike[:5])}{more}"
        )


def _as_labels(column: Any) -> Any:
    """An empty string is no label."""
    if pa.types.is_nested(column.type):
        raise ValueError(
            "The label column holds several values a row. annreg takes one label a row."
        )
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return pc.if_else(pc.equal(column, ""), None, column)
    return column


def read_data(path: Path, labels_path: Path | None, columns: Columns, encoding: str) -> Data:
    features = open_source(path, encoding)
    second = open_source(labels_path, encoding) if labels_path else None
    sources = [second, features] if second else [features]
    located = {
        role: place
        for role in ("id", "text", "image", "group")
        if (place := _locate(role, getattr(columns, role), sources))
    }
    taken = [found for _, name in located.values() if (found := features.find(name)) is not None]
    order = None
    if second and "id" in located and located["id"][0] is second:
        order = _order_by_id(features, second, located["id"][1])

    def column(source: Source, name: str) -> Any:
        values = source.column(name)
        return values.take(order) if source is second and order is not None else values

    if second and list(second.kinds) == [""]:
        X = _features(features, columns.features, taken, None)
        labels = _lone_column(second, columns.label, len(X))
    else:
        others = [name for name in sources[0].kinds if (sources[0], name) not in located.values()]
        only = others[0] if second and len(others) == 1 else None
        home, name = _locate("label", columns.label or only, sources[:1]) or (features, "")
        labels = column(home, name)
        X = _features(
            features,
            columns.features,
            [*taken, features.find(name) or name],
            _as_labels(labels),
        )
    carried = {role: column(*place) for role, place in located.items()}
    if len(labels) != len(X):
        raise ValueError(
            f"{features.path} has {len(X):,} rows but {sources[0].path} has {len(labels):,} "
            "labels. They must match row for row."
        )
    for role, values in carried.items():
        if len(values) != len(X):
            raise ValueError(
                f"{located[role][1]!r} has {len(values):,} rows but the features have {len(X):,}."
            )
    labels = _as_labels(labels)
    _point_out_lookalikes(labels)
    image_home = located.get("image", (features,))[0].path
    return Data(
        X, labels, carried, {role: name for role, (_, name) in located.items()}, image_home.parent
    )
