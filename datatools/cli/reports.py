"""The results of `info`, `verify` and `print_audit`, as text for a terminal."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from datatools.cli.conventions import echo_table
from datatools.core.manifest import describe_resizes
from datatools.inspection.findings import (
    AuditResult,
    DuplicateGroup,
    describe_similarity,
    select_representatives,
)
from datatools.utils.formatting import format_dimensions, pluralize

if TYPE_CHECKING:
    from datatools.inspection.verify import VerificationResult

_MAX_CLASSES, _MAX_GROUPS, _MAX_MEMBERS = 100, 5, 4
_UNKNOWN_ORDER = "channel order not recorded"

Metadata = dict[str, Any]


def print_dataset_info(metadata: Metadata, format_sizes: dict[str, int | None]) -> None:
    checksum = "checksum verified" if metadata["verified"] else "checksum not verified"
    skipped = f"; {metadata['skipped']:,} skipped as bad" if metadata["skipped"] else ""
    earlier_resizes = (
        f" after {describe_resizes(metadata['earlier_resizes'])}"
        if metadata["earlier_resizes"]
        else ""
    )
    preprocessing = f", resized by {metadata['fit']}{earlier_resizes}" if metadata["resize"] else ""
    if metadata["bit_depth"] not in (None, 16):
        preprocessing += f", scaled from {metadata['bit_depth']} bits"
    stored_formats = (
        s if size is None else f"{s} ({_format_byte_size(size)})"
        for s, size in format_sizes.items()
    )
    splits, target = metadata["splits"], metadata["target"]
    _print_table(
        [
            ("name", metadata["name"]),
            ("source", f"{metadata['source']} ({checksum}{skipped})"),
            (
                "shape",
                _format_shape(metadata)
                + preprocessing
                + (", encoded" if metadata["encoded"] else ""),
            ),
            *_build_statistics_rows(metadata, "mean", "std"),
            ("stored as", ", ".join(stored_formats)),
            *([] if target["type"] == "class" else [("target", target["type"])]),
            *([("groups", metadata["group_column"])] if metadata["group_column"] else []),
        ]
    )
    if target["type"] == "regression":
        return _print_regression_info(metadata)
    columns = zip(metadata["classes"], *(s["class_counts"] for s in splits.values()), strict=False)
    rows = [(label, *row) for label, row in enumerate(columns)]
    _print_class_counts(
        list(splits),
        rows,
        [split["count"] for split in splits.values()],
        "class" if target["type"] == "class" else "tag",
    )


def _print_regression_info(metadata: Metadata) -> None:
    target, splits = metadata["target"], metadata["splits"]
    outputs = zip(target["names"][:_MAX_CLASSES], target["mean"], target["std"], strict=False)
    rows = [(name, f"{mean:.6g}", f"{std:.6g}") for name, mean, std in outputs]
    click.echo()
    _print_table([("output", "mean", "std"), *rows])
    click.echo()
    _print_table(
        [("split", "records"), *((name, split["count"]) for name, split in splits.items())]
    )


def _print_lmdb_splits_info(metadata: Metadata) -> None:
    for index, (split, database) in enumerate(metadata["splits"].items()):
        click.echo(("\n" if index else "") + f"split    {split}")
        _print_lmdb_info(database)


def _print_lmdb_info(metadata: Metadata) -> None:
    _print_table(
        [
            ("records", f"{metadata['count']:,}, {metadata['records']}"),
            ("shape", _format_shape(metadata)),
            *_build_statistics_rows(metadata, "mean", "std"),
            ("size", _format_byte_size(metadata["bytes"])),
        ]
    )
    rows = [(row["label"], row["class"], row["count"]) for row in metadata["labels"]]
    _print_class_counts(["records"], rows, [metadata["count"]])


def _print_mean_info(metadata: Metadata) -> None:
    low, high = metadata["range"]
    _print_table(
        [
            ("mean image", _format_shape(metadata)),
            *_build_statistics_rows(metadata, "mean"),
            ("range", f"{low:.6g} to {high:.6g}"),
            ("size", _format_byte_size(metadata["bytes"])),
        ]
    )


PRINTERS_BY_KIND = {
    "lmdb": _print_lmdb_info,
    "lmdbs": _print_lmdb_splits_info,
    "mean": _print_mean_info,
}


def print_verification(path: str, result: VerificationResult) -> None:
    for problem in result.problems:
        click.echo(_escape_control_characters(problem))
    if result.ok:
        click.echo(f"{path} is sound: {pluralize(sum(result.records.values()), 'record')} checked")


def print_audit(result: AuditResult, html_path: str | None) -> None:
    _print_table([("images", result.format_split_sizes()), *result.summarize_findings().items()])
    if result.shared_groups:
        click.echo("\n" + _escape_control_characters(result.describe_shared_groups()))
    for kind, groups in result.groups.items():
        if groups:
            click.echo(f"\n{kind}" + _format_truncation_note(_MAX_GROUPS, len(groups)))
            shown_groups = groups[:_MAX_GROUPS]
            _print_table(
                row
                for group in shown_groups
                for row in _build_member_rows(result, describe_similarity(group), group)
            )
    if result.blank:
        click.echo("\nblank")
        _print_table(_build_member_rows(result, "", result.blank))
    if result.imbalance:
        click.echo("\nimbalance")
        _print_table(("", result.describe_imbalance(imbalance)) for imbalance in result.imbalance)
    if html_path:
        click.echo(f"\nThe pictures are in {html_path}")
    elif result.blank or any(result.groups.values()):
        click.echo("\n--html FILE shows the pictures, and --json lists everything.")


def _build_member_rows(
    result: AuditResult, heading: str, group: DuplicateGroup
) -> list[tuple[str, ...]]:
    rows = [
        (f"{member.split} {member.index}", result.format_label(member), member.path or "")
        for member in select_representatives(group, _MAX_MEMBERS)
    ]
    if len(group) > len(rows):
        rows.append((f"and {len(group) - len(rows):,} more", "", ""))
    return [("" if index else f"  {heading}".rstrip(), *row) for index, row in enumerate(rows)]


def _format_truncation_note(max_count: int, count: int) -> str:
    return f", the first {max_count} of {count:,}" if count > max_count else ""


def _print_class_counts(
    splits: list[str], rows: Sequence[Sequence[object]], totals: list[int], noun: str = "class"
) -> None:
    click.echo()
    table = [("label", noun, *splits), *rows[:_MAX_CLASSES], ("all", "", *totals)]
    has_class_names = any(str(row[0]) != row[1] for row in rows)
    _print_table(row if has_class_names else (row[0], *row[2:]) for row in table)
    if len(rows) > _MAX_CLASSES:
        click.echo(
            f"classes{_format_truncation_note(_MAX_CLASSES, len(rows))}; --json lists them all"
        )


def _format_shape(metadata: Metadata) -> str:
    shapes = (
        [metadata["shape"]] if metadata["shape"] else [metadata["smallest"], metadata["largest"]]
    )
    sizes = " to ".join(map(format_dimensions, shapes))
    return f"{sizes}, {metadata['channels'] or _UNKNOWN_ORDER}"


def _build_statistics_rows(metadata: Metadata, *fields: str) -> list[tuple[str, str]]:
    def format_values(values: list[float]) -> str:
        return ", ".join(f"{value:.6g}" for value in values[:8]) + (
            ", ..." if len(values) > 8 else ""
        )

    return [(field, format_values(metadata[field])) for field in fields if metadata[field]]


def _format_byte_size(byte_count: int) -> str:
    units = (("GB", 1e9), ("MB", 1e6), ("kB", 1e3))
    return next(
        (
            f"{byte_count / unit_bytes:,.1f} {unit}"
            for unit, unit_bytes in units
            if byte_count >= unit_bytes
        ),
        f"{byte_count} bytes",
    )


def _print_table(rows: Iterable[Sequence[object]]) -> None:
    echo_table(
        [_escape_control_characters(cell) if isinstance(cell, str) else cell for cell in row]
        for row in rows
    )


def _escape_control_characters(text: str) -> str:
    """Escape control characters in user-supplied text, so that the terminal ignores them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)
