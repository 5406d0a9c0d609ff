"""The metadata of a Caffe export: one comment line in its prototxt, which Caffe ignores."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datatools.download import checksums
from datatools.storage.preprocessor import Preprocessor
from trainer.errors import RecipeError

_COMMENT_PREFIX = b"# demitasse: "
_COMMENT_PATTERN = re.compile(b"(?m)^" + _COMMENT_PREFIX + rb"(\{.*)\n")


@dataclass(frozen=True)
class ExportMetadata:
    """The properties of a net's input and output that a deploy prototxt has no fields for.

    Attributes:
        preparation: How an image file becomes pixels. `channels` is the order that the net takes.
        classes: The class names, or None if they are unknown.
        includes_transforms: Whether the net takes raw pixels, and so needs no mean or scale.
    """

    preparation: Preprocessor
    classes: tuple[str, ...] | None
    includes_transforms: bool


def read_export_metadata(prototxt: Path) -> ExportMetadata | None:
    """Read the metadata comment of an exported prototxt.

    Args:
        prototxt: Any net definition.

    Returns:
        The metadata, or None if the file records none.

    Raises:
        RecipeError: If the comment is damaged.
    """
    if not (match := _COMMENT_PATTERN.search(prototxt.read_bytes())):
        return None
    try:
        fields = json.loads(match[1])
        if fields.keys() == {"sha256"}:
            return None
        return ExportMetadata(
            Preprocessor.from_metadata(fields | {"shape": [*fields["size"], None]}),
            fields["classes"] and tuple(fields["classes"]),
            fields["includes_transforms"],
        )
    except (ValueError, KeyError, TypeError) as error:
        raise RecipeError(
            f'the "{_COMMENT_PREFIX.decode().strip()}" comment in {prototxt} is damaged '
            f"({error!r}); export the model again, or delete that line"
        ) from None


def add_export_metadata(
    definition: bytes, metadata: ExportMetadata | None, companions: Mapping[str, Path]
) -> bytes:
    """Prefix a prototxt with its metadata, and with the checksum of each file of the export.

    Args:
        definition: The prototxt's text.
        metadata: The fields to record, or None for a net that does not take one image.
        companions: The export's other files, by role, such as "caffemodel".

    Returns:
        The prototxt's new text.
    """
    digests = {role: checksums.compute_sha256(path) for role, path in companions.items()}
    fields: dict[str, Any] = {}
    if metadata:
        fields |= metadata.preparation.to_metadata()
        fields |= {"includes_transforms": metadata.includes_transforms, "classes": metadata.classes}
    fields["sha256"] = digests
    fields["sha256"] = digests | {"prototxt": _hash_prototxt(fields, definition)}
    return _COMMENT_PREFIX + json.dumps(fields).encode() + b"\n" + definition


def strip_export_metadata(content: bytes) -> bytes:
    """Return a prototxt's text without its metadata comment."""
    return _COMMENT_PATTERN.sub(b"", content)


def find_unedited_files(paths: Mapping[str, Path]) -> set[Path]:
    """Find the files that are still exactly as an earlier export wrote them.

    Args:
        paths: An export's destinations by role. The "prototxt" holds the checksums.

    Returns:
        Those of `paths` that match their recorded checksums.
    """
    content = paths["prototxt"].read_bytes() if paths["prototxt"].is_file() else b""
    if not (match := _COMMENT_PATTERN.match(content)):
        return set()
    try:
        fields = json.loads(match[1])
        expected = dict(fields["sha256"])
        del fields["sha256"]["prototxt"]
    except ValueError, KeyError, TypeError:
        return set()
    actual = {
        role: checksums.compute_sha256(path) for role, path in paths.items() if path.is_file()
    }
    actual["prototxt"] = _hash_prototxt(fields, content[match.end() :])
    return {paths[role] for role, digest in actual.items() if expected.get(role) == digest}


def _hash_prototxt(fields: Mapping[str, Any], definition: bytes) -> str:
    return hashlib.sha256(json.dumps(fields).encode() + definition).hexdigest()
