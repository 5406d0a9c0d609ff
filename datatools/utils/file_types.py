"""Identifies a file from its first bytes, so that an error can say what the file is."""

import re
from pathlib import Path

HEAD_SIZE = 1 << 16
NPZ, NPY = "a NumPy .npz archive", "a NumPy .npy array"
HDF5, PARQUET = "an HDF5 file", "a Parquet table"
NOT_UTF8_MESSAGE = "is not UTF-8 text. Save it as plain text in UTF-8, in Excel as CSV UTF-8."

_ZIP_SIGNATURE = rb"PK\x03\x04"
_CSV_ADVICE = "Export the table as CSV, in UTF-8."
_TEXT_ADVICE = "Save it as plain text, in UTF-8."
_UNPACK_ADVICE = "Unpack it first."
# A regular expression for the start of the file, its type, and the next step if there is one.
_SIGNATURES = (
    (_ZIP_SIGNATURE + rb".*xl/(work|theme|_rels|styles)", "an Excel workbook", _CSV_ADVICE),
    (_ZIP_SIGNATURE + rb".*opendocument\.spreadsheet", "an OpenDocument spreadsheet", _CSV_ADVICE),
    (_ZIP_SIGNATURE + rb".*word/(document|_rels)", "a Word document", _TEXT_ADVICE),
    (_ZIP_SIGNATURE + rb".{26}metadata\.json.*keras_version", "a Keras model", ""),
    (_ZIP_SIGNATURE + rb".{26}[^\0]*\.npy", NPZ, ""),
    (_ZIP_SIGNATURE + rb".{26}[^\0]*data\.pkl", "a PyTorch checkpoint", ""),
    (_ZIP_SIGNATURE, "a zip archive", _UNPACK_ADVICE),
    (rb"\xd0\xcf\x11\xe0", "an Excel 97 workbook or another Office file", _CSV_ADVICE),
    (rb"PAR1", PARQUET, _CSV_ADVICE),
    (rb"ARROW1", "an Arrow table", _CSV_ADVICE),
    (rb"SQLite format 3", "an SQLite database", _CSV_ADVICE),
    (rb"MATLAB \d", "a MATLAB file", ""),
    (rb"%PDF-", "a PDF document", ""),
    (rb"\x1f\x8b", "a gzip file", _UNPACK_ADVICE),
    (rb"BZh\d1AY", "a bzip2 file", _UNPACK_ADVICE),
    (rb"\xfd7zXZ", "an xz file", _UNPACK_ADVICE),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard file", _UNPACK_ADVICE),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK_ADVICE),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK_ADVICE),
    (rb".{257}ustar", "a tar archive", _UNPACK_ADVICE),
    (rb"\xff\xd8\xff", "a JPEG image", ""),
    (rb"\x89PNG", "a PNG image", ""),
    (rb"GIF8[79]a", "a GIF image", ""),
    (rb"II[*+]\0|MM\0[*+]", "a TIFF image", ""),
    (rb"BM.{4}\0{4}", "a BMP image", ""),
    (rb"RIFF.{4}WEBP", "a WebP image", ""),
    (rb".{4}ftyp(hei|mif1|avif)", "a HEIC or AVIF image", ""),
    (rb".{4}ftyp|RIFF.{4}AVI ", "a video", ""),
    (rb".{128}DICM", "a DICOM image", ""),
    (rb"\x93NUMPY", NPY, ""),
    (rb"\x89HDF", HDF5, ""),
    (rb'.{4}\0{4}\{\s*"', "a safetensors file", ""),
    (rb".{4}TFL3", "a LiteRT model", ""),
    (rb"\x80[\x02-\x05]", "a Python pickle", ""),
    (rb".{16}\xde\xc0\xef\xbe", "an LMDB data file", ""),
    (rb"\0\0\x08[\x01\x03]", "an IDX file", ""),
)
_CONTROL_CHARACTER = re.compile(rb"[\x01-\x08\x0e-\x19\x1c-\x1f]")


def _match_signature(content: bytes) -> tuple[str, str] | None:
    matches = (
        (file_type, advice)
        for pattern, file_type, advice in _SIGNATURES
        if re.match(pattern, content[:HEAD_SIZE], re.DOTALL)
    )
    return next(matches, None)


def identify_file_type(content: bytes) -> str | None:
    """Name the binary format of a file.

    Args:
        content: The file's bytes, or at least the first `HEAD_SIZE` of them.

    Returns:
        A noun phrase such as "an HDF5 file", or None if the format is unknown.
    """
    match = _match_signature(content)
    return match[0] if match else None


def identify_path(path: Path) -> str | None:
    """Like `identify_file_type`, for the file at `path`. It is None for any other type of entry."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return identify_file_type(file.read(HEAD_SIZE))


def describe_non_text(content: bytes, expected: str) -> str:
    """Say why a file that failed to decode as UTF-8, or that holds NUL bytes, cannot be read.

    Args:
        content: The file's bytes, or at least the first `HEAD_SIZE` of them.
        expected: What the file should have been, such as "a prototxt".

    Returns:
        The rest of a message that starts with the file's path.
    """
    if match := _match_signature(content):
        return f"is {match[0]}, not {expected}. {match[1]}".rstrip()
    head = content[:HEAD_SIZE]
    has_byte_order_mark = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if has_byte_order_mark or not (_CONTROL_CHARACTER.search(head) or b"\0\0" in head):
        return NOT_UTF8_MESSAGE
    return f"is a binary file, not {expected}."
