"""Converting Parquet files."""

import json
import sys
from pathlib import Path

import pytest

import datatools
from datatools.errors import DataError
from tests.support.sources import CLASSES, FILES, LABELS, assert_same_records, write_archive

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CLASS_LABEL = {"_type": "ClassLabel", "names": CLASSES}
IMAGE_CELLS = [{"bytes": content, "path": name} for name, content in FILES.items()]


def write_parquet(path, rows=slice(None), feature=CLASS_LABEL, **columns):
    table = pa.table({"image": IMAGE_CELLS, "label": LABELS} | columns)[rows]
    metadata = {"info": {"features": {"image": {"_type": "Image"}, "label": feature}}}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(metadata)}), path)
    return Path(path)


def test_hugging_face_layout_gives_the_records_of_class_directories():
    write_parquet("pets/data/train-00000-of-00002.parquet", slice(4))
    write_parquet("pets/data/train-00001-of-00002.parquet", slice(4, 6))
    write_parquet("pets/data/validation-00000-of-00001.parquet")
    Path("pets/README.md").write_text("# Pets")
    files = {str(path): path.read_bytes() for path in Path("pets").rglob("*.*")}
    for source in ("pets", write_archive("zipped.zip", files)):
        dataset = datatools.convert(source)
        assert_same_records(dataset, "train")
        assert_same_records(dataset, "val")


def test_unlabelled_test_split_is_refused_or_skipped():
    write_parquet("pets/train.parquet")
    write_parquet("pets/test.parquet", label=[-1] * 6)
    with pytest.raises(DataError, match="the test split is unlabelled"):
        datatools.convert("pets")
    assert list(datatools.convert("pets", skip_bad=True).manifest.splits) == ["train"]


def test_several_image_columns_need_the_option():
    path = write_parquet("a.parquet", image=[b""] * 6, photo=list(FILES.values()))
    with pytest.raises(DataError, match="Choose one with --image-column"):
        datatools.convert(path)
    assert_same_records(datatools.convert(path, image_column="photo"))


def test_list_of_class_labels_gives_tags():
    tags = [[0], [0, 1], [], [1], [1], [1, 0]]
    path = write_parquet("a.parquet", label=tags, feature={"feature": CLASS_LABEL})
    with pytest.raises(DataError, match="--target-type multilabel"):
        datatools.convert(path)
    dataset = datatools.convert(path, target_type="multilabel")
    assert dataset.manifest.target.names == CLASSES
    assert dataset.records("train").targets.tolist() == [[0 in t, 1 in t] for t in tags]


def test_numeric_columns_give_regression_targets():
    path = write_parquet("a.parquet", u=[1.125] * 6, v=range(6))
    dataset = datatools.convert(path, target_type="regression", label_column="u,v")
    assert dataset.manifest.target.names == ("u", "v")
    assert dataset.records("train").targets.tolist() == [[1.125, v] for v in range(6)]


def test_incomplete_shard_is_refused():
    content = write_parquet("pets/train-0.parquet").read_bytes()
    for length, message in ((0, "incomplete download"), (500, "truncated or damaged")):
        Path("pets/train-1.parquet").write_bytes(content[:length])
        with pytest.raises(DataError, match=message):
            datatools.convert("pets")


def test_missing_pyarrow_names_the_extra(monkeypatch):
    path = write_parquet("a.parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(DataError, match=r"demitasse\[parquet\]"):
        datatools.convert(path)
