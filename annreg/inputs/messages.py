"""Naming rows, columns and files in error messages."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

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


class DamagedFileError(ValueError):
    """Its message names the file."""


@contextmanager
def naming_damage(path: str | os.PathLike[str], expected: str) -> Iterator[None]:
    """Around a parser, which may raise nearly any exception on a damaged file."""
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{path} does not fit in memory, or is damaged ({error}).") from None
    except Exception as error:
        # Arrow reports damage as an OSError without a number, and zipfile as an invalid seek.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise OSError(error.errno, os.strerror(error.errno or 0), os.fspath(path)) from None
        raise DamagedFileError(
            f"Cannot read {path}: it is not {expected}, or is damaged ({error})."
        ) from error
