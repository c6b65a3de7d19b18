"""Which columns of a table are the features."""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import numpy as np
import pyarrow.compute as pc

from annreg.files.arrow_types import Kind
from annreg.files.names import is_bookkeeping, plain
from annreg.files.source import UNNAMED, Source
from annreg.inputs.features import as_matrix
from annreg.inputs.messages import DamagedFileError, listing, name_rows

USUAL_MATRIX = "X"
MIN_ROWS_TO_TELL = 10  # In fewer, a real feature may count the rows by chance.
ROWS_PER_COUNTED = 2  # Row numbers with gaps span at most this many times the rows.
FEW_FEATURES = 10  # Beside texts, fewer numbers than this are likely metadata, not an embedding.


@dataclass(frozen=True)
class Features:
    X: np.ndarray
    names: list[str]
    is_by_default: bool  # Whether they are simply the numeric columns, not named and not vectors.


def matching_columns(source: Source, patterns: list[str], free: list[str]) -> list[str]:
    matches = {
        pattern: [name for name in free if name == pattern]
        or [name for name in free if fnmatchcase(plain(name), plain(pattern))]
        for pattern in patterns
    }
    if unmatched := [pattern for pattern, names in matches.items() if not names]:
        raise ValueError(
            f"No column of {source.path} matches {unmatched[0]!r}; it has {listing(free)}."
        )
    return list(dict.fromkeys(chain(*matches.values())))


def _no_features(source: Source) -> ValueError:
    if source.is_list:
        return ValueError(
            f"{source.path} has only one column. Separate the features with commas, semicolons, "
            "tabs or bars, under a header; or, for texts, add a label column and use --embed."
        )
    return ValueError(
        f"{source.path} has no column of vectors and no numeric features, only "
        f"{listing(list(source.kinds))}. Name a column of texts or images with --embed, or use "
        "--feature-columns."
    )


def _matrix(source: Source, names: list[str]) -> np.ndarray:
    try:
        return as_matrix(source.numbers(names))
    except DamagedFileError:
        raise
    except ValueError as error:
        raise ValueError(f"{source.path}: {error}") from None


def read_features(source: Source, patterns: list[str] | None, free: list[str]) -> Features:
    """``free`` are the columns that have no other role."""
    vectors = [name for name in source.named(Kind.VECTORS) if name in free]
    if patterns:
        names = matching_columns(source, patterns, free)
    elif USUAL_MATRIX in vectors:
        names = [USUAL_MATRIX]
    elif len(vectors) > 1:
        raise ValueError(
            f"{source.path} has vectors in {listing(vectors)}. Choose with --feature-columns."
        )
    elif vectors or (list(source.kinds) == [UNNAMED] and not source.is_list):
        names = vectors or [UNNAMED]
    else:
        numeric = (name for name in free if source.kinds[name] is Kind.NUMBERS)
        if not (names := [name for name in numeric if not is_bookkeeping(name)]):
            raise _no_features(source)
        return Features(_matrix(source, names), names, is_by_default=True)
    return Features(_matrix(source, names), names, is_by_default=False)


def _describes_rows(values: np.ndarray, codes: np.ndarray) -> bool:
    """Whether whole numbers count the rows, or spell the labels another way."""
    if len(values) < MIN_ROWS_TO_TELL or not np.array_equal(values, np.floor(values)):
        return False
    n_distinct = len(np.unique(values))
    if n_distinct == len(values):
        return bool(np.ptp(values) < ROWS_PER_COUNTED * len(values) or (np.diff(values) > 0).all())
    if n_distinct != codes.max() + 1:
        return False
    return len(np.unique(np.column_stack([values, codes]), axis=0)) == n_distinct


def without_bookkeeping(features: Features, source: Source, labels: Any) -> Features:
    """Of numeric columns taken by default, those whose values show them to be measurements."""
    X, codes = features.X, pc.index_in(labels, pc.unique(labels)).to_numpy()
    # Whole rows at a time, since reading a column of a large matrix is slow.
    is_finite = np.isfinite(X.min(axis=0)) & np.isfinite(X.max(axis=0))
    if not is_finite.all():
        place = int(is_finite.argmin())
        gaps = np.flatnonzero(~np.isfinite(X[:, place]))
        raise ValueError(
            f"Column {features.names[place]!r} of {source.path} is empty, NaN or infinite in "
            f"{name_rows(gaps)}. Fill it, or choose the features with --feature-columns."
        )
    has_fractions = (X[:MIN_ROWS_TO_TELL] % 1).any(axis=0)
    kept = [
        place
        for place in range(X.shape[1])
        if has_fractions[place] or not _describes_rows(X[:, place].astype(np.float64), codes)
    ]
    if not kept:
        raise _no_features(source)
    names = [features.names[place] for place in kept]
    return Features(X if len(kept) == X.shape[1] else X[:, kept], names, is_by_default=True)


def stray_number_warnings(
    features: Features, source: Source, labels: list[str | None]
) -> list[str]:
    """A table of texts often has a length or a date too. Raises if that is all there is."""
    others = source.named(Kind.OTHER)
    content = [name for name in others if name not in labels and not is_bookkeeping(name)]
    if not content or len(features.names) >= FEW_FEATURES:
        return []
    if len(features.names) == 1:
        raise ValueError(
            f"The only numeric feature in {source.path} is {features.names[0]!r}, and annreg "
            f"cannot use {listing(content)} as it is. Name it with --embed or, if that one number "
            "is what the labels rest on, name it with --feature-columns."
        )
    return [
        f"the labels are judged by {listing(features.names)} alone, not by {listing(content)}; "
        "if they rest on that, name it with --embed"
    ]
