"""Small copies of users' images. Decoding and encoding anew means that only pictures get out."""

import base64
import io
from typing import Any

from annreg.inputs.images import read_image

SMALL, LARGE = 160, 640  # pixels
QUALITY = 80  # A small one then takes a few kilobytes.


def thumbnail(source: Any, pixels: int = SMALL) -> bytes | None:
    """As WebP, or None if it is not a readable image."""
    if (image := read_image(source, pixels)) is None:
        return None
    image.thumbnail((pixels, pixels))
    buffer = io.BytesIO()
    image.save(buffer, "WEBP", quality=QUALITY, method=2)
    return buffer.getvalue()


def thumbnail_uri(source: Any, pixels: int = SMALL) -> str | None:
    content = thumbnail(source, pixels)
    return (
        None if content is None else f"data:image/webp;base64,{base64.b64encode(content).decode()}"
    )
