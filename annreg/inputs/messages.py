"""Naming rows and columns in error messages."""

from collections.abc import Sequence

import numpy as np

ROWS_NAMED = 5
NAMES_LISTED = 8


def name_rows(rows: np.ndarray) -> str:
    shown = ", ".join(str(row) for row in rows[:ROWS_NAMED])
    more = f" and {len(rows) - ROWS_NAMED:,} more" if len(rows) > ROWS_NAMED else ""
    return f"row{'s' * (len(rows) > 1)} {shown}{more}"


def listing(names: Sequence[object]) -> str:
    """The names in quotes, with the middle of a long list left out."""
    shown, half = [repr(name) for name in names], NAMES_LISTED // 2
    if len(shown) > NAMES_LISTED:
        shown = [*shown[:half], "...", *shown[1 - half :]]
    return ", ".join(shown)
