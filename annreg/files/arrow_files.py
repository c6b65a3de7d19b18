"""Arrow IPC files and streams, which Feather is too."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from annreg.files.tables import held
from annreg.inputs.messages import naming_damage
from annreg.runtime.workspace import Workspace

ARROW_SUFFIXES = (".arrow", ".feather", ".ipc", ".arrows")
FILE_MAGIC = b"ARROW1"


def _pieces(path: Path) -> Iterator[pa.Table]:
    with naming_damage(path, "an Arrow or Feather file"):
        mapped = pa.memory_map(str(path))
        is_stream = mapped.read_at(len(FILE_MAGIC), 0) != FILE_MAGIC if mapped.size() else True
        reader = pa.ipc.open_stream(mapped) if is_stream else pa.ipc.open_file(mapped)
        yield reader.schema.empty_table()
        for batch in (
            reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        ):
            batch.validate(full=True)
            yield pa.Table.from_batches([batch])


def read_arrow(paths: Sequence[Path], workspace: Workspace) -> pa.Table:
    pieces = held((piece for path in paths for piece in _pieces(path)), workspace)
    with naming_damage(paths[0].parent, "a table whose parts have the same columns"):
        return pa.concat_tables([piece for piece in pieces if len(piece)] or pieces)
