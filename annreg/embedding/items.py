"""The things to embed: whether they are texts or images, and what tells one from another."""

import hashlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from annreg.inputs.columns import is_missing
from annreg.inputs.containers import from_hugging_face
from annreg.inputs.images import IMAGE_SUFFIXES, image_source
from annreg.runtime.blocks import strided_sample

KEY_BYTES = 16
SAMPLED_ITEMS = 1000  # Plenty to tell the kind.


def as_items(items: Any) -> list[Any]:
    if isinstance(items, str | bytes | os.PathLike) or len(getattr(items, "shape", ())) > 1:
        raise ValueError("embed takes a list or column, with a text or an image for each row.")
    items = from_hugging_face(items)
    listed = items.to_pylist() if hasattr(items, "to_pylist") else list(items)
    if not listed:
        raise ValueError("There is nothing to embed: the list is empty.")
    return listed


def are_images(items: Sequence[Any]) -> bool:
    """Whether most are. A text counts as one if it ends like the name of an image file."""
    sample = items[strided_sample(len(items), SAMPLED_ITEMS)]
    sources = [source for item in sample if (source := image_source(item)) is not None]
    is_image = (
        not isinstance(each, str) or each.lower().endswith(IMAGE_SUFFIXES) for each in sources
    )
    return 2 * sum(is_image) > len(sources)


def as_text(item: Any) -> str | None:
    if isinstance(item, list | tuple | dict | bytes | np.ndarray):
        raise ValueError(
            f"Cannot embed a {type(item).__name__} as a text. Join it into one string."
        )
    # Tokenizers refuse lone surrogates.
    return None if is_missing(item) else str(item).encode(errors="replace").decode().strip() or None


def _hash(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=KEY_BYTES).digest()


def text_key(text: str | None) -> bytes | None:
    return None if text is None else _hash(text.encode())


def image_key(item: Any) -> bytes | None:
    """Of the content, so that a renamed file is known and a changed one is not."""
    if (source := image_source(item)) is None:
        return None
    if isinstance(source, bytes):
        return _hash(source)
    if not isinstance(source, str | os.PathLike):
        return _hash(
            repr(source.size).encode() + source.convert("RGBA").tobytes() + source.tobytes()
        )
    if not (os.path.isfile(source) and os.access(source, os.R_OK)):
        return None
    with open(source, "rb") as file:
        return _hash(file.read())
