import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from annreg.review.thumbnails import thumbnail


def shown(path):
    return np.asarray(Image.open(io.BytesIO(thumbnail(path))).convert("L"), int)


def test_a_rotated_photo_is_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg", exif=exif)
    assert shown(tmp_path / "a.jpg").shape == (160, 80)


@pytest.mark.parametrize(
    ("name", "values"), [("a.png", np.uint16(4000)), ("a.tif", np.float32(0.5))]
)
def test_deep_images_keep_their_shades(tmp_path, name, values):
    Image.fromarray(np.tile(np.linspace(0, values, 64, dtype=values.dtype), (8, 1))).save(
        tmp_path / name
    )
    assert np.allclose(shown(tmp_path / name)[4], np.linspace(0, 255, 64), atol=8)


@pytest.mark.parametrize("ink", [0, 255])
def test_ink_on_transparent_is_visible(tmp_path, ink):
    pixels = np.full((32, 32, 4), ink, np.uint8)
    pixels[..., 3] = np.where(np.arange(32) < 16, 255, 0)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    left, right = shown(tmp_path / "a.png")[0, [2, -2]]
    assert abs(left - right) > 200


def test_anything_else_gives_none(tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert not any(map(thumbnail, [tmp_path / "cut.png", tmp_path, "missing", None, np.nan, "a\0"]))
