"""Finished blocks on disk. Every stage is deterministic, so a resumed run only has to skip them."""

import hashlib
import os
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np

from annreg.runtime.atomic import replacing

Arrays = tuple[np.ndarray, ...]
ABANDONED_SECONDS = 24 * 3600  # A younger partial file may belong to a run that is only paused.


def latest_seed(folder: str | os.PathLike[str], job: str, default: int) -> int:
    """The seed of the job's latest run, so that a run with no seed of its own can continue it."""
    runs = sorted(Path(folder).glob(f"{job}-*[0-9]"), key=os.path.getmtime)
    return int(runs[-1].name.rpartition("-")[2]) if runs else default


class Checkpoint:
    """One job's blocks, in a subfolder named by its seed and the hash of its data and options.

    Runs of one job may share it at the same time, since they write the same blocks.
    """

    def __init__(self, folder: str | os.PathLike[str], job: str, seed: int) -> None:
        self.folder = Path(folder) / f"{job}-{seed}"
        self.folder.mkdir(parents=True, exist_ok=True)
        for half_written in self.folder.glob(".*.partial"):
            with suppress(OSError):  # Another run has just finished it, or removed it.
                if time.time() - half_written.stat().st_mtime > ABANDONED_SECONDS:
                    half_written.unlink()

    def _path(self, stage: int, rows: object) -> Path:
        """Named by its rows, since the suspects also depend on the threshold and on trust."""
        content = rows.tobytes() if isinstance(rows, np.ndarray) else repr(rows).encode()
        return self.folder / f"{stage}-{hashlib.sha256(content).hexdigest()[:16]}.npz"

    def load(self, stage: int, rows: object) -> Arrays | None:
        try:
            with np.load(self._path(stage, rows)) as stored:
                return tuple(stored.values())
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None  # Missing, or damaged by a power cut: compute it again.

    def save(self, stage: int, rows: object, arrays: Arrays) -> None:
        path = self._path(stage, rows)
        try:
            with replacing(path) as file:
                np.savez(file, *arrays)
        except OSError as error:
            if isinstance(error, PermissionError) and path.exists():
                return  # Windows cannot replace a block that another run is reading.
            raise OSError(
                error.errno,
                f"Cannot write the checkpoint in {self.folder.parent}: {error.strerror}. The "
                "blocks saved so far are intact. Make room and run again to continue.",
            ) from error
