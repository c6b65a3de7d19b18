"""Large arrays: in memory while the budget lasts, in scratch files after that."""

import math
import mmap
import os
import re
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike

DEFAULT_MEMORY_FRACTION = 0.6  # The rest is for temporaries, and for the caller.
UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}
CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")
DISK_TEMPORARY_FOLDER = "/var/tmp"  # Systems that hold /tmp in memory keep this one on disk.


Allocator = Callable[[tuple[int, ...], DTypeLike], np.ndarray]  # such as np.empty


def available_memory() -> int:
    """Bytes that this process can still take, within its container's limit if it has one."""
    available = psutil.virtual_memory().available
    for path in CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # No such file, or the limit reads "max".
            used = psutil.Process().memory_info()
            available = min(available, int(Path(path).read_text()) - used.rss + used.shared)
    return available


def parse_memory(limit: float | str | None) -> int:
    if limit is None:
        return int(DEFAULT_MEMORY_FRACTION * available_memory())
    match = re.fullmatch(r"(\d+\.?\d*(?:e\+?\d+)?) *([kmgt]i?)?b?", str(limit).strip().lower())
    if not match:
        raise ValueError(f"memory_limit must be bytes or a size such as '4GB', not {limit!r}.")
    return int(float(match[1]) * UNITS[match[2] or ""])


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.2f} GB"


def require_memory(size: int, what: str, instead: str) -> None:
    if size > (limit := parse_memory(None)):
        raise MemoryError(
            f"{what} needs {gigabytes(size)}, and {gigabytes(limit)} can be spared. Use {instead}."
        )


def _is_in_memory(folder: str | os.PathLike[str]) -> bool:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = Path(folder).resolve()
    kind = next((kinds[above] for above in (path, *path.parents) if above in kinds), None)
    return kind in MEMORY_FILE_SYSTEMS


def _default_folder() -> str:
    """The temporary folder, unless files there would take the memory that they are to save."""
    usual, on_disk = tempfile.gettempdir(), DISK_TEMPORARY_FOLDER
    if _is_in_memory(usual) and os.access(on_disk, os.W_OK) and not _is_in_memory(on_disk):
        return on_disk
    return usual


class Workspace:
    """Allocates a job's large arrays.

    Scratch files are nameless, so the system reclaims them even after a kill. Only ``shared``
    ones, which a cluster's workers open, have names; they go when the workspace is closed.
    """

    def __init__(self, budget: int, scratch_dir: str | os.PathLike[str] | None) -> None:
        self.budget = budget
        self.folder = Path(scratch_dir or _default_folder())
        self._shared_folder: tempfile.TemporaryDirectory[str] | None = None
        if not self.folder.is_dir():
            raise FileNotFoundError(f"scratch_dir {self.folder} is not a folder. Create it first.")

    def free_disk(self) -> int:
        return shutil.disk_usage(self.folder).free

    def require_disk(self, size: int) -> None:
        if size > (free := self.free_disk()):
            raise OSError(
                f"This job needs {gigabytes(size)} of scratch space, and {self.folder} has "
                f"{gigabytes(free)}. Choose another scratch_dir or raise memory_limit."
            )

    def empty(
        self, shape: tuple[int, ...], dtype: DTypeLike, *, shared: bool = False
    ) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size == 0:
            return np.empty(shape, dtype)
        if size <= self.budget and not shared:
            array = np.empty(shape, dtype)
            self.budget -= size
            weakref.finalize(array, self._give_back, size)
            return array
        self.require_disk(size)
        if size > self.budget and _is_in_memory(self.folder):
            warnings.warn(
                f"{self.folder} lives in memory, so scratch files there exceed memory_limit. "
                "Pass a scratch_dir on a disk.",
                stacklevel=1,  # One place, so that it is shown once.
            )
        with self._new_file(shared) as file:
            if hasattr(os, "posix_fallocate"):  # Else a full disk would be a crash, not an error.
                os.posix_fallocate(file.fileno(), 0, size)
            mapped = np.memmap(file, dtype, "w+", shape=shape)
        return mapped if shared else np.asarray(mapped)

    def close(self) -> None:
        if self._shared_folder is not None:
            self._shared_folder.cleanup()

    def _give_back(self, size: int) -> None:
        self.budget += size

    def _new_file(self, shared: bool) -> Any:
        if not shared:
            return tempfile.TemporaryFile(dir=self.folder)
        self._shared_folder = self._shared_folder or tempfile.TemporaryDirectory(
            prefix="annreg-", dir=self.folder, ignore_cleanup_errors=True
        )
        return tempfile.NamedTemporaryFile(dir=self._shared_folder.name, delete=False)


def _memory_map(array: np.ndarray) -> np.memmap | None:
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    return root if isinstance(root, np.memmap) and isinstance(root.base, mmap.mmap) else None


def write_back(array: np.ndarray) -> None:
    """Bring the changes to a mapped array into its file."""
    if (root := _memory_map(array)) is not None and root.flags.writeable:
        root.flush()


def file_position(array: np.ndarray) -> tuple[str, int] | None:
    """The named file that holds ``array``, and the offset of its first element there."""
    if (root := _memory_map(array)) is None:
        return None
    if root.filename is None or root.mode == "c":  # Copy-on-write changes are not in the file.
        return None
    return str(root.filename), root.offset + array.ctypes.data - root.ctypes.data
