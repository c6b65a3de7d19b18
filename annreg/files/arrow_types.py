"""Arrow's many types, reduced to the few that labels, ids and features need."""

from enum import Enum, auto
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from annreg.inputs.arrow_vectors import is_list_type, storage_type

NUMBER_TESTS = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
# Arrow can neither take from views nor compare them.
WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


class Kind(Enum):
    NUMBERS = auto()
    VECTORS = auto()
    OTHER = auto()


def kind_of(arrow_type: pa.DataType) -> Kind:
    stored, is_list = storage_type(arrow_type), is_list_type(arrow_type)
    if not any(test(stored.value_type if is_list else stored) for test in NUMBER_TESTS):
        return Kind.OTHER
    return Kind.VECTORS if is_list else Kind.NUMBERS


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def decoded(column: Any) -> Any:
    """The same values, without a dictionary or a view."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    return column.cast(WITHOUT_VIEWS[column.type]) if column.type in WITHOUT_VIEWS else column


def without_text(column: Any, text: str) -> Any:
    """With nulls in its place. In Arrow 22 and earlier, ``if_else`` garbles a sliced column."""
    is_match = pc.equal(column, text).fill_null(False).to_numpy(zero_copy_only=False)
    return column.take(pa.array(np.arange(len(column)), mask=is_match))


def _spelled_by_python(column: Any) -> pa.Array:
    values = column.to_pylist()
    return pa.array([None if value is None else str(value) for value in values], pa.large_string())


def comparable(column: Any) -> Any:
    """Arrow cannot compare values of an extension type, such as UUIDs, so these become text."""
    return _spelled_by_python(column) if isinstance(column.type, pa.BaseExtensionType) else column


def as_text(column: Any) -> Any:
    try:
        return comparable(column).cast(pa.large_string())
    except pa.ArrowException:  # Lists, and bytes that are not text.
        return _spelled_by_python(column)
