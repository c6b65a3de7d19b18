"""The checks on where files go, which are made before the work and not after it."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from annreg.files import hugging_face
from annreg.files.writers import FILE_SUFFIXES


def _real(path: Path) -> Path:
    """Unlike ``Path.resolve``, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))


def _within(path: Path, other: Path) -> bool:
    """Whether ``path`` is ``other``, under any name, or lies inside it."""
    if path.exists() and other.exists() and path.samefile(other):
        return True
    return _real(path).is_relative_to(_real(other))


def _names_folder(path: Path) -> bool:
    """As in data or data-v1.2, but not in a format that annreg cannot write."""
    if (suffix := path.suffix.lower()) in FILE_SUFFIXES:
        return False
    if suffix[1:].isalpha() and not path.is_dir():
        raise ValueError(
            f"annreg cannot write {path}. End it in .csv, .tsv, .jsonl, .parquet, .arrow, .feather "
            "or .npz; or, for a Hugging Face folder, in no suffix."
        )
    return True


def check_output_paths(
    table: Path | None,
    others: Sequence[Path | None],
    inputs: Sequence[Path | None],
    corrected: Path | None = None,
) -> None:
    targets = [path for path in (table, corrected, *others) if path]
    for place, target in enumerate(targets):
        if any(
            source and (_within(target, source) or _within(source, target)) for source in inputs
        ):
            raise ValueError(f"Writing {target} would change an input. Choose another path.")
        if any(_within(target, earlier) for earlier in targets[:place]):
            raise ValueError(f"{target} is named for two outputs. Give each its own path.")
        if target is corrected and _names_folder(target):
            hugging_face.check_replaceable(target)
        elif target.exists() and not target.is_file():
            raise ValueError(f"{target} is a folder or a device. Name a file.")
        try:
            tempfile.TemporaryFile(dir=_real(target).parent).close()
        except OSError as error:
            raise ValueError(
                f"Cannot write {target}: {error.strerror}. Choose another folder."
            ) from None
    if table and table.suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"The output {table} must end in .csv or .parquet.")
