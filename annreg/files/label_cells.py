"""Several labels in one cell of text, as in ``sport|news`` or ``['sport', 'news']``."""

import ast
import json
import re
from contextlib import suppress
from typing import Any, NamedTuple, Self

import pyarrow.compute as pc

BRACKETED = r"^\s*\[.*\]\s*$"
SEPARATORS = "|", ";", ","  # The first that occurs separates, since labels may hold the later ones.
QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*")


def _item(token: str) -> Any:
    if re.fullmatch(QUOTED, token):
        with suppress(ValueError):
            return json.loads(token)
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(token)
    return int(token) if WHOLE_NUMBER.fullmatch(token) else token


class CellStyle(NamedTuple):
    separator: str
    has_brackets: bool = False

    @classmethod
    def of(cls, cells: Any) -> Self:
        if pc.all(pc.match_substring_regex(cells, BRACKETED)).as_py():
            return cls(",", has_brackets=True)
        for mark in SEPARATORS:
            if pc.any(pc.match_substring(cells, mark)).as_py():
                is_spaced = pc.any(pc.match_substring(cells, f"{mark} ")).as_py()
                return cls(mark + " " * is_spaced)
        return cls(SEPARATORS[0])

    def read(self, cell: str | None) -> list[Any] | None:
        """An empty cell has no label or, where brackets could have said so, is unlabelled."""
        if not self.has_brackets:
            parts = (part.strip() for part in (cell or "").split(self.separator.strip()))
            return list(filter(None, parts))
        if cell is None:
            return None
        inside = cell.strip()[1:-1]
        # NumPy prints no commas.
        bare = r"[^,\s][^,]*" if "," in re.sub(QUOTED, "", inside) else r"\S+"
        return [_item(token.strip()) for token in re.findall(f"{QUOTED}|{bare}", inside)]

    def write(self, labels: list[Any]) -> str:
        if self.has_brackets:
            return json.dumps(labels, ensure_ascii=False)
        return self.separator.join(map(str, labels))
