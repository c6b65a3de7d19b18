"""The app's decisions file. It grows by a line for each action, so a write is always quick."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from annreg.learning.measuring import Round
from annreg.review import decisions
from annreg.review.decisions import Action, Decisions
from annreg.review.spelling import Spelling
from annreg.runtime.atomic import replacing

FINGERPRINT_CHARACTERS = 8  # Enough to tell one folder's data sets apart.
LONGEST_NAME = 50  # characters, of up to 4 of the 255 bytes that a file's name may have


def file_stem(name: str, fingerprint: str | None) -> str:
    safe = re.sub(r"[^\w.-]+", "_", name)[:LONGEST_NAME]
    return f"{safe}-{fingerprint[:FINGERPRINT_CHARACTERS]}" if fingerprint else safe


def _line(document: dict[str, Any]) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


class Journal:
    """Use it in a ``with`` block, which keeps other processes from writing to it."""

    stored: Decisions  # as the file was when it was opened

    def __init__(self, folder: Path, name: str, spelling: Spelling) -> None:
        self.stem, self.spelling = file_stem(name, spelling.fingerprint), spelling
        self.path = folder.absolute() / f"{self.stem}.decisions.jsonl"
        self._lock = FileLock(self.path.with_name(f".{self.stem}.lock"), timeout=0)

    def __enter__(self) -> Self:
        try:
            self._lock.acquire()
        except Timeout:
            raise ValueError(
                f"Another review is writing to {self.path}. Use its page, or stop it first."
            ) from None
        except OSError as error:
            raise ValueError(
                f"Cannot save decisions in {self.path.parent}: {error.strerror}. Name another "
                "folder with --folder, or folder= in Python."
            ) from None
        try:
            self._open()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def read_again(self, spelling: Spelling) -> None:
        self.spelling = spelling
        self._open()

    def _open(self) -> None:
        if not self.path.exists():
            self._create()
        content = self.path.read_bytes()
        whole_lines = content[: content.rfind(b"\n") + 1]
        with suppress(ValueError):  # An editor may have removed the last line break.
            json.loads(content[len(whole_lines) :])
            whole_lines = content + b"\n"
            self._write_at(len(content), b"\n")
        try:
            self.stored = decisions.parse_decisions(self.path, whole_lines, self.spelling)
        except ValueError as error:
            raise ValueError(f"{error} To start anew, move that file away.") from None
        self._end = len(whole_lines)
        self._reached = {each.key: each.n_reached for each in self.stored.rounds}

    def _create(self) -> None:
        with replacing(self.path) as file:
            file.write(_line(decisions.header(self.spelling) | {"decisions": []}))
            file.flush()
            os.fsync(file.fileno())

    def append(self, action: Action) -> None:
        entries = decisions.to_entries(action.reviews, self.spelling)
        self._append({"decisions": entries} | ({"undo": True} if action.is_undo else {}))

    def record_learning(self, n_learnt: int, rounds: Sequence[Round]) -> None:
        """With the random draws on file, one step of learning restores the model and interval."""
        further = [each for each in rounds if each.n_reached > self._reached.get(each.key, 0)]
        stored = decisions.to_stored_rounds(further, self.spelling)
        self._append({"decisions": [], "n_learnt": n_learnt, "rounds": stored})
        self._reached |= {each.key: each.n_reached for each in further}

    def _append(self, document: dict[str, Any]) -> None:
        line = _line(document)
        self._write_at(self._end, line)
        self._end += len(line)

    def _write_at(self, position: int, content: bytes) -> None:
        """Opened anew each time, so that a file which was moved away is an error."""
        with self.path.open("r+b") as file:
            file.truncate(position)  # A failed write may have left part of a line.
            file.seek(position)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
