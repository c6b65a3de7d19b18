"""Scalar pieces that the kernels share."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from annreg.runtime.jit import FAST_MATH, inlined

# Where decay drops to 0, clear of the slow denormal numbers; and its series' length.
FLOAT32_CUTOFF, FLOAT64_CUTOFF = 60, 600
FLOAT32_TERMS, FLOAT64_TERMS = 6, 12


def decay(x: Any) -> Any:
    """exp(-x) for x >= 0. The compiled form vectorises, and is 0 where exp(-x) is negligible."""
    return math.exp(-x)


@overload(decay, jit_options={"fastmath": FAST_MATH})
def _decay_for(x: Any) -> Any:
    single = x == types.float32
    real, integer = (np.float32, np.int32) if single else (np.float64, np.int64)
    mantissa_bits, bias = (23, 127) if single else (52, 1023)
    cutoff = real(FLOAT32_CUTOFF if single else FLOAT64_CUTOFF)
    n_terms = FLOAT32_TERMS if single else FLOAT64_TERMS
    taylor = tuple(real(1 / math.factorial(n)) for n in reversed(range(n_terms)))

    def compiled(x: Any) -> Any:
        bounded = x if x < cutoff else cutoff
        halvings = np.int32(bounded * real(1 / math.log(2)) + real(0.5))
        rest = real(halvings) * real(math.log(2)) - bounded
        series = real(0)
        for coefficient in taylor:
            series = series * rest + coefficient
        power = integer((bias - halvings) << mantissa_bits).view(real)
        return series * power if x < cutoff else real(0)

    return compiled


@intrinsic
def count_bits(context: Any, word: Any) -> Any:
    return word(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, read.type, keep.type, data.type])
        call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(call, [pointer, read, keep, data])

    return types.void(address), emit


@intrinsic
def transpose_patch(context: Any, source: Any, target: Any, row: Any, column: Any) -> Any:
    """``target[column:, row:][:8, :8] = source[row:, column:][:8, :8].T``, in vector registers."""

    def emit(target_context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = ir.VectorType(target_context.get_data_type(source.dtype), 8)

        def line(which: int, first: Any, step: int, second: Any) -> Any:
            array = target_context.make_array(source)(target_context, builder, arguments[which])
            at = [builder.add(first, first.type(step)), second]
            pointer = cgutils.get_item_pointer(target_context, builder, source, array, at)
            return builder.bitcast(pointer, vector.as_pointer())

        lines = [builder.load(line(0, arguments[2], i, arguments[3]), align=4) for i in range(8)]
        # Three rounds of interleaving: single numbers, then pairs, then halves.
        for distance in (1, 2, 4):
            low = [lane + 8 - distance if lane & distance else lane for lane in range(8)]
            for a in (i for i in range(8) if not i & distance):
                pair = lines[a], lines[a + distance]
                for at, mask in ((a, low), (a + distance, [lane + distance for lane in low])):
                    lanes = ir.Constant(ir.VectorType(cgutils.int32_t, 8), mask)
                    lines[at] = builder.shuffle_vector(*pair, lanes)
        for i in range(8):
            builder.store(lines[i], line(1, arguments[3], i, arguments[2]), align=4)

    return types.void(source, target, types.intp, types.intp), emit


@inlined
def keep_smallest(keys: np.ndarray, ids: np.ndarray, heap: int, key: float, id_: int) -> None:
    """Replace the largest entry, which is the first, of the max-heap in row ``heap``."""
    size = np.uint64(keys.shape[1])
    one = np.uint64(1)  # Unsigned positions spare numba's checks for negative indices.
    at, child = np.uint64(0), one
    while child < size:
        sibling = min(child + one, size - one)
        child += np.uint64(keys[heap, sibling] > keys[heap, child])
        if keys[heap, child] <= key:
            break
        keys[heap, at], ids[heap, at] = keys[heap, child], ids[heap, child]
        at, child = child, child + child + one
    keys[heap, at], ids[heap, at] = key, id_


@inlined
def lowest_byte(word: np.uint64) -> np.int64:
    """Which of eight one-byte flags, read as a word, is the first that is set."""
    return np.int64(count_bits(~word & (word - np.uint64(1)))) >> 3
