"""Small pieces that the kernels share."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import overload

from annreg.engines.lanes import (
    LANES,
    convert,
    element_type,
    filled,
    load,
    reinterpret,
    shifted,
    square_root,
    store,
    where,
)
from annreg.runtime.jit import FAST_MATH, inlined, intrinsic

# Where decay drops to 0, clear of the slow denormal numbers; and its series' length.
FLOAT32_CUTOFF, FLOAT64_CUTOFF = 60, 600
FLOAT32_TERMS, FLOAT64_TERMS = 6, 12
# Of the logarithm, so that they resolve the gaps between neighbours however far the farthest row.
BISECTIONS, SMALLEST_BOUND = 12, 1e-36
BITS_OF_ONE, BITS_PER_E_FOLD = 127 << 23, (1 << 23) / math.log(2)  # of a float32


def decay(x: Any) -> Any:
    """exp(-x) for x >= 0. The compiled form vectorises, and is 0 where exp(-x) is negligible."""
    return math.exp(-x)


@overload(decay, jit_options={"fastmath": FAST_MATH})
def _decay_for(x: Any) -> Any:
    single = element_type(x) == types.float32
    real, integer = (np.float32, np.int32) if single else (np.float64, np.int64)
    mantissa_bits, bias = (23, 127) if single else (52, 1023)
    cutoff = real(FLOAT32_CUTOFF if single else FLOAT64_CUTOFF)
    n_terms = FLOAT32_TERMS if single else FLOAT64_TERMS
    taylor = tuple(real(1 / math.factorial(n)) for n in reversed(range(n_terms)))

    def compiled(x: Any) -> Any:
        bounded = where(x < cutoff, x, cutoff)
        halvings = convert(bounded * real(1 / math.log(2)) + real(0.5), integer)
        rest = convert(halvings, real) * real(math.log(2)) - bounded
        series = rest * taylor[0] + taylor[1]
        for coefficient in taylor[2:]:
            series = series * rest + coefficient
        power = reinterpret((bias - halvings) << mantissa_bits, real)
        return where(x < cutoff, series * power, real(0))

    return compiled


@inlined
def rough_log(x: Any) -> Any:
    """Of float32 lanes, read from their bits: too low by up to 0.06."""
    return (
        convert(reinterpret(x, np.int32), np.float32) * (1 / BITS_PER_E_FOLD)
        - BITS_OF_ONE / BITS_PER_E_FOLD
    )


@inlined
def rough_decay(x: Any) -> Any:
    """The inverse of ``-rough_log``, for x >= 0. It never quite reaches 0."""
    bits = BITS_OF_ONE - min(x, FLOAT32_CUTOFF) * BITS_PER_E_FOLD
    return reinterpret(convert(bits, np.int32), np.float32)


@inlined
def bound_on_smallest(values: np.ndarray, n_rows: int, count: int) -> Any:
    """For each lane, a little over its ``count`` smallest values, or infinity if it has fewer."""
    low, high = filled(np.float32(np.inf)), filled(np.float32(-np.inf))
    for row in range(n_rows):
        value = load(values, row)
        low, high = min(value, low), max(where(value < np.inf, value, high), high)
    low, bound = max(low, SMALLEST_BOUND), filled(np.float32(np.inf))
    for _ in range(BISECTIONS):
        middle, n_under = square_root(low) * square_root(high), filled(np.int32(0))
        for row in range(n_rows):
            n_under = where(load(values, row) < middle, n_under + 1, n_under)
        too_few = n_under < count
        low, high = where(too_few, middle, low), where(too_few, high, middle)
        bound = where(too_few, bound, middle)
    return bound


def emit_prefetch(builder: Any, pointer: Any) -> None:
    pointer = builder.bitcast(pointer, cgutils.voidptr_t)
    read, keep, data = (cgutils.int32_t(flag) for flag in (0, 3, 1))
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, read.type, keep.type, data.type])
    call = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(call, [pointer, read, keep, data])


@intrinsic
def prefetch(context: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        emit_prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))

    return types.void(address), emit


@intrinsic
def transpose_patch(
    context: Any, source: Any, rows: Any, target: Any, row: Any, column: Any
) -> Any:
    """``target[column:, row:][:8, :8] = source[rows][row:, column:][:8, :8].T``, in registers."""

    def emit(target_context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(target_context.get_data_type(source.dtype), 8)
        first_row, first_column = arguments[3:]

        def pointer(which: int, *at: Any) -> Any:
            kind = signature.args[which]
            array = target_context.make_array(kind)(target_context, builder, arguments[which])
            return cgutils.get_item_pointer(target_context, builder, kind, array, at)

        def line(which: int, *at: Any) -> Any:
            return builder.bitcast(pointer(which, *at), vector.as_pointer())

        steps = [first_row.type(step) for step in range(8)]
        picked = [builder.load(pointer(1, builder.add(first_row, step))) for step in steps]
        lines = [builder.load(line(0, each, first_column), align=4) for each in picked]
        # Three rounds of interleaving: single numbers, then pairs, then halves.
        for distance in (1, 2, 4):
            low = [lane + 8 - distance if lane & distance else lane for lane in range(8)]
            for a in (i for i in range(8) if not i & distance):
                pair = lines[a], lines[a + distance]
                for at, mask in ((a, low), (a + distance, [lane + distance for lane in low])):
                    lanes = ir.Constant(ir.VectorType(cgutils.int32_t, 8), mask)
                    lines[at] = builder.shuffle_vector(*pair, lanes)
        for values, step in zip(lines, steps, strict=True):
            builder.store(values, line(2, builder.add(first_column, step), first_row), align=4)

    return types.void(source, rows, target, types.intp, types.intp), emit


@inlined
def keep_smallest(keys: np.ndarray, ids: np.ndarray, row: int, key: float, id_: int) -> None:
    """Insert into a sorted row of whole lanes, whose last entry drops out.

    Unlike a heap, this has no branch to mispredict.
    """
    n_parts = keys.shape[1] // LANES
    last_keys, last_ids = filled(keys.dtype.type(-np.inf)), filled(ids.dtype.type(0))
    for part in range(np.intp(row) * n_parts, (np.intp(row) + 1) * n_parts):
        old_keys, old_ids = load(keys, part), load(ids, part)
        keys_below, ids_below = shifted(last_keys, old_keys), shifted(last_ids, old_ids)
        stays, takes_new = old_keys <= key, keys_below <= key
        store(keys, part, where(stays, old_keys, where(takes_new, key, keys_below)))
        store(ids, part, where(stays, old_ids, where(takes_new, id_, ids_below)))
        last_keys, last_ids = old_keys, old_ids
