"""Normalizes class names and matches their spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from urllib.parse import unquote

# A WordNet ID and its words, as in ImageNet's synset files. Both stay in the class name.
SYNSET = re.compile(r'(?P<id>n\d{8})"?[\s,;:|]+"?(?P<words>.+?)"?')


def normalize_class_name(name: str) -> str:
    """Strip surrounding whitespace and convert to Unicode NFC."""
    return unicodedata.normalize("NFC", name.strip())


def casefold_class_name(name: str) -> str:
    """Return a comparison key that ignores case, character width, spacing and a final period."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().rstrip(".").split())


def match_class_names(classes: Sequence[str], names: set[str]) -> dict[str, int]:
    """Match names to classes: exactly, percent-encoded as by `--folders`, or case-folded.

    A synset also matches its ID alone, or its words alone.

    Args:
        classes: The class names, in label order.
        names: The names to match.

    Returns:
        The class index of each name that matches exactly one class.
    """
    if not names:
        return {}
    exact_indices = {name: index for index, name in enumerate(classes)}
    spellings = [(casefold_class_name(name), index) for name, index in exact_indices.items()]
    for name, index in exact_indices.items():
        if synset := SYNSET.fullmatch(name):
            spellings += [(casefold_class_name(group), index) for group in synset.groups()]
    spelling_counts = Counter(spelling for spelling, _ in spellings)
    folded_indices = {text: index for text, index in spellings if spelling_counts[text] == 1}

    def find_class_index(name: str) -> int | None:
        folded_index = folded_indices.get(casefold_class_name(name))
        return exact_indices.get(name, exact_indices.get(unquote(name), folded_index))

    return {name: match for name in names if (match := find_class_index(name)) is not None}


def build_numeric_names(class_count: int) -> tuple[str, ...]:
    """Return the default class names: "0", "1" and so on."""
    return tuple(map(str, range(class_count)))


def sort_class_names(names: set[str]) -> tuple[str, ...]:
    """Sort numerically if all names are numbers, and otherwise by code point."""
    if all(name.isdecimal() for name in names):
        return tuple(sorted(names, key=lambda name: (int(name), name)))
    return tuple(sorted(names))
