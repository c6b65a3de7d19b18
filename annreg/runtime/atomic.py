"""Writing a file so that readers see the old content or the new, never a part."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


def _copy_access(old: os.stat_result, path: Path) -> None:
    if hasattr(os, "chown"):
        # Apart, since members of a group may pass a file to it, but only root to another owner.
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(PermissionError):  # Some network and FAT drives have no modes to set.
        path.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def _swapping(target: Path) -> Iterator[BinaryIO]:
    old = target.stat() if target.exists() else None
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if old:  # Before any content, which may be private.
                _copy_access(old, partial)
            yield file
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Writes through a symbolic link, keeps the old file's permissions, and names it in errors."""
    is_stream = os.path.exists(path) and not os.path.isfile(path)  # A device must stay a device.
    try:
        with open(path, "wb") if is_stream else _swapping(Path(os.path.realpath(path))) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
