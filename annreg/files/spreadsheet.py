"""The apostrophe that stops a spreadsheet from running text as a formula, put on and taken off."""

from typing import Any

import pyarrow.compute as pc

# Text that already starts with apostrophes gets one more, so that taking one off restores it.
FORMULA = r"^'*(\s*[=+\-@＝＋－＠]|[\t\r\n])"  # noqa: RUF001
PLAIN_NUMBER = r"^'*[+-]?\d+([.,]\d+)?$"


def _needs_guard(text: Any) -> Any:
    return pc.and_not(
        pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, PLAIN_NUMBER)
    )


def guarded(text: Any) -> Any:
    return pc.if_else(_needs_guard(text), pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguarded(text: Any) -> Any:
    has_guard = pc.and_(pc.starts_with(text, "'"), _needs_guard(text))
    return pc.if_else(has_guard, pc.utf8_replace_slice(text, 0, 1, ""), text)
