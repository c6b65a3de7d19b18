"""The one way in which kernels are compiled: serial, without the GIL, cached on disk.

Kernels allocate nothing, so numba's reference counting is off: it would cost two atomic
operations for each array in each call.
"""

from collections.abc import Callable
from contextlib import suppress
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


def kernel(function: Callable[..., Any]) -> Any:
    """A compiled function that Python calls."""
    compiled = numba.njit(nogil=True, **_SETTINGS)(function)
    with suppress(RuntimeError):  # No folder is writable: compile anew in each process.
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A compiled function that only kernels call."""
    settings: dict[str, Any] = _SETTINGS | {"no_cpython_wrapper": True}
    return numba.njit(forceinline=True, **settings)(function)


def shared_with_python(function: Callable[..., Any]) -> Any:
    """A function that kernels inline, and that Python calls as it is, on whole arrays."""
    return register_jitable(forceinline=True)(function)
