"""A folder with a folder of images for each class."""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from annreg.files.names import CARRIED_NAMES, LABEL
from annreg.files.parquet_folder import PARQUET_SUFFIXES, visible_files
from annreg.files.source import Source
from annreg.files.tables import table_source
from annreg.inputs.images import IMAGE_SUFFIXES
from annreg.inputs.messages import listing
from annreg.runtime.workspace import Workspace

SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


def is_image_folder(folder: Path) -> bool:
    suffixes = {path.suffix.lower() for path in visible_files(folder)}
    return suffixes.isdisjoint(PARQUET_SUFFIXES) and not suffixes.isdisjoint(IMAGE_SUFFIXES)


def image_folder_source(folder: Path, workspace: Workspace) -> Source:
    """An image's class is the first folder on its path. One that lies loose is unlabelled."""
    files = [path.relative_to(folder) for path in visible_files(folder, skips_private=False)]
    files = [path for path in files if path.parts[0] != "__MACOSX"]  # left by unzipping
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    labels = [path.parts[0] if len(path.parts) > 1 else None for path in images]
    if not (names := sorted(set(filter(None, labels)))):
        raise ValueError(f"{folder} has no folders of images. Put each class in one of its own.")
    if SPLIT_NAMES.issuperset(map(str.lower, names)):
        raise ValueError(
            f"{folder} has the splits {listing(names)}. Name one, such as {folder / names[0]}"
        )
    table = pa.table({CARRIED_NAMES["image"]: [path.as_posix() for path in images], LABEL: labels})
    others = [str(path) for path in files if path.suffix.lower() not in IMAGE_SUFFIXES]
    warnings = (
        (f"left out of {folder}, as they are not images: {listing(others)}",) if others else ()
    )
    return replace(table_source(folder, table, workspace), warnings=warnings, is_image_folder=True)
