"""The results of `audit`, and their JSON and text forms."""

from dataclasses import dataclass, field
from typing import Any

from datatools.core.group_names import describe_shared_groups
from datatools.core.keys import extract_filename
from datatools.core.targets import TargetSpec
from datatools.utils.formatting import format_truncated_list, pluralize

# A split is imbalanced if the ratio of its largest class count to its smallest is at least this.
_MIN_IMBALANCE_RATIO = 3


@dataclass(frozen=True, slots=True)
class AuditRecord:
    """One record. `index` counts from 0 in key order; equal pixels have equal `digest`s."""

    split: str
    index: int
    key: bytes
    label: int
    digest: str
    target: tuple[float, ...] | None = None  # for multilabel and regression, where `label` is 0

    @property
    def path(self) -> str | None:
        """The source file's path relative to the source, if the key contains it."""
        return extract_filename(self.key).decode(errors="replace") or None


DuplicateGroup = tuple[AuditRecord, ...]


@dataclass(frozen=True)
class Imbalance:
    """The labels of a split's largest, smallest and missing classes."""

    split: str
    largest: int
    smallest: int
    missing: tuple[int, ...]


@dataclass(frozen=True)
class AuditResult:
    """The findings of `audit`. docs/inspecting.md describes each field."""

    name: str
    classes: dict[int, str]
    counts: dict[str, dict[int, int]]  # by split and label
    duplicates: tuple[DuplicateGroup, ...]  # one image, several times in one split
    leaks: tuple[DuplicateGroup, ...]  # one image, in several splits
    conflicts: tuple[DuplicateGroup, ...]  # one image, under several labels
    blank: tuple[AuditRecord, ...]
    record_counts: dict[str, int]  # by split
    target: TargetSpec = field(default_factory=TargetSpec)
    shared_groups: dict[str, list[str]] = field(default_factory=dict)  # the splits of each

    @property
    def imbalance(self) -> tuple[Imbalance, ...]:
        imbalances = []
        for split, counts in self.counts.items():
            if not counts:  # regression
                continue
            present_labels = [label for label, count in counts.items() if count] or list(counts)
            missing = tuple(label for label, count in counts.items() if not count)
            largest, smallest = (
                select(present_labels, key=counts.__getitem__) for select in (max, min)
            )
            if missing or counts[largest] >= _MIN_IMBALANCE_RATIO * counts[smallest]:
                imbalances.append(Imbalance(split, largest, smallest, missing))
        return tuple(imbalances)

    @property
    def groups(self) -> dict[str, tuple[DuplicateGroup, ...]]:
        """The duplicate groups by finding type, most harmful type first."""
        return {"leaks": self.leaks, "conflicts": self.conflicts, "duplicates": self.duplicates}

    def to_json(self) -> dict[str, Any]:
        def get_location(record: AuditRecord) -> dict[str, Any]:
            return {"split": record.split, "index": record.index}

        grouped_records = {
            record for groups in self.groups.values() for group in groups for record in group
        }
        splits = list(self.counts)
        return {
            "name": self.name,
            "classes": {str(label): name for label, name in self.classes.items()},
            "counts": {
                split: {str(label): count for label, count in counts.items()}
                for split, counts in self.counts.items()
            },
            **{
                finding_type: [list(map(get_location, group)) for group in groups]
                for finding_type, groups in self.groups.items()
            },
            "shared_groups": self.shared_groups,
            "blank": list(map(get_location, self.blank)),
            "imbalance": [
                vars(imbalance) | {"missing": list(imbalance.missing)}
                for imbalance in self.imbalance
            ],
            "records": [
                get_location(record)
                | {"label": record.label, "path": record.path, "digest": record.digest}
                | ({} if record.target is None else {"target": list(record.target)})
                for record in sorted(
                    {*grouped_records, *self.blank},
                    key=lambda record: (splits.index(record.split), record.index),
                )
            ],
        }

    def format_split_sizes(self) -> str:
        return ", ".join(f"{count:,} in {split}" for split, count in self.record_counts.items())

    def format_label(self, record: AuditRecord) -> str:
        """Return a record's class, its tags, or its regression values."""
        if record.target is None:
            return self.classes[record.label]
        pairs = zip(self.target.names, record.target, strict=True)
        if self.target.type == "multilabel":
            return ", ".join(name for name, value in pairs if value) or "(no tags)"
        return ", ".join(f"{name} {value:.7g}" for name, value in pairs)

    def describe_shared_groups(self) -> str:
        return f"The splits share {describe_shared_groups(self.shared_groups)}"

    def summarize_findings(self) -> dict[str, str]:
        """Return a short summary for each finding type, such as `2 images in 1 group` or `none`."""
        summaries = {
            finding_type: _summarize_groups(groups) for finding_type, groups in self.groups.items()
        }
        summaries["blank"] = pluralize(len(self.blank), "image") if self.blank else "none"
        summaries["imbalance"] = (
            ", ".join(imbalance.split for imbalance in self.imbalance) or "none"
        )
        return summaries

    def describe_imbalance(self, imbalance: Imbalance) -> str:
        counts, names = self.counts[imbalance.split], self.classes
        parts = []
        if counts[imbalance.largest] >= _MIN_IMBALANCE_RATIO * counts[imbalance.smallest] > 0:
            extremes = (
                f'{counts[label]:,} of "{names[label]}"'
                for label in (imbalance.largest, imbalance.smallest)
            )
            parts.append(" against ".join(extremes))
        if imbalance.missing:
            missing = [f'"{names[label]}"' for label in imbalance.missing]
            parts.append(f"none of {format_truncated_list(missing, 5, 'or')}")
        return f"{imbalance.split} has {', and '.join(parts)}"


def describe_similarity(group: DuplicateGroup) -> str:
    return "identical" if len({record.digest for record in group}) == 1 else "near copies"


def select_representatives(group: DuplicateGroup, max_count: int) -> DuplicateGroup:
    """Return up to `max_count` records in order, covering every split and label if possible."""
    first_by_split = {record.split: record for record in reversed(group)}
    first_by_label = {(record.label, record.target): record for record in reversed(group)}
    ranked = dict.fromkeys([*first_by_split.values(), *first_by_label.values(), *group[:max_count]])
    selected = set(list(ranked)[:max_count])
    return tuple(record for record in group if record in selected)


def _summarize_groups(groups: tuple[DuplicateGroup, ...]) -> str:
    images = pluralize(sum(map(len, groups)), "image")
    return f"{images} in {pluralize(len(groups), 'group')}" if groups else "none"
