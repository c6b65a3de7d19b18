"""Sixteen numbers that kernels compute on at once, one for each of as many queries.

LLVM maps them to whatever vector registers the processor has. Plain loops would vectorise too, but
would keep nothing in registers from one row to the next. A scalar operand stands for itself in
every lane, and takes the type of the lanes.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from annreg.runtime.jit import intrinsic

LANES = 16
CACHE_LINE = 64
ARITHMETIC = {  # The builder's methods for floats and for integers.
    (operator.add, operator.iadd): ("fadd", "add"),
    (operator.sub, operator.isub): ("fsub", "sub"),
    (operator.mul, operator.imul): ("fmul", "mul"),
    (operator.truediv,): ("fdiv", "sdiv"),
    (operator.and_,): ("and_", "and_"),
    (operator.or_,): ("or_", "or_"),
    (operator.lshift,): ("shl", "shl"),
}
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.eq: "==",
    operator.ge: ">=",
    operator.gt: ">",
}


def aligned(shape: tuple[int, ...], dtype: Any, value: Any = 0) -> np.ndarray:
    """An array that starts on a cache line. Lanes that straddle two load at half the speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.zeros(size + CACHE_LINE, np.uint8)
    array = space[-space.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)
    if value:
        array.fill(value)
    return array


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def element_type(kind: Any) -> Any:
    return kind.dtype if isinstance(kind, Lanes) else kind


def _with_elements(kind: Any, dtype: Any) -> Any:
    return Lanes(dtype) if isinstance(kind, Lanes) else dtype


def _common_type(a: Any, b: Any) -> Any:
    return b if isinstance(b, Lanes) else a


def broadcast(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.VectorType(scalar.type, count)(ir.Undefined)
    first = builder.insert_element(empty, scalar, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count)(None))


def _coerced(context: Any, builder: Any, value: Any, kind: Any, wanted: Any) -> Any:
    if isinstance(kind, Lanes):
        return value
    value = context.cast(builder, value, kind, element_type(wanted))
    return broadcast(builder, value, LANES) if isinstance(wanted, Lanes) else value


def _define(operation: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """``emit`` takes the builder, whether the operands are floats, and the operands."""

    @type_callable(operation)
    def typing(_: Any) -> Any:
        def result_type(a: Any, b: Any) -> Any:
            kind = _common_type(a, b)
            return (result or kind) if isinstance(kind, Lanes) else None

        return result_type

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, Lanes, types.Number)
    @lower_builtin(operation, types.Number, Lanes)
    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = _common_type(*signature.args)
        pairs = zip(arguments, signature.args, strict=True)
        operands = [_coerced(context, builder, *pair, kind) for pair in pairs]
        return emit(builder, isinstance(kind.dtype, types.Float), *operands)


def _arithmetic(of_floats: str, of_integers: str) -> Callable[..., Any]:
    return lambda builder, real, a, b: getattr(builder, of_floats if real else of_integers)(a, b)


def _comparison(sign: str) -> Callable[..., Any]:
    def emit(builder: Any, real: bool, a: Any, b: Any) -> Any:
        return (builder.fcmp_ordered if real else builder.icmp_signed)(sign, a, b)

    return emit


def _extreme(sign: str) -> Callable[..., Any]:
    """The second operand where the first is NaN."""
    return lambda builder, real, a, b: builder.select(_comparison(sign)(builder, real, a, b), a, b)


for _operations, _methods in ARITHMETIC.items():
    for _operation in _operations:
        _define(_operation, _arithmetic(*_methods))
for _operation, _sign in COMPARISONS.items():
    _define(_operation, _comparison(_sign), Lanes(types.boolean))
_define(min, _extreme("<"))
_define(max, _extreme(">"))


def _address(context: Any, builder: Any, kind: Any, array: Any, row: Any) -> Any:
    start = context.make_array(kind)(context, builder, array).data
    vector = context.get_value_type(Lanes(kind.dtype))
    return builder.gep(builder.bitcast(start, vector.as_pointer()), [row])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a contiguous array, read as if it had ``LANES`` columns."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=1)

    return Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        vector = _coerced(context, builder, arguments[2], values, Lanes(array.dtype))
        builder.store(vector, _address(context, builder, array, *arguments[:2]), align=1)

    return types.void(array, types.intp, values), emit


@intrinsic
def filled(_: Any, value: Any) -> Any:
    return Lanes(value)(value), lambda _, builder, __, values: broadcast(builder, values[0], LANES)


@intrinsic
def where(_: Any, condition: Any, a: Any, b: Any) -> Any:
    """Of lanes or of scalars, as are ``convert`` and ``reinterpret``."""
    kind = _with_elements(condition, element_type(_common_type(a, b)))

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pairs = zip(arguments[1:], (a, b), strict=True)
        return builder.select(arguments[0], *(_coerced(context, builder, *p, kind) for p in pairs))

    return kind(condition, a, b), emit


@intrinsic
def convert(_: Any, values: Any, dtype: Any) -> Any:
    """Between floats and signed integers, rounding toward zero."""
    kind = _with_elements(values, dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        to_float = isinstance(dtype.instance_type, types.Float)
        cast = builder.sitofp if to_float else builder.fptosi
        return cast(arguments[0], context.get_value_type(kind))

    return kind(values, dtype), emit


@intrinsic
def reinterpret(_: Any, values: Any, dtype: Any) -> Any:
    kind = _with_elements(values, dtype.instance_type)

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value, wanted = arguments[0], context.get_value_type(kind)
        if (
            not isinstance(values, Lanes)
            and value.type != wanted
            and values.bitwidth > kind.bitwidth
        ):
            value = builder.trunc(value, ir.IntType(kind.bitwidth))  # numba widens scalar integers.
        return builder.bitcast(value, wanted)

    return kind(values, dtype), emit


@intrinsic
def shifted(_: Any, before: Any, values: Any) -> Any:
    """Each lane gets the value of the one below it, and the first the last of ``before``."""
    places = ir.VectorType(cgutils.int32_t, LANES)(list(range(LANES - 1, 2 * LANES - 1)))

    def emit(_: Any, builder: Any, __: Any, pair: Any) -> Any:
        return builder.shuffle_vector(*pair, places)

    return values(before, values), emit


@intrinsic
def square_root(_: Any, values: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.sqrt.v{LANES}f{values.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return values(values), emit


@intrinsic
def true_lanes(_: Any, condition: Any) -> Any:
    """An integer with a bit for each lane."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(condition), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)
