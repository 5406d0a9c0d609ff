"""Differences between the records of two runs."""

from trainer.runs import diff


def test_key_missing_on_either_side_is_a_change():
    fewer, more = {"0": 2}, {"0": 2, "1": 50}
    assert list(diff.list_value_changes(fewer, more, "w")) == ["w.1 was absent and is now 50"]
    assert list(diff.list_value_changes(more, fewer, "w")) == ["w.1 was 50 and is now absent"]
    assert not list(diff.list_value_changes({"x": float("nan")}, {"x": float("nan")}, "w"))
