"""Opening text files in the user's encoding, and writing them back in it."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from annreg.files.source import TextOptions


@contextmanager
def open_text(path: Path, options: TextOptions) -> Iterator[TextIO]:
    try:
        with path.open(encoding=options.encoding, newline="") as file:
            yield file
    except LookupError as error:
        if type(error) is not LookupError:  # An IndexError or KeyError is not about encodings.
            raise
        raise ValueError(
            f"There is no encoding called {options.encoding!r}. Try cp1252 or utf-16."
        ) from None
    except UnicodeError:
        raise ValueError(
            f"{path} is not {options.encoding.removesuffix('-sig')} text. Save it as UTF-8, or "
            "name its encoding, such as --encoding cp1252 or utf-16."
        ) from None


@contextmanager
def text_writer(out: BinaryIO, like: Path, options: TextOptions) -> Iterator[TextIO]:
    """In the encoding of that file, and with a byte-order mark only if it has one."""
    with like.open("rb") as file:
        has_mark = file.read(len(codecs.BOM_UTF8)) == codecs.BOM_UTF8
    encoding = options.encoding if has_mark else options.encoding.removesuffix("-sig")
    writer = io.TextIOWrapper(out, encoding, newline="")
    try:
        yield writer
    finally:
        writer.detach()
