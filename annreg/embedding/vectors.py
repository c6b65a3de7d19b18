"""``annreg.embed``."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from annreg import defaults
from annreg.embedding import models
from annreg.embedding.cache import Cache, cache_folder
from annreg.embedding.items import are_images, as_items, as_text, image_key, text_key
from annreg.inputs.images import image_source
from annreg.inputs.messages import name_rows
from annreg.inputs.options import Options
from annreg.inputs.reading import FINGERPRINT_BYTES
from annreg.runtime.blocks import batches
from annreg.runtime.runner import Runner

TEXTS_AT_ONCE = 8 * models.TEXT_BATCH  # between two writes to the cache


class Embedded(NamedTuple):
    X: np.ndarray
    model: str
    n_computed: int
    fingerprint: str  # of the items. That of X would change with the machine's rounding.
    warning: str | None


class _Vectors:
    """Each distinct item's vector, in the first row that has the item."""

    def __init__(self, keys: Sequence[bytes | None], runner: Runner) -> None:
        self.first_row: dict[bytes, int] = {}
        for row, key in enumerate(keys):
            if key is not None:
                self.first_row.setdefault(key, row)
        self.is_done = np.zeros(len(keys), bool)
        self.X, self._runner = np.empty((0, 0), np.float32), runner

    @property
    def missing(self) -> list[bytes]:
        return [key for key, row in self.first_row.items() if not self.is_done[row]]

    def add(self, vectors: Iterable[tuple[bytes, np.ndarray]]) -> None:
        for key, vector in vectors:
            if not self.X.size:
                self.X = self._runner.workspace.empty((len(self.is_done), len(vector)), np.float32)
            self.X[self.first_row[key]], self.is_done[self.first_row[key]] = vector, True

    def fill_other_rows(self, keys: Sequence[bytes | None]) -> np.ndarray:
        """Gives the rows that have no vector."""
        source = np.array(
            [row if key is None else self.first_row[key] for row, key in enumerate(keys)]
        )
        is_failed = ~self.is_done[source]
        if self.X.size:
            copies = np.flatnonzero(~self.is_done & ~is_failed)
            for batch in batches(len(copies)):
                self.X[copies[batch]] = self.X[source[copies[batch]]]
            self.X[is_failed] = 0
        return np.flatnonzero(is_failed)


def _encode(
    encoder: models.Encoder, keys: list[bytes], items: list[Any], at_once: int, runner: Runner
) -> Iterator[list[tuple[bytes, np.ndarray]]]:
    blocks = batches(len(keys), at_once)
    for block in runner.watch(blocks, "Embedding", len(blocks)):
        vectors = zip(keys[block], encoder(items[block]), strict=True)
        yield [(key, vector) for key, vector in vectors if vector is not None]


def _failure(items: list[Any], rows: np.ndarray, is_image: bool) -> str:
    if not is_image:
        return f"{len(rows):,} texts are empty: {name_rows(rows)}."
    path = image_source(items[rows[0]])
    example = f", such as {path}" if isinstance(path, str | os.PathLike) else ""
    return f"{len(rows):,} images cannot be read{example}: {name_rows(rows)}."


def embed_items(
    items: list[Any], is_image: bool, model: Any, folder: Path | None, runner: Runner
) -> Embedded:
    """``folder`` is the cache's, or None for no cache."""
    model = os.fspath(model or (defaults.IMAGE_MODEL if is_image else defaults.TEXT_MODEL))
    if is_image:
        keys = list(runner.map(image_key, items, "Reading images"))
    else:
        items = list(map(as_text, items))
        keys = list(map(text_key, items))

    def cached(identity: str | None) -> tuple[_Vectors, Cache | None]:
        vectors = _Vectors(keys, runner)
        cache = Cache(folder, f"{is_image} {identity}") if folder and identity else None
        vectors.add(cache.read(vectors.missing) if cache else ())
        return vectors, cache

    # Importing and loading a model takes seconds, so that waits until something is missing.
    vectors, cache = cached(identity := models.identity_of(model))
    n_cached = np.count_nonzero(vectors.is_done)
    if vectors.missing:
        encoder = (models.image_encoder if is_image else models.text_encoder)(model)
        if (loaded := models.identity_of(model)) != identity:  # Loading has downloaded it.
            vectors, cache = cached(loaded)
            n_cached = np.count_nonzero(vectors.is_done)
        missing = vectors.missing
        if not is_image:  # Texts of one length waste no time on padding.
            missing.sort(key=lambda key: -len(items[vectors.first_row[key]]))
        at_once = models.IMAGE_BATCH if is_image else TEXTS_AT_ONCE
        wanted = [items[vectors.first_row[key]] for key in missing]
        for made in _encode(encoder, missing, wanted, at_once, runner):
            vectors.add(made)
            if cache:
                cache.write(made)

    failed = vectors.fill_other_rows(keys)
    warning = _failure(items, failed, is_image) if len(failed) else None
    if len(failed) == len(items):
        way_out = "Give the paths of local files." if is_image else "Is this the right column?"
        raise ValueError(f"There is nothing to embed. All {warning} {way_out}")
    digest = hashlib.blake2b(b"".join(key or b"-" for key in keys), digest_size=FINGERPRINT_BYTES)
    n_computed = int(np.count_nonzero(vectors.is_done) - n_cached)
    warning = warning and f"{warning} They get vectors of zeros, and are not judged."
    return Embedded(vectors.X, model, n_computed, digest.hexdigest(), warning)


def embed(
    items: Any,
    model: str | os.PathLike[str] | None = None,
    *,
    cache: bool | str | os.PathLike[str] = True,
    progress: bool | None = None,
) -> np.ndarray:
    """A float32 row for each text or image. It needs the ``embed`` extra.

    An empty text or unreadable image gets zeros, which cleaning leaves unjudged, and a warning.

    Parameters
    ----------
    items : list or column
        Texts; or images, as paths, bytes or Pillow images.
    model : name on the Hugging Face Hub, or a folder, optional
        For sentence-transformers, or for images one that transformers' ``AutoModel`` loads.
    cache : bool or folder
        Where vectors are kept by content and model: by default in ``$ANNREG_CACHE``, or else in
        the user's cache folder.
    """
    listed = as_items(items)
    folder = (cache_folder() if cache else None) if isinstance(cache, bool) else Path(cache)
    with Options(progress=progress).runner() as runner:
        embedded = embed_items(listed, are_images(listed), model, folder, runner)
    if embedded.warning:
        warnings.warn(embedded.warning, stacklevel=2)
    return embedded.X
