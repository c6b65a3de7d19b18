"""What the page shows of each row besides its label: a text, an image and an id."""

import hashlib
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.inputs.columns import as_column
from annreg.inputs.images import image_source
from annreg.review.result import Result
from annreg.review.spelling import Spelling, spelled
from annreg.review.thumbnails import thumbnail
from annreg.runtime.blocks import batches, strided_sample

LABEL_HASH_BYTES = 3
SHOWN_CHARACTERS = 300  # of a path, which may turn out to be the bytes of a file
CHECKED_IMAGES = 20  # A wrong folder spoils them all.
SEARCHED_AT_ONCE = 50_000  # rows, by one thread


def _searchable(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True).cast(pa.large_string())
    except (pa.ArrowException, UnicodeError, OverflowError):  # Mixed types, or broken characters.
        texts = spelled(values, np.arange(len(values)))
        return pa.array(
            [text and text.encode(errors="replace") for text in texts], pa.large_string()
        )


@dataclass(frozen=True)
class Contents:
    name: str  # of the data, after which files are named
    title: str
    texts: np.ndarray | None
    images: np.ndarray | None
    ids: np.ndarray | None
    fingerprint: str | None = None  # in place of that of X
    by: tuple[str, Any] | None = None  # a column's name and values, to name the noisiest

    @classmethod
    def read(cls, name: str, title: str, n_rows: int, texts: Any, images: Any, ids: Any) -> Self:
        columns: dict[str, Any] = {
            role: None if values is None else as_column(values, role, n_rows)
            for role, values in {"texts": texts, "images": images, "ids": ids}.items()
        }
        return cls(name, title, **columns)

    @classmethod
    def of(cls, found: Result, texts: Any, images: Any, ids: Any) -> Self:
        """For a result that was made in Python."""
        if ids is None and getattr(found.index, "nlevels", 0) == 1 and found.index.name:
            ids = found.index
        # Arrays have no name, and two sets of labels for one X must not share a file.
        given = found.posterior.given
        identity = given.codes.tobytes() + repr(given.classes.tolist()).encode()
        name = f"labels-{hashlib.blake2b(identity, digest_size=LABEL_HASH_BYTES).hexdigest()}"
        contents = cls.read(name, "Your labels", len(given.codes), texts, images, ids)
        if contents.warning:
            warnings.warn(contents.warning, stacklevel=3)
        return contents

    def spelling(self, found: Result) -> Spelling:
        return Spelling(found.state.labels, self.ids, self.fingerprint or found.fingerprint)

    @cached_property
    def warning(self) -> str | None:
        if self.images is None:
            return None
        named = np.flatnonzero([image_source(value) is not None for value in self.images])
        sample = self.images[named[strided_sample(len(named), CHECKED_IMAGES)]].tolist()
        if not sample:
            return "No row has the path of an image. Images are shown from files."
        if not (unreadable := [path for path in sample if not thumbnail(path)]):
            return None
        return (
            f"{len(unreadable)} of {len(sample)} images tried cannot be read, such as "
            f"{str(unreadable[0])[:SHOWN_CHARACTERS]}. Check their paths."
        )

    @cached_property
    def searchable(self) -> list[pa.Array]:
        return [_searchable(values) for values in (self.texts, self.ids) if values is not None]

    def matches(self, query: str, n_rows: int) -> np.ndarray:
        """Marks the rows whose text or id holds the query in any case, or whose number it is."""
        is_match = np.zeros(n_rows, bool)

        def search(rows: slice) -> None:
            for column in self.searchable:
                found = pc.match_substring(column[rows], query, ignore_case=True)
                is_match[rows] |= found.fill_null(False).to_numpy(zero_copy_only=False)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            list(pool.map(search, batches(n_rows, SEARCHED_AT_ONCE)))
        if query.isdecimal() and int(query) < n_rows:
            is_match[int(query)] = True
        return is_match
