"""Finished blocks on disk. Every stage is deterministic, so a resumed run only has to skip them."""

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

    def load(self, name: str) -> Arrays | None:
        try:
            with np.load(self.folder / f"{name}.npz") as stored:
                return tuple(stored.values())
        except (FileNotFoundError, EOFError, ValueError, zipfile.BadZipFile):
            return None  # Missing, or damaged by a power cut: compute it again.

    def save(self, name: str, arrays: Arrays) -> None:
        try:
            with replacing(self.folder / f"{name}.npz") as file:
                np.savez(file, *arrays)
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write the checkpoint in {self.folder.parent}: {error.strerror}. The "
                "blocks saved so far are intact. Make room and run again to continue.",
            ) from error
