"""What every file format provides: named columns, read when they are asked for."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from annreg.files.arrow_types import Kind
from annreg.files.names import plain
from annreg.files.relabelling import Relabelling
from annreg.inputs.messages import listing

UNNAMED = ""  # The column of a .npy or of a list of labels, and a pandas index in CSV.


@dataclass(frozen=True)
class TextOptions:
    """How text files are to be read."""

    encoding: str = "utf-8-sig"
    quotes: bool = True
    expected_names: frozenset[str] = frozenset()  # in plain form; they mark a line as the header


@dataclass(frozen=True)
class Source:
    path: Path
    kinds: dict[str, Kind]  # for each column
    column: Callable[[str], Any]  # as an Arrow array
    numbers: Callable[[list[str]], Any]  # as something that as_matrix takes
    stored: Callable[[str], Any]  # the column in the very type that the file has
    pieces: Callable[[], Iterable[Any]]  # the whole table so, some rows at a time
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)  # of its Arrow schema
    index_ranges: tuple[str, ...] = ()  # columns that only that metadata holds
    rewrite: Callable[[list[Relabelling], BinaryIO], None] | None = None  # a text file, as typed
    is_image_folder: bool = False
    is_list: bool = False  # Its one column has every line of a text file, header and all.
    warnings: tuple[str, ...] = ()

    def find(self, name: str) -> str | None:
        """The column of this name, in any letter case."""
        if name in self.kinds:
            return name
        alike = [each for each in self.kinds if plain(each) == plain(name)]
        if len(alike) > 1:
            raise ValueError(f"{self.path} has the columns {listing(alike)}. Name one exactly.")
        return next(iter(alike), None)

    def named(self, kind: Kind) -> list[str]:
        return [name for name in self.kinds if self.kinds[name] is kind]
