"""Record keys as Caffe's converters make them: an index, and the file's name if there is one."""

import re

_MAX_KEY_BYTES = 511  # LMDB's limit
_IMAGESET_KEY = re.compile(rb"\d{8,}_.", re.DOTALL)
_INDEX_PREFIX = re.compile(rb"\A\d+(_|\Z)")


def build_key(index: int, filename: bytes) -> bytes:
    """Return `00000012_cat.png`, or the index alone without a `filename`, cut to LMDB's limit."""
    key = b"%08d_%s" % (index, filename) if filename else b"%08d" % index
    return (
        key if len(key) <= _MAX_KEY_BYTES else key[:_MAX_KEY_BYTES].decode(errors="ignore").encode()
    )


def is_imageset_key(key: bytes) -> bool:
    """Whether `key` has the form that `convert_imageset` gives it."""
    return bool(_IMAGESET_KEY.match(key))


def extract_filename(key: bytes) -> bytes:
    """Return `key` without its index prefix."""
    return _INDEX_PREFIX.sub(b"", key)


def format_record_location(database: object, key: bytes) -> str:
    """Name one record for a message, as in `train_lmdb: record '00000012'`."""
    return f"{database}: record {format_key(key)}"


def format_key(key: bytes) -> str:
    return repr(key.decode(errors="replace"))
