"""Reading images as a person would see them."""

import io
import os
from typing import Any

import numpy as np

from annreg.inputs.containers import is_instance

IMAGE_SUFFIXES = (".avif", ".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")
MID_GREY = 128


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError("Images need Pillow: pip install pillow") from None
    return Image


def image_source(value: Any) -> Any:
    """A path, a file's bytes or a Pillow image; else None. Hugging Face stores either of the first
    two in a dict.
    """
    if isinstance(value, dict):
        value = value.get("bytes") or value.get("path")
    is_image = isinstance(value, str | bytes | os.PathLike) or is_instance(
        value, "PIL.Image", "Image"
    )
    return value if is_image and value else None


def _in_8_bits(image: Any) -> Any:
    """Pillow clips deeper values to white. Scans and depth maps also use little of their range."""
    values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
    low, high = min(values.min(), 0), max(values.max(), np.finfo(float).tiny)
    return require_pillow().fromarray((255 * (values - low) / (high - low)).astype(np.uint8))


def _on_contrasting_ground(image: Any) -> Any:
    """Black on transparent needs a white ground, and white on transparent a black one."""
    grey, opacity = np.moveaxis(np.asarray(image.convert("LA"), np.float32), -1, 0)
    is_light = np.sum(grey * opacity) > MID_GREY * opacity.sum()
    ground = require_pillow().new("RGBA", image.size, "black" if is_light else "white")
    ground.alpha_composite(image)
    return ground


def read_image(value: Any, pixels: int) -> Any:
    """Upright and in RGB, or None if unreadable. It may be scaled down to about ``pixels``."""
    pillow = require_pillow()
    from PIL import ImageOps

    source = image_source(value)
    if source is None or (isinstance(source, str | os.PathLike) and not os.path.isfile(source)):
        return None
    try:
        if isinstance(source, pillow.Image):
            image = ImageOps.exif_transpose(source)
        else:
            with pillow.open(io.BytesIO(source) if isinstance(source, bytes) else source) as stored:
                stored.draft(None, (pixels, pixels))
                image = ImageOps.exif_transpose(stored)
        image = _in_8_bits(image) if image.mode[0] in "IF" else image
        if image.has_transparency_data:
            image = _on_contrasting_ground(image.convert("RGBA"))
        return image.convert("RGB")
    except Exception:  # A decoder may raise nearly anything on a damaged file.
        return None
