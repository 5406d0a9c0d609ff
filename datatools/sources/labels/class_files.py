"""Reads a class file as a list of distinct class names in label order."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from datatools.errors import DataError
from datatools.sources import text_files
from datatools.sources.labels.class_file_parser import parse_class_entries
from datatools.sources.labels.names import SYNSET, normalize_class_name


@dataclass(frozen=True)
class ClassFile:
    """The classes that a file lists, in label order."""

    path: Path
    names: tuple[str, ...]  # distinct: a repeated name is followed by its label in parentheses
    labels: tuple[int, ...] | None = None  # the number next to each name, if the file has them
    aliases: dict[str, int] = field(default_factory=dict)  # other text on a name's line: its index
    repeated_names: frozenset[str] = frozenset()

    @property
    def may_start_with_header(self) -> bool:
        """Whether the first name could be a heading that the parser does not recognize."""
        first_name, *other_names = self.names
        is_only_capitalized = first_name[:1].isupper() and all(map(str.islower, other_names))
        is_table = self.path.suffix.lower() in (".csv", ".tsv")
        return not self.labels and (is_only_capitalized or is_table)


def read_class_file(path: Path) -> ClassFile:
    """Read a class file.

    Args:
        path: One name per line, with or without a label; a table; or a JSON list or object.

    Returns:
        Its classes in label order.

    Raises:
        DataError: The file is empty, is not text, or leaves the label of a name ambiguous.
    """
    entries = parse_class_entries(path, _read_numbered_lines(path))
    if not entries:
        raise DataError(f"{path} is empty; it needs one class name on each line")
    entries.sort(key=lambda entry: entry.label or 0)
    labels = tuple(entry.label for entry in entries if entry.label is not None)
    if repeated_labels := [label for label, count in Counter(labels).items() if count > 1]:
        raise DataError(f"{path} gives the label {repeated_labels[0]} to more than one name")
    names = [_normalize_separators(entry.name) for entry in entries]
    repeated_names = frozenset(name for name, count in Counter(names).items() if count > 1)
    alias_counts = Counter(alias for entry in entries for alias in entry.aliases)
    return ClassFile(
        path,
        names=tuple(
            f"{name} ({label})" if name in repeated_names else name
            for name, label in zip(names, labels or range(len(names)), strict=True)
        ),
        labels=labels or None,
        aliases={
            alias: index
            for index, entry in enumerate(entries)
            for alias in entry.aliases
            if alias_counts[alias] == 1
        },
        repeated_names=repeated_names,
    )


def read_class_names(path: Path, output_count: int | None = None) -> tuple[str, ...]:
    """Read the names of a class file, in label order.

    Args:
        path: The class file.
        output_count: The number of outputs of the net. If the file's labels index those outputs
            but omit some, as 1 to 10 do for 11 outputs, the rest are named by index.

    Returns:
        The names. The caller checks their count.

    Raises:
        DataError: As for `read_class_file`.
    """
    class_file = read_class_file(path)
    if not (output_count and class_file.labels and class_file.labels[-1] == output_count - 1):
        return class_file.names
    names = dict(zip(class_file.labels, class_file.names, strict=True))
    return tuple(names.get(index, str(index)) for index in range(output_count))


def read_literal_names(path: Path) -> tuple[str, ...]:
    """Read each line as one class name without parsing it, as `--folders` writes them."""
    return tuple(_read_numbered_lines(path).values())


def _read_numbered_lines(path: Path) -> dict[int, str]:
    """Return the lines that are not blank, by line number from 1."""
    lines = enumerate(text_files.read_lines(path, "a class file"), 1)
    return {line_number: normalize_class_name(line) for line_number, line in lines if line.strip()}


def _normalize_separators(name: str) -> str:
    """Replace tabs, and the separator after a synset ID, with spaces."""
    synset = SYNSET.fullmatch(name)
    return f"{synset['id']} {synset['words']}" if synset else name.replace("\t", " ")
