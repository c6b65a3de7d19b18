"""Finished blocks on disk. Every stage is deterministic, so a resumed run only has to skip them."""

import hashlib
import os
import zipfile
from pathlib import Path

import numpy as np

from annreg.runtime.atomic import replacing

Arrays = tuple[np.ndarray, ...]


class Checkpoint:
    """One job's blocks, in a subfolder named by the fingerprint of its data and options."""

    def __init__(self, folder: str | os.PathLike[str], fingerprint: str) -> None:
        self.folder = Path(folder) / fingerprint
        self.folder.mkdir(parents=True, exist_ok=True)
        for half_written in self.folder.glob(".*.partial"):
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
        try:
            with replacing(self._path(stage, rows)) as file:
                np.savez(file, *arrays)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write the checkpoint in {self.folder.parent}: {error.strerror}. The "
                "blocks saved so far are intact. Make room and run again to continue.",
            ) from error
