"""`info`, `show` and `audit` on multilabel and regression data sets."""

import shutil
from pathlib import Path

import pytest

import datatools
from tests.support.data import run_datatools_cli
from tests.support.target_tables import convert_table, write_table


@pytest.mark.parametrize(
    ("target_type", "cells", "expected_rows"),
    [
        ("regression", [1, 3], ["label 2 1", "train 2"]),
        ("multilabel", ["a b", "b"], ["0 a 1", "1 b 2", "all 2"]),
    ],
)
def test_info_prints_target_statistics(target_type, cells, expected_rows):
    convert_table("path,label", cells, target_type=target_type)
    rows = [" ".join(line.split()) for line in run_datatools_cli("info", "out").output.splitlines()]
    assert {f"target {target_type}", *expected_rows} <= set(rows)


@pytest.mark.parametrize(
    ("target_type", "cells", "expected_rows"),
    [
        ("regression", [2.5, -1], [("-1 to -1: label", 1), ("2.5 to 2.5: label", 1)]),
        ("multilabel", ["a b", "b"], [("a", 1), ("b", 2)]),
    ],
)
def test_show_has_a_row_for_each_tag_or_range(monkeypatch, target_type, cells, expected_rows):
    convert_table("path,label", cells, target_type=target_type)
    monkeypatch.setattr("datatools.inspection.show.draw_contact_sheet", lambda _, rows, __: rows)
    assert [(row.name, len(row.thumbnails)) for row in datatools.show("out")] == expected_rows


@pytest.mark.parametrize(
    ("target_type", "cells", "expected_text"),
    [("regression", [1, 1, 1, 2.5], "label 2.5"), ("multilabel", ["a", "a", "a", "a b"], "a, b")],
)
def test_audit_reports_copies_with_different_targets(target_type, cells, expected_text):
    table = write_table("path,label", cells)
    shutil.copy("0.png", "1.png")
    shutil.copy("2.png", "3.png")
    datatools.convert(table, out="out", target_type=target_type)
    result = datatools.audit("out", html="audit.html")
    assert len(result.duplicates) == 2
    assert [[record.index for record in group] for group in result.conflicts] == [[2, 3]]
    assert expected_text in Path("audit.html").read_text()
    assert expected_text in run_datatools_cli("audit", "out").output
