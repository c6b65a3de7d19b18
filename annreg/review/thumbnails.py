"""Small copies of users' images. Decoding and encoding anew means that only pictures get out."""

import io
import os
from typing import Any

import numpy as np

SMALL, LARGE = 160, 640  # pixels
QUALITY = 80  # A small one then takes a few kilobytes.
MID_GREY = 128


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError("Showing images needs Pillow: pip install pillow") from None
    return Image


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and value != ""


def _in_8_bits(image: Any) -> Any:
    """Pillow clips deeper values to white. Scans and depth maps also use little of their range."""
    values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
    low, high = min(values.min(), 0), max(values.max(), np.finfo(float).tiny)
    return require_pillow().fromarray((255 * (values - low) / (high - low)).astype(np.uint8))


def _on_contrasting_ground(image: Any) -> Any:
    """Black on transparent needs a white ground, and white on transparent a black one."""
    grey, opacity = np.moveaxis(np.asarray(image.convert("LA"), np.float64), -1, 0)
    is_light = np.sum(grey * opacity) > MID_GREY * opacity.sum()
    ground = require_pillow().new("RGBA", image.size, "black" if is_light else "white")
    ground.alpha_composite(image)
    return ground.convert("RGB")


def thumbnail(path: Any, pixels: int = SMALL) -> bytes | None:
    """As WebP, or None if the file is not a readable image."""
    pillow = require_pillow()
    from PIL import ImageOps

    if not is_path(path) or not os.path.isfile(path):
        return None
    try:
        with pillow.open(path) as stored:
            stored.draft(None, (pixels, pixels))
            image = ImageOps.exif_transpose(stored)
        image = (_in_8_bits(image) if image.mode[0] in "IF" else image).convert("RGBA")
    except Exception:  # A decoder may raise nearly anything on a damaged file.
        return None
    image.thumbnail((pixels, pixels))
    buffer = io.BytesIO()
    _on_contrasting_ground(image).save(buffer, "WEBP", quality=QUALITY, method=2)
    return buffer.getvalue()
