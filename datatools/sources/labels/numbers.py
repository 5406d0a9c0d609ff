"""Parses regression targets, with a decimal point or a decimal comma."""

import re
from collections.abc import Iterable

from datatools.sources.labels.parsing import MISSING_VALUE, NUMBER, InvalidLabel

_MAX_FLOAT32 = 3.4e38
# `1,234` and `1.234` may have a thousands separator or a decimal mark.
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<separator>[.,'\u2019\s])\d{3}((?P=separator)\d{3})*"
    r"((?!(?P=separator))(?P<mark>[.,])\d+)?"
)
_THREE_DIGITS = re.compile(r"[-+]?\d{3}")
_OTHER_MARK = {".": ",", ",": "."}


def is_number(text: str) -> bool:
    """Whether `text` is a number in any notation that `parse_number` accepts."""
    text = _normalize_sign(text)
    return bool(NUMBER.fullmatch(text) or _GROUPED_NUMBER.fullmatch(text))


def detect_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of a table's numbers, or None if it has both or is ambiguous."""
    marks: set[str] = set()
    has_three_digit_integer = has_ambiguous_comma = False
    for cell in map(_normalize_sign, cells):
        if match := _AMBIGUOUS_NUMBER.fullmatch(cell):
            has_ambiguous_comma |= match["mark"] == ","
        elif NUMBER.fullmatch(cell):
            marks.update(_OTHER_MARK.keys() & set(cell))
            has_three_digit_integer |= bool(_THREE_DIGITS.fullmatch(cell))
        elif match := _GROUPED_NUMBER.fullmatch(cell):
            marks.update(match["mark"] or _OTHER_MARK.get(match["separator"], ""))
    if marks:
        return marks.pop() if len(marks) == 1 else None
    # Beside 950, 1.250 is as likely to be 1250 as 1.25.
    return None if has_three_digit_integer or has_ambiguous_comma else "."


def parse_number(cell: str, decimal_mark: str | None) -> float | InvalidLabel:
    """Parse one regression value.

    Args:
        cell: The text.
        decimal_mark: From `detect_decimal_mark`. Only a value such as `1,234` depends on it.

    Returns:
        The value, or the reason that `cell` has none.
    """
    text = _normalize_sign(cell)
    if match := _AMBIGUOUS_NUMBER.fullmatch(text):
        if decimal_mark is None:
            return InvalidLabel(
                f'is ambiguous: "{match["mark"]}" may be a decimal mark or a thousands separator; '
                "write the numbers without thousands separators, or with another number of decimals"
            )
        text = text.replace(_OTHER_MARK[decimal_mark], "")
    elif not NUMBER.fullmatch(text):
        if not (match := _GROUPED_NUMBER.fullmatch(text)):
            is_missing = not text or MISSING_VALUE.fullmatch(text)
            return InvalidLabel("has a missing value" if is_missing else "is not a number")
        text = text.replace(match["separator"], "")
    value = float(text.replace(",", "."))
    return value if abs(value) <= _MAX_FLOAT32 else InvalidLabel("is too large for float32")


def _normalize_sign(text: str) -> str:
    return text.strip().replace("\u2212", "-")
