"""Targets and groups through `--split`, `--append`, storage and a second conversion."""

import json
import logging
import shutil
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools import DataError
from datatools.conversion.resolver import resolve_dataset
from datatools.core.targets import TargetSpec
from datatools.formats.caffe_pb2 import Datum
from tests.support.data import read_lmdb_items, snapshot_directory
from tests.support.prototxt import parse_log_values
from tests.support.target_tables import (
    convert_table,
    read_splits_by_id,
    read_targets_by_id,
    write_table,
)

PATIENT_HEADER = "path,label,patient"


def convert_squares(**options):
    cells = [f"{n * n},{-n / 4}" for n in range(40)]
    return convert_table("path,a,b", cells, target_type="regression", label_column="a,b", **options)


def convert_patients(**options):
    cells = [f"{n % 2},p{n // 4}" for n in range(40)]
    return convert_table(PATIENT_HEADER, cells, group_column="patient", **options)


def test_targets_follow_their_images_into_every_format():
    dataset = convert_squares(split={"val": 0.25}, shuffle=True, formats=["lmdb", "npz", "folders"])
    assert read_targets_by_id(dataset) == {n: [n * n, -n / 4] for n in range(40)}
    targets = dataset.records("train").targets
    np.testing.assert_allclose(dataset.manifest.target.mean, targets.mean(axis=0), 1e-6)
    np.testing.assert_allclose(dataset.manifest.target.std, targets.std(axis=0), 1e-6)
    with np.load("out/table.npz") as arrays:
        np.testing.assert_array_equal(arrays["y_train"], targets, strict=True)
    copy = datatools.convert("out/table_images/train.txt", target_type="regression", out="copy")
    np.testing.assert_array_equal(copy.records("train").targets, targets)
    assert datatools.verify("out").ok


def test_split_is_stratified_by_quantile():
    dataset = convert_table("path,age", range(40), target_type="regression", split={"val": 0.2})
    assert np.bincount(dataset.records("val").targets[:, 0].astype(int) // 10).tolist() == [2] * 4


def test_split_is_stratified_by_rare_tag():
    cells = ["common"] * 30 + ["common rare"] * 4 + ["common unique"]
    split = {"val": 0.25, "test": 0.25}
    summaries = convert_table(
        "path,tags", cells, target_type="multilabel", split=split
    ).manifest.splits
    assert [summary.class_counts[1:] for summary in summaries.values()] == [(2, 1), (1, 0), (1, 0)]


@pytest.mark.parametrize(
    ("target_type", "cells"),
    [("regression", [1.125, 950.5]), ("multilabel", ["b c;a", ""]), ("class", ["b", "a"])],
)
def test_second_conversion_keeps_targets_and_groups(target_type, cells):
    rows = [f"{cell},video {n}" for n, cell in enumerate(cells)]
    first = convert_table("path,label,video", rows, target_type=target_type, group_column="video")
    for second in (
        datatools.convert("out", out="copy"),
        resolve_dataset("out/table_train_lmdb"),
    ):
        assert second.manifest.splits == first.manifest.splits
        assert second.manifest.target == first.manifest.target
    resized = datatools.convert("out", out="resized", resize=(4, 4))
    assert read_targets_by_id(resized) == read_targets_by_id(first)
    assert resized.records("train").groups.tolist() == ["video 0", "video 1"]


def test_resolver_reads_a_table_as_the_target_of_a_model(monkeypatch):
    monkeypatch.setenv("DATATOOLS_ROOT", "root")
    table = write_table("path,b,a", ["1,2", "3,4"])
    for names, expected in ((("a", "b"), [[2, 1], [4, 3]]), (("b",), [[1], [3]])):
        dataset = resolve_dataset(table, target=TargetSpec("regression", names))
        assert dataset.records("train").targets.tolist() == expected
    ages = resolve_dataset(write_table("path,age", [3, 40]), target=TargetSpec("class"))
    assert ages.records("train").labels.tolist() == [3, 40]


def test_append_matches_outputs_by_name_and_is_idempotent():
    convert_squares()
    dataset = convert_table("path,b,a", ["1,2"], "new.csv", 40, append=True)
    assert read_targets_by_id(dataset)[40] == [2, 1]
    before = snapshot_directory("out")
    datatools.convert("new.csv", out="out", append=True)
    with pytest.raises(DataError, match=r"40\.png is in the data set already, with other targets"):
        convert_table("path,b,a", ["1,3"], "new.csv", 40, append=True)
    with pytest.raises(DataError, match='"a", "b" are expected'):
        convert_table("path,c", ["1"], "new.csv", 41, append=True)
    with pytest.raises(DataError, match="--target-type class does not agree"):
        datatools.convert("new.csv", out="out", append=True, target_type="class")
    assert snapshot_directory("out") == before


def test_append_adds_new_tags_after_existing_ones():
    convert_table("path,tags", ["dog", "dog sun"], target_type="multilabel")
    dataset = convert_table("path,tags", ["dog", "dog sun", "cat sun"], append=True)
    assert dataset.manifest.target.names == ("dog", "sun", "cat")
    assert read_targets_by_id(dataset) == {0: [1, 0, 0], 1: [1, 1, 0], 2: [0, 1, 1]}
    assert datatools.verify("out").ok


def test_changed_targets_change_the_fingerprint():
    convert_table("path,age", [1, 2], target_type="regression", out="other")
    dataset = convert_table("path,age", [2, 1], target_type="regression")
    with pytest.raises(DataError, match="differs in its records"):
        convert_table("path,age", [1, 2], target_type="regression")
    shutil.rmtree("out/table_train_targets_lmdb")
    assert "table_train_targets_lmdb is not an LMDB" in datatools.verify("out").problems[0]
    Path("other/table_train_targets_lmdb").rename("out/table_train_targets_lmdb")
    assert "targets or groups, have changed" in datatools.verify("out").problems[0]
    with pytest.raises(DataError, match=r"not those that dataset\.json describes"):
        dataset.records("train")


def test_force_removes_obsolete_targets():
    convert_table("path,label", [0, 1], target_type="regression")
    convert_table("path,label", [0, 1], force=True)
    assert not list(Path("out").glob("*targets*"))


def test_manifest_without_target_has_classes():
    convert_table("path,label", ["dog", "cat"])
    fields = json.loads((path := Path("out/dataset.json")).read_text())
    del fields["target"], fields["group_column"]
    path.write_text(json.dumps(fields))
    target = datatools.open_dataset("out").manifest.target
    assert (target.type, target.names) == ("class", ("cat", "dog"))


def test_real_caffe_trains_on_regression_lmdbs(caffe):
    dataset = convert_squares(shuffle=True)
    targets = dataset.records("train").targets
    items = read_lmdb_items("out/table_train_targets_lmdb")
    assert [key for key, _ in items] == [key for key, _ in read_lmdb_items("out/table_train_lmdb")]
    assert [list(Datum.FromString(value).float_data) for _, value in items] == targets.tolist()
    Path("net.prototxt").write_text("""
        layer { name: "data" type: "Data" top: "data"
          transform_param { scale: 0.004 mean_file: "out/mean.binaryproto" }
          data_param { source: "out/table_train_lmdb" backend: LMDB batch_size: 40 } }
        layer { name: "target" type: "Data" top: "target"
          data_param { source: "out/table_train_targets_lmdb" backend: LMDB batch_size: 40 } }
        layer { name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
          inner_product_param { num_output: 2 } }
        layer { name: "loss" type: "EuclideanLoss" bottom: "fc" bottom: "target" top: "loss" }""")
    Path("solver.prototxt").write_text("""net: "net.prototxt" base_lr: 0.5 lr_policy: "fixed"
        max_iter: 100 display: 100 solver_mode: CPU snapshot_after_train: false""")
    log = caffe("caffe", "train", "-solver", "solver.prototxt")
    first_loss, last_loss = parse_log_values(log, r"Iteration \d+.*, loss")
    assert first_loss == pytest.approx(np.square(targets).sum() / 80, 1e-4)  # zero weights
    assert last_loss < first_loss / 1000


def test_split_keeps_groups_and_their_duplicates_together():
    table = write_table(PATIENT_HEADER, [f"{n % 2},p{n // 4}" for n in range(40)])
    shutil.copy("0.png", "39.png")
    for seed in range(3):
        options = {"split": {"val": 0.2, "test": 0.2}, "seed": seed, "force": True}
        dataset = datatools.convert(table, group_column="patient", **options)
        splits = read_splits_by_id(dataset)
        assert all(splits[n] == splits[n // 4 * 4] for n in range(40))
        assert splits[0] == splits[39]
        assert [summary.count for summary in dataset.manifest.splits.values()] == [24, 8, 8]


def test_appended_records_join_their_groups():
    old_splits = read_splits_by_id(convert_patients(split={"test": 0.3}))
    cells = [f"0,P{n}" for n in range(10)] + [f"1,new{n // 2}" for n in range(8)]
    dataset = convert_table(PATIENT_HEADER, cells, "new.csv", 40, append=True, split={"test": 0.5})
    splits = read_splits_by_id(dataset)
    assert old_splits.items() <= splits.items()
    assert [splits[40 + n] for n in range(10)] == [splits[4 * n] for n in range(10)]
    assert all(splits[n] == splits[n + 1] for n in range(50, 58, 2))
    assert {splits[n] for n in range(50, 58)} == {"train", "test"}
    assert datatools.verify("out").ok


def test_new_group_follows_a_duplicate_of_one_of_its_images():
    old_splits = read_splits_by_id(convert_patients(split={"test": 0.3}))
    table = write_table(PATIENT_HEADER, ["0,new", "1,new"], "new.csv", 40)
    shutil.copy(f"{next(n for n, split in old_splits.items() if split == 'test')}.png", "40.png")
    splits = read_splits_by_id(datatools.convert(table, out="out", append=True))
    assert splits[40] == splits[41] == "test"


def test_group_in_several_source_splits_is_named(caplog):
    cells = ["0,007,train", "1,8,train", "0,7,test", "1,9,test"]
    with caplog.at_level(logging.WARNING):
        convert_table(f"{PATIENT_HEADER},split", cells, group_column="patient")
    assert 'share 1 group: "007" (train, test)' in caplog.text
    assert datatools.audit("out").to_json()["shared_groups"] == {"007": ["train", "test"]}


def test_missing_groups_are_rejected():
    with pytest.raises(DataError, match=r"line 3: 1\.png has no value in the group column"):
        convert_table(PATIENT_HEADER, ["0,a", "1,"], group_column="patient")
    with pytest.raises(DataError, match='--group-column "video" matches no columns'):
        datatools.convert("table.csv", group_column="video")
    datatools.convert("table.csv", out="ungrouped")
    convert_patients()
    with pytest.raises(DataError, match='has groups from the column "patient"'):
        datatools.convert("ungrouped", out="out", append=True)
    with pytest.raises(DataError, match="has groups, and the data set has none"):
        datatools.convert("out", out="ungrouped", append=True)
