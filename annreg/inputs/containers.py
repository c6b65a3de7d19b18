"""Recognising other libraries' containers, without importing those libraries."""

import sys
from typing import Any


def is_instance(value: object, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def is_pandas(value: object) -> bool:
    return is_instance(value, "pandas", "Series") or is_instance(value, "pandas", "DataFrame")


def is_frame(value: object) -> bool:
    """Whether this is a table or column of pandas, Polars or Arrow."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint(("pandas", "polars", "pyarrow", "narwhals"))


def from_tensor(value: Any) -> Any:
    if not is_instance(value, "torch", "Tensor"):
        return value
    value = value.detach().cpu()
    return (value.float() if "bfloat" in str(value.dtype) else value).numpy()
