"""Python objects as an Arrow union, so that 7, "7" and a date each keep their type, unpickled."""

import uuid
from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

INT64 = range(-(2**63), 2**63)


class Composite(NamedTuple):
    """A type that Arrow lacks or would alter, stored as a list of simpler values."""

    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


def _pandas() -> Any:
    import pandas as pd

    return pd


# The keys name the union's fields in users' files, and never change.
COMPOSITES = {
    "tuple": Composite(tuple, lambda *parts: parts),
    "long": Composite(lambda value: (str(value),), int),
    "UUID": Composite(lambda value: (value.hex,), uuid.UUID),
    "NAType": Composite(lambda _: (), lambda: _pandas().NA),
    "NaTType": Composite(lambda _: (), lambda: _pandas().NaT),
    "Interval": Composite(
        lambda value: (value.left, value.right, value.closed),
        lambda left, right, closed: _pandas().Interval(left, right, closed),
    ),
    "Period": Composite(
        lambda value: (value.ordinal, value.freqstr),
        lambda ordinal, freq: _pandas().Period(ordinal=ordinal, freq=freq),
    ),
    "Timestamp": Composite(
        lambda value: (value.to_pydatetime(warn=False), value.nanosecond, value.unit),
        lambda time, nanosecond, unit: (
            _pandas().Timestamp(time, nanosecond=nanosecond).as_unit(unit)
        ),
    ),
    "Timedelta": Composite(
        lambda value: (int(value.asm8.view(np.int64)), value.unit),
        lambda count, unit: _pandas().Timedelta(np.timedelta64(count, unit)),
    ),
}


def _type_name(value: Any) -> str:
    return "long" if type(value) is int and value not in INT64 else type(value).__name__


def _child(type_name: str, values: list[Any]) -> pa.Array:
    if type_name not in COMPOSITES:
        return pa.array(values)
    parts = list(map(COMPOSITES[type_name].parts, values))
    offsets = pa.array(accumulate(map(len, parts), initial=0), pa.int64())
    # A union needs a field, so a None follows the last part.
    return pa.LargeListArray.from_arrays(offsets, _to_union([*chain.from_iterable(parts), None]))


def _to_union(values: Sequence[Any]) -> pa.UnionArray:
    # One Arrow array has one time zone.
    alike: dict[tuple[str, str], list[int]] = {}
    for position, value in enumerate(values):
        zone = str(getattr(value, "tzinfo", ""))
        alike.setdefault((_type_name(value), zone), []).append(position)
    kinds, offsets = np.empty(len(values), np.int8), np.empty(len(values), np.int32)
    for kind, positions in enumerate(alike.values()):
        kinds[positions], offsets[positions] = kind, np.arange(len(positions))
    children = [_child(name, [values[at] for at in alike[name, zone]]) for name, zone in alike]
    names = [name for name, _ in alike]
    return pa.UnionArray.from_dense(pa.array(kinds), pa.array(offsets), children, names)


def _from_child(type_name: str, child: pa.Array) -> list[Any]:
    if type_name not in COMPOSITES:
        return child.to_pylist()
    parts, build = _from_union(child.values), COMPOSITES[type_name].build
    return [build(*parts[start:stop]) for start, stop in pairwise(child.offsets.to_pylist())]


def _from_union(union: pa.UnionArray) -> list[Any]:
    if not len(union):  # It has no buffers, and Arrow crashes if asked for them.
        return []
    children = [_from_child(field.name, union.field(at)) for at, field in enumerate(union.type)]
    places = zip(union.type_codes.to_pylist(), union.offsets.to_pylist(), strict=True)
    return [children[kind][offset] for kind, offset in places]


def objects_to_bytes(name: str, values: np.ndarray) -> np.ndarray:
    try:
        table = pa.table({name: _to_union(values.tolist())})
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"Cannot save the entry {name!r} ({error}). Use strings or numbers."
        ) from None
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def objects_from_bytes(stored: np.ndarray) -> np.ndarray:
    table = pa.ipc.open_stream(stored.tobytes()).read_all()
    table.validate(full=True)
    values = chain.from_iterable(map(_from_union, table[0].chunks))
    return np.fromiter(values, object, len(table))
