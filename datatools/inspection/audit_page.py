"""Selects the records that the audit page shows, and renders `templates/audit.html`."""

from collections.abc import Set
from dataclasses import dataclass

from PIL import Image

from datatools.core.manifest import Channels
from datatools.inspection.findings import (
    AuditRecord,
    AuditResult,
    DuplicateGroup,
    describe_similarity,
    select_representatives,
)
from datatools.inspection.pages import render_page
from datatools.inspection.target import InspectionTarget
from datatools.inspection.thumbnails import read_thumbnails
from datatools.utils.formatting import pluralize

# These limits bound the page size at about 10 MB. `--json` has no limits.
_MAX_GROUPS = 60
_MAX_RECORDS_PER_GROUP = 6
_MAX_BLANK_RECORDS = 48
_MAX_CLASSES = 200
_THUMBNAIL_SIDE = 128


@dataclass(frozen=True)
class _Card:
    heading: str
    records: tuple[AuditRecord, ...]
    omitted_count: int


def render_audit_page(result: AuditResult, target: InspectionTarget, channels: Channels) -> bytes:
    """Render an audit as a self-contained HTML page.

    Args:
        result: The audit's findings.
        target: The audited data, from which the thumbnails are read.
        channels: The channel order, if the files do not record it.

    Returns:
        The page in UTF-8.
    """
    cards = {
        finding_type: [_make_group_card(group) for group in groups[:_MAX_GROUPS]]
        for finding_type, groups in result.groups.items()
    }
    cards["blank"] = [_make_blank_card(result.blank)] if result.blank else []
    records = {record for section in cards.values() for card in section for record in card.records}
    return render_page(
        __package__,
        "audit.html",
        result=result,
        cards=cards,
        thumbnails=_read_record_thumbnails(target, records, channels),
        shown_labels=list(result.classes)[:_MAX_CLASSES],
        max_counts={split: max([1, *counts.values()]) for split, counts in result.counts.items()},
    )


def _make_group_card(group: DuplicateGroup) -> _Card:
    records = select_representatives(group, _MAX_RECORDS_PER_GROUP)
    heading = f"{pluralize(len(group), 'image')}, {describe_similarity(group)}"
    return _Card(heading, records, len(group) - len(records))


def _make_blank_card(blank_records: tuple[AuditRecord, ...]) -> _Card:
    records = blank_records[:_MAX_BLANK_RECORDS]
    return _Card(pluralize(len(blank_records), "image"), records, len(blank_records) - len(records))


def _read_record_thumbnails(
    target: InspectionTarget, records: Set[AuditRecord], channels: Channels
) -> dict[AuditRecord, Image.Image]:
    thumbnails = {}
    for split, lmdb_path in target.find_lmdb_paths().items():
        records_by_key = {record.key: record for record in records if record.split == split}
        images = read_thumbnails(target, lmdb_path, list(records_by_key), channels, _THUMBNAIL_SIDE)
        thumbnails.update({records_by_key[key]: image for key, image in images.items()})
    return thumbnails
