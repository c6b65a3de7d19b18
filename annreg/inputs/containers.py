"""Recognising other libraries' containers, without importing those libraries."""

import sys
from numbers import Real
from typing import Any

import numpy as np


def is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_pandas(value: object) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def is_frame(value: object) -> bool:
    """Whether this is a table or column of pandas, Polars or Arrow."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint(("pandas", "polars", "pyarrow", "narwhals"))


def is_table(value: object) -> bool:
    return is_frame(value) and hasattr(value, "columns")


def column_names(table: Any) -> list[Any]:
    """Of a table of any of those libraries, or a mapping."""
    return list(getattr(table, "column_names", None) or getattr(table, "columns", table))


def is_tensor(value: object) -> bool:
    return is_instance(value, "torch", "Tensor")


def from_tensor(value: Any) -> Any:
    if not is_tensor(value):
        return value
    value = value.detach().cpu().to_dense()
    numpy_lacks_type = "bfloat" in str(value.dtype) or "float8" in str(value.dtype)
    return (value.float() if numpy_lacks_type else value).numpy()


def from_hugging_face(value: Any) -> Any:
    """A Dataset, or one of its columns, as Arrow data. Row by row they are far slower to read."""
    if is_instance(value, "datasets", "Dataset"):
        return value.with_format("arrow")[:]
    is_column = type(value).__module__.startswith("datasets.") and hasattr(value, "column_name")
    if is_column and is_instance(value.source, "datasets", "Dataset"):
        name = value.column_name
        return from_hugging_face(value.source.select_columns(name))[name]
    return value


def class_names_of(column: Any) -> tuple[str, ...]:
    """Those of a Hugging Face ClassLabel column."""
    features: Any = getattr(column, "features", None)
    features = getattr(features, "feature", features)  # Of a list of them.
    return tuple(features.names) if is_instance(features, "datasets", "ClassLabel") else ()


def is_extension_number(dtype: object) -> bool:
    """Whether this is a number type that a library adds to NumPy, such as JAX's bfloat16."""
    return isinstance(dtype, np.dtype) and dtype.kind == "V" and np.can_cast(dtype, np.float32)


def unboxed(values: np.ndarray) -> np.ndarray:
    """Numbers that are held as objects, in a numeric type. Anything else stays as it is."""
    if values.dtype != object or not all(isinstance(value, Real | np.bool_) for value in values):
        return values
    numbers = np.array(values.tolist())
    return numbers if numbers.tolist() == values.tolist() else values  # Huge integers may round.
