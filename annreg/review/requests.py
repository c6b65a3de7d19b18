"""The page's requests, checked field by field."""

import json
from typing import Any

LONGEST_QUERY = 1000  # characters


class Request:
    def __init__(self, fields: Any, n_rows: int) -> None:
        if not isinstance(fields, dict):
            raise ValueError("A request must be a JSON object.")
        self._fields, self._n_rows = fields, n_rows

    @classmethod
    def parse(cls, body: bytes, n_rows: int) -> "Request":
        try:
            return cls(json.loads(body), n_rows)
        except RecursionError:
            raise ValueError("The request is nested too deeply.") from None

    def get(self, name: str, kind: type, default: Any = None) -> Any:
        if (value := self._fields.get(name)) is None:
            return default
        if type(value) is not kind:
            raise ValueError(f"{name} must be of type {kind.__name__}.")
        return value

    def require(self, name: str, kind: type) -> Any:
        if (value := self.get(name, kind)) is None:
            raise ValueError(f"The request needs {name}.")
        return value

    def row(self, name: str) -> int | None:
        if (row := self.get(name, int)) is not None and not 0 <= row < self._n_rows:
            raise ValueError(f"There is no row {row}.")
        return row

    def query(self, name: str) -> str:
        if len(query := self.get(name, str, "").strip()) > LONGEST_QUERY:
            raise ValueError(f"Search for at most {LONGEST_QUERY:,} characters.")
        return query
