"""Small copies of users' images, to embed in the page."""

import base64
import io
from typing import Any

THUMBNAIL_PIXELS, THUMBNAIL_QUALITY = 160, 80  # A few kilobytes each.


def require_pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError("Images in the report need Pillow: pip install pillow") from None
    return Image


def thumbnail(path: Any) -> str | None:
    """Decoding and encoding anew means that only pictures can end up in the page."""
    pillow = require_pillow()
    try:
        with pillow.open(path) as image:
            image.thumbnail((THUMBNAIL_PIXELS, THUMBNAIL_PIXELS))
            buffer = io.BytesIO()
            image.convert("RGBA").save(buffer, "WEBP", quality=THUMBNAIL_QUALITY)
    except (OSError, ValueError, pillow.DecompressionBombError):
        return None
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()
