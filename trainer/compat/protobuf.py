"""Private and undocumented parts of protobuf."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, text_format
from google.protobuf.message import Message


class UnknownField(NamedTuple):
    """A field that its message type lacks. `valid_names` are the fields that the type has."""

    name: str
    line_number: int
    valid_names: list[str]


class _ReportingParser(text_format._Parser):
    """The library's parser either stops at the first unknown field, or skips all silently."""

    def __init__(self, on_unknown_field: Callable[[UnknownField], None]) -> None:
        super().__init__(allow_unknown_field=True)
        self._on_unknown_field, self._skip_depth = on_unknown_field, 0

    def _SkipFieldContents(self, tokenizer: Any, name: str, message_type: str) -> None:
        if not self._skip_depth:
            fields = descriptor_pool.Default().FindMessageTypeByName(message_type).fields_by_name
            self._on_unknown_field(UnknownField(name, tokenizer._previous_line + 1, list(fields)))
        self._skip_depth += 1
        super()._SkipFieldContents(tokenizer, name, message_type)  # type: ignore[misc]
        self._skip_depth -= 1


def parse_text_lines(
    lines: Iterable[str], message: Message, on_unknown_field: Callable[[UnknownField], None]
) -> None:
    """Parse protobuf's text format into `message`, and report each unknown field that is skipped.

    Fields inside an unknown field are not reported.

    Raises:
        text_format.ParseError: The text is malformed.
    """
    _ReportingParser(on_unknown_field).ParseLines(lines, message)


def get_parse_error_reason(error: text_format.ParseError) -> str:
    """Return the message of `error` without its `line:column : ` prefix."""
    return str(error).partition(" : ")[2] or str(error)
