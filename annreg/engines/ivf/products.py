"""Dot products of 8-bit rows with a panel of queries: the only code that differs by processor.

A panel holds ``LANES`` queries, four bytes of each in turn. Their bytes lie under 128, so they read
the same signed or unsigned, and no 16-bit sum of two products overflows. Every processor therefore
gets the same integers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from annreg.engines.lanes import LANES, broadcast
from annreg.engines.primitives import emit_prefetch
from annreg.runtime.jit import intrinsic

TILE_ROWS = 16  # Products are made for a multiple of this many rows.
ROWS_AHEAD = 32  # are fetched from memory in the meantime
WORD_BYTES = 4
INT8, INT16, INT32 = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vnni(builder: Any, sums: Any, queries: Any, row: Any) -> Any:
    name = f"llvm.x86.avx512.vpdpbusd.{32 * sums.type.count}"
    # Older LLVMs take the bytes as words, and newer ones convert this form.
    words = (builder.bitcast(each, sums.type) for each in (queries, row))
    return _call(builder, name, sums.type, sums, *words)


def _avx2(builder: Any, sums: Any, queries: Any, row: Any) -> Any:
    halves = ir.VectorType(INT16, 2 * sums.type.count)
    pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", halves, queries, row)
    return builder.add(sums, _call(builder, "llvm.x86.avx2.pmadd.wd", sums.type, pairs, halves(1)))


def _arm(builder: Any, sums: Any, queries: Any, row: Any) -> Any:
    return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", sums.type, sums, queries, row)


def _portable(builder: Any, sums: Any, queries: Any, row: Any) -> Any:
    def add_neighbours(values: Any) -> Any:
        count = values.type.count // 2
        places = (ir.VectorType(INT32, count)(list(range(odd, 2 * count, 2))) for odd in (0, 1))
        return builder.add(*(builder.shuffle_vector(values, values, each) for each in places))

    def widen(values: Any, element: Any) -> Any:
        return builder.sext(values, ir.VectorType(element, values.type.count))

    pairs = add_neighbours(builder.mul(widen(queries, INT16), widen(row, INT16)))
    return builder.add(sums, add_neighbours(widen(pairs, INT32)))


class InstructionSet(NamedTuple):
    sign: str  # that the processor has it, in what _describe returns
    add_products: Callable[..., Any]  # adds four products of bytes to each 32-bit sum
    width: int  # sums in a register
    n_rows: int  # at a time: as many as the registers hold the sums of


INSTRUCTION_SETS = {  # fastest first
    "avx512-vnni": InstructionSet("+avx512vnni", _vnni, 16, 16),
    "avx-vnni": InstructionSet("+avxvnni", _vnni, 8, 4),
    "avx2": InstructionSet("vpmaddwd %ymm", _avx2, 8, 4),
    "arm": InstructionSet("sdot", _arm, 4, 4),
    "portable": InstructionSet("", _portable, 4, 2),
}


# LLVM may list few or no features on ARM, yet use those that the processor's name implies.
PROBE = """
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}"""


def _describe(triple: str, processor: str, features: str) -> str:
    """The listed features, and the instructions that LLVM picks for a dot product."""
    machine = binding.Target.from_triple(triple).create_target_machine(processor, features)
    return " ".join([features, *machine.emit_assembly(binding.parse_assembly(PROBE)).split()])


def available(context: Any) -> list[str]:
    """The instruction sets of the processor that numba's ``context`` compiles for."""
    description = _describe(*context.codegen().magic_tuple())
    return [name for name, each in INSTRUCTION_SETS.items() if each.sign in description]


def _emit_tile(
    builder: Any, chosen: InstructionSet, panel: Any, rows: list, out: Any, n_words: Any
) -> None:
    """The products of as many rows as stay in registers. The arguments point to 32-bit words."""
    vector = ir.VectorType(INT32, chosen.width)
    as_bytes = ir.VectorType(INT8, WORD_BYTES * chosen.width)
    n_parts, index = LANES // chosen.width, n_words.type
    panel, out = (builder.bitcast(each, vector.as_pointer()) for each in (panel, out))
    sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(len(rows) * n_parts)]
    with cgutils.for_range(builder, n_words) as loop:
        at = builder.gep(panel, [builder.mul(loop.index, index(n_parts))])
        parts = [builder.load(builder.gep(at, [index(part)]), align=1) for part in range(n_parts)]
        # The rows are read side by side, which the processor does not foresee.
        ahead = builder.add(
            builder.mul(loop.index, index(len(rows))), builder.mul(n_words, index(ROWS_AHEAD))
        )
        emit_prefetch(builder, builder.gep(rows[0], [ahead]))
        for number, row in enumerate(rows):
            word = builder.load(builder.gep(row, [loop.index]), align=1)
            repeated = builder.bitcast(broadcast(builder, word, chosen.width), as_bytes)
            for total, part in zip(sums[number * n_parts :], parts, strict=False):
                operands = builder.load(total), builder.bitcast(part, as_bytes), repeated
                builder.store(chosen.add_products(builder, *operands), total)
    for place, total in enumerate(sums):
        builder.store(builder.load(total), builder.gep(out, [index(place)]), align=1)


def _chunk_function(module: Any, name: str, index: Any) -> Any:
    """It is never inlined, or the caller's variables would crowd its pointers out of registers."""
    words, chosen = INT32.as_pointer(), INSTRUCTION_SETS[name]
    kind = ir.FunctionType(ir.VoidType(), [words, words, words, index, index])
    function = cgutils.get_or_insert_function(module, kind, f"annreg.multiply.{name}")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        panel, codes, out, count, n_words = function.args
        with cgutils.for_range_slice(builder, index(0), count, index(chosen.n_rows)) as (first, _):
            rows = [builder.gep(codes, [builder.mul(first, n_words)])]
            while len(rows) < chosen.n_rows:
                rows.append(builder.gep(rows[-1], [n_words]))
            target = builder.gep(out, [builder.mul(first, index(LANES))])
            _emit_tile(builder, chosen, panel, rows, target, n_words)
        builder.ret_void()
    return function


def products_with(name: str | None) -> Any:
    """``multiply``, with the named instruction set or else the fastest."""

    @intrinsic
    def multiply(_: Any, panel: Any, codes: Any, out: Any, first: Any, count: Any) -> Any:
        """``out[j, lane] = codes[first + j] @ query[lane]``, for at least ``count`` rows."""

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            first, count = arguments[3:]
            pairs = zip(signature.args[:3], arguments[:3], strict=True)
            arrays = [context.make_array(kind)(context, builder, value) for kind, value in pairs]
            queries, rows, results = (builder.bitcast(a.data, INT32.as_pointer()) for a in arrays)
            width = builder.extract_value(arrays[1].shape, 1)
            n_words = builder.udiv(width, width.type(WORD_BYTES))
            rows = builder.gep(rows, [builder.mul(first, n_words)])
            function = _chunk_function(builder.module, name or available(context)[0], count.type)
            builder.call(function, [queries, rows, results, count, n_words])

        return types.void(panel, codes, out, types.intp, types.intp), emit

    return multiply


multiply = products_with(None)
