"""Formats shapes, counts and lists for messages."""

from collections.abc import Iterable, Sequence


def format_dimensions(sizes: Iterable[object]) -> str:
    """Join sizes as in `32x32x3`."""
    return "x".join(map(str, sizes))


def format_chw_as_hwc(shape: Sequence[int]) -> str:
    """Format a stored C, H, W shape as height x width x channels."""
    return format_dimensions((*shape[1:], shape[0]))


def pluralize(count: int, noun: str) -> str:
    """Format a count with its noun, as in `1 record` or `1,000 records`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_truncated_list(names: Sequence[str], max_count: int, conjunction: str = "and") -> str:
    """List at most `max_count` names, as in `a, b and 7 more`."""
    omitted_count = len(names) - max_count
    return ", ".join(names[:max_count]) + (
        f" {conjunction} {omitted_count:,} more" if omitted_count > 0 else ""
    )
