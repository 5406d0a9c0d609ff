"""Parses prototxt files, and collects the unsupported features in them."""

import difflib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from google.protobuf import text_format
from google.protobuf.message import Message

from datatools.utils import file_types, filesystem
from trainer.compat.protobuf import UnknownField, get_parse_error_reason, parse_text_lines
from trainer.config.recipe_files import MAX_SOURCE_BYTES
from trainer.errors import RecipeError


@dataclass
class UnsupportedFeatures:
    """Collects unsupported fields, layers and settings, so that one error reports them all."""

    descriptions: list[str] = field(default_factory=list)

    def add(self, location: str | Path, feature: str) -> None:
        """Record that `feature` is used at `location`."""
        self.descriptions.append(f"{location}: {feature}")

    def raise_if_any(self) -> None:
        """Raise a RecipeError that lists the recorded features, if there are any."""
        if self.descriptions:
            lines = ["these are not supported:", *dict.fromkeys(self.descriptions)]
            raise RecipeError("\n  ".join(lines))


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return ` (did you mean X?)` if `name` resembles a valid name, or else an empty string."""
    by_lowercase = {valid_name.lower(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name.lower(), by_lowercase, 1, 0.85)
    return f" (did you mean {by_lowercase[matches[0]]}?)" if matches else ""


def require_file(filename: str | Path) -> Path:
    """Expand a path from a prototxt or a flag, which is relative to the working directory.

    Raises:
        RecipeError: The file does not exist.
    """
    path = Path(filename).expanduser()
    if not filesystem.is_file(path):
        hint = ""
        if not path.is_absolute():
            hint = f" (paths are relative to the working directory, {Path.cwd()})"
        raise RecipeError(f"there is no file {path}{hint}")
    return path


def read_prototxt[AnyMessage: Message](
    path: Path,
    message: AnyMessage,
    unsupported: UnsupportedFeatures,
    content: bytes | None = None,
    select_collector: Callable[[UnknownField], UnsupportedFeatures] | None = None,
) -> AnyMessage:
    """Parse a prototxt file into `message`, and return it.

    Args:
        path: The file.
        message: An empty message of the expected type.
        unsupported: Collects the unknown fields, which are skipped.
        content: The file's bytes, if they have already been read.
        select_collector: Chooses a collector for an unknown field, instead of `unsupported`.

    Raises:
        RecipeError: The file is not text, is too large, or has a syntax error.
    """
    if content is None:
        with path.open("rb") as file:
            content = file.read(MAX_SOURCE_BYTES + 1)
    not_text_error = RecipeError(f"{path} {file_types.describe_non_text(content, 'a prototxt')}")
    if b"\0" in content:
        raise not_text_error
    if len(content) > MAX_SOURCE_BYTES:
        raise RecipeError(
            f"{path} is over the limit of {MAX_SOURCE_BYTES >> 20} MiB for a prototxt"
        )
    # Caffe reads bytes, so a comment may be in any encoding.
    text = content.decode("utf-8-sig", "replace")
    lines = re.split(r"\r\n?|\n", text)

    def record_unknown_field(unknown: UnknownField) -> None:
        hint = suggest_name(unknown.name, unknown.valid_names)
        collector = select_collector(unknown) if select_collector else unsupported
        collector.add(f"{path} line {unknown.line_number}", f"the field {unknown.name}{hint}")

    try:
        parse_text_lines(lines, message, record_unknown_field)
    except text_format.ParseError as error:
        line_index = (error.GetLine() or 1) - 1
        if any("\ufffd" in line.partition("#")[0] for line in lines[line_index : line_index + 1]):
            raise not_text_error from None
        reason = get_parse_error_reason(error).replace("demitasse.caffe.", "")
        raise RecipeError(f"{path} line {error.GetLine() or '?'}: {reason}") from None
    except RecursionError:
        raise RecipeError(f"{path} is nested too deeply to be a prototxt") from None
    if "\ufffd" in text and "\ufffd" in text_format.MessageToString(message, as_utf8=True):
        raise not_text_error
    return message
