"""Runs a command, and turns its failures into one line and an exit code."""

import gc
import io
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from annreg.cli.arguments import build_parser
from annreg.cli.exit_codes import BAD_INPUT, INTERRUPTED, NO_ROOM

# Where each command is. It imports only what it needs, to start quickly.
MODULES = {"check": "commands", "clean": "commands", "demo": "demo", "review": "review"}


@contextmanager
def _notes_on_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("annreg"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("annreg: %(message)s"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _one_line(error: Exception) -> str:
    text = str(error) or type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(text.split())


def _import_for_good(name: str) -> ModuleType:
    """Imports make many objects and no garbage, and looking for some slows the start."""
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        module = _import_for_good(f"annreg.cli.{MODULES[arguments.command]}")
        with _notes_on_stderr():
            return getattr(module, arguments.command)(arguments)
    except KeyboardInterrupt:
        print("annreg: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print("annreg: error:", _one_line(error), file=sys.stderr)
        mistakes = ValueError | ImportError | FileNotFoundError | PermissionError
        return BAD_INPUT if isinstance(error, mistakes) else NO_ROOM
