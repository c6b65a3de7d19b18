"""The one way in which kernels are compiled: serial, without the GIL, cached on disk.

Kernels allocate nothing, so numba's reference counting is off: it would cost two atomic
operations for each array in each call.
"""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.extending import register_jitable

# Kernels use infinity for "no neighbour", so the flags that assume finite values are left out.
FAST_MATH = {"reassoc", "contract", "nsz"}
_SETTINGS: dict[str, Any] = {
    "fastmath": FAST_MATH,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
SOURCE_ROOT = Path(__file__).parents[2]
OWN_IMPORT = re.compile(r"^from (annreg[\w.]*) import (\([^)]*\)|.+)", re.MULTILINE)
DIGEST_BYTES = 6  # Enough to tell versions apart, in a file name that stays short.


@cache
def _imported_files(source: Path) -> list[Path]:
    """The package's files that this one imports directly."""
    candidates = []
    for module, names in OWN_IMPORT.findall(source.read_text("utf-8")):
        path = SOURCE_ROOT.joinpath(*module.split("."))
        candidates.append(path.with_suffix(".py"))
        if path.is_dir():
            candidates += [path / f"{name}.py" for name in re.findall(r"\w+", names)]
    return [candidate for candidate in candidates if candidate.is_file()]


@cache
def _sources_digest(source: Path) -> str:
    """Of the file and all that it imports from the package: helpers, constants and types."""
    reached = [source]
    for path in reached:
        reached += [new for new in dict.fromkeys(_imported_files(path)) if new not in reached]
    content = b"".join(path.read_bytes() for path in reached)
    return hashlib.blake2b(content, digest_size=DIGEST_BYTES).hexdigest()


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls."""
    compiled = numba.njit(nogil=True, **_SETTINGS)(function)
    name = function.__qualname__
    # With no source, or no writable folder, it is compiled anew in each process.
    with suppress(OSError, RuntimeError):
        # numba watches only the kernel's own file, and names the cache's files after the kernel.
        function.__qualname__ += f"-{_sources_digest(Path(function.__code__.co_filename))}"
        compiled.enable_caching()
    function.__qualname__ = name
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A compiled function that only kernels call."""
    settings: dict[str, Any] = _SETTINGS | {"no_cpython_wrapper": True}
    return numba.njit(forceinline=True, **settings)(function)


def shared_with_python(function: Callable[..., Any]) -> Any:
    """A function that kernels inline, and that Python calls as it is, on whole arrays."""
    return register_jitable(forceinline=True)(function)


def intrinsic(function: Callable[..., Any]) -> Any:
    """A function that kernels call, given by its signature and the LLVM code to emit."""
    return numba.extending.intrinsic(function)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])
