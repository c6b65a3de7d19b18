"""Vectors that a model has already made, by the content that they were made from."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from annreg.runtime.blocks import batches

KEYS_PER_QUERY = 900  # Old SQLite takes at most 999 parameters.
LOCK_SECONDS = 60  # for another process that is writing


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("ANNREG_CACHE") or platformdirs.user_cache_dir("annreg"))


class Cache:
    """Of one model. Each write is kept at once, so an interrupted run loses next to nothing."""

    def __init__(self, folder: Path, model_identity: str) -> None:
        self.path = folder / f"{hashlib.sha256(model_identity.encode()).hexdigest()[:16]}.sqlite"

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # Much of a text can be recovered from its vector.
            with closing(sqlite3.connect(self.path, LOCK_SECONDS)) as connection, connection:
                connection.execute("CREATE TABLE IF NOT EXISTS vectors (key PRIMARY KEY, vector)")
                yield connection
        except (sqlite3.Error, OSError) as error:
            raise OSError(
                f"Cannot use the cache {self.path} ({error}). Delete it, set ANNREG_CACHE to "
                "another folder, or pass --no-cache or cache=False."
            ) from None

    def read(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, np.ndarray]]:
        with self._connection() as connection:
            for batch in batches(len(keys), KEYS_PER_QUERY):
                query = f"SELECT * FROM vectors WHERE key IN ({','.join('?' * len(keys[batch]))})"
                for key, vector in connection.execute(query, keys[batch]):
                    yield key, np.frombuffer(vector, "<f4")

    def write(self, vectors: Iterable[tuple[bytes, np.ndarray]]) -> None:
        rows = ((key, vector.astype("<f4").tobytes()) for key, vector in vectors)
        with self._connection() as connection:
            connection.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
