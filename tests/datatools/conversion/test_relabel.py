"""`convert --relabel` changes and drops the records that a file names, and nothing else."""

import csv
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import datatools
from datatools.conversion.corrections import format_row, read_corrections
from datatools.duplicates.groups import get_group_ids
from datatools.errors import DataError
from tests.support.data import read_lmdb_items, run_datatools_cli, snapshot_directory
from tests.support.duplicates import write_photos
from tests.support.images import generate_noise, read_classes_by_filename, read_images, write_list


@pytest.fixture
def photos():
    write_photos("photos/cat", range(8))
    write_photos("photos/dog", range(8, 16))


def relabel(text, source="photos", **options):
    return datatools.convert(source, relabel=write_list("fixes.csv", text), out="fixed", **options)


@pytest.mark.parametrize("options", [{}, {"encoded": True}])
def test_records_equal_those_of_a_corrected_list_file(photos, options):
    original_files = snapshot_directory(Path("photos"))
    fixed = relabel(
        "path,label,action\ncat/1.png,dog\ncat/2.png,,drop\ncat/3.png,dog,keep", **options
    )
    lines = [f"cat/{n}.png {'dog' if n == 1 else 'cat'}" for n in range(8) if n != 2]
    lines += sorted(f"dog/{n}.png dog" for n in range(8, 16))
    expected = datatools.convert(write_list("list.txt", "\n".join(lines)), root="photos", **options)
    assert read_classes_by_filename(fixed) == read_classes_by_filename(expected)
    assert (fixed.manifest.splits["train"].class_counts, fixed.manifest.mean) == (
        (6, 9),
        expected.manifest.mean,
    )
    assert datatools.verify("fixed").ok
    assert snapshot_directory(Path("photos")) == original_files


def test_every_record_keeps_its_split_and_order(photos):
    options = {"split": {"val": 0.25, "test": 0.25}, "shuffle": True}
    original = datatools.convert("photos", **options)
    # These rows come from the data without --split, where every record is in train.
    rows = [f"train,{n},cat/{n}.png,cat,dog,{'drop' if n < 2 else ''}" for n in range(5)]
    fixed = relabel("\n".join(["split,index,path,label,new_label,action", *rows]), **options)
    for split, group_ids in get_group_ids(fixed).items():
        expected = [
            (path, "dog" if path in {"cat/2.png", "cat/3.png", "cat/4.png"} else name)
            for path, name in read_classes_by_filename(original, split).items()
            if path not in {"cat/0.png", "cat/1.png"}
        ]
        assert list(read_classes_by_filename(fixed, split).items()) == expected
        assert len(group_ids) == len(expected)


def test_records_without_paths_are_found_by_split_and_index():
    original = datatools.convert("mnist-sample")
    labels = original.records("test").labels.tolist()
    write_list("fixes.csv", f"split,index,label,new_label,action\ntest,999,{labels[999]},,drop\n")
    with Path("fixes.csv").open("a") as file:
        file.write(f"test,3,{labels[3]},{(labels[3] + 1) % 10},relabel\n")
    result = run_datatools_cli(
        "convert", "mnist-sample", "--relabel", "fixes.csv", "--out", "fixed"
    )
    assert result.stdout == "fixed: 4,000 train, 999 test\n"
    fixed = datatools.open_dataset("fixed")
    labels[3] = (labels[3] + 1) % 10
    assert fixed.records("test").labels.tolist() == labels[:999]
    np.testing.assert_array_equal(read_images(fixed, "test"), read_images(original, "test")[:999])
    assert fixed.manifest.splits["train"] == original.manifest.splits["train"]


def test_repeated_path_needs_its_split_and_index():
    write_photos("a/cat", [0, 1])
    write_photos("a/dog", [2])
    write_list("a/list.txt", "cat/0.png cat\ndog/2.png dog\ncat/0.png cat")
    source = {"train": "a/list.txt", "test": "a"}
    with pytest.raises(DataError, match=r'3 records have the path "cat/0\.png"'):
        relabel("path,label\ncat/0.png,dog", source)
    fixed = relabel("split,index,path,new_label\ntrain,2,cat/0.png,dog", source)
    assert [fixed.records(split).labels.tolist() for split in source] == [[0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffSplit;Index;Path;Label;New label\r\nTrain;1,0;cat/1.png;cat;Dog\r\n;;;;\r\n",
        "Fixes\n\n# checked\nfile\tclass\t\n.\\cat\\1.png\t dog \t\n# end\n",
        'sep=,\n,split,index,suggested_label,score\n0,"train",1.0,"dog",0.9\n',
        "path,label,new_label\ncat/1.png,cat,dog\ncat/1.png,cat,dog\ndog/8.png,cat,dog",
    ],
)
def test_spreadsheet_forms_give_the_same_result(photos, text):
    assert relabel(text).records("train").labels.tolist() == [0, 1] + [0] * 6 + [1] * 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        ("cat/1.png,dog", "has no header"),
        ("path,class,category\n", 'several columns for label: "class" and "category"'),
        ("path,label\ncat/99.png,dog", 'line 2: the source has no file "cat/99.png"'),
        ("path,label\ncat/1.png,fox", 'line 2: "fox" is not one of the classes cat, dog'),
        ("path,label\ncat/1.png,", "line 2 has no new label"),
        ("path,label,correct\ncat/1.png,cat,dog", "changes no label"),
        ("path,action\ncat/1.png,remove", 'action "remove" is not one of'),
        ("index,label\n1,dog", "line 2 names no record"),
        ("split,index,label\ndev,1,dog", 'split "dev" is not one of'),
        ("split,index,label\ntrain,-1,dog", 'index "-1" is not an integer'),
        ("split,index,label\ntrain,16,dog", "has no train record 16"),
        ("split,index,label\ntest,0,dog", "has no test record 0"),
        ("path,label,action\ncat/1.png,dog,\ncat/1.png,,drop", "line 2 and .* line 3 disagree"),
        ("path,label,new_label,action\ncat/1.png,dog,,drop", 'has the label "cat", and not "dog"'),
    ],
)
def test_invalid_file_is_refused_and_nothing_is_written(photos, text, message):
    with pytest.raises(DataError, match=message):
        relabel(text)
    assert not Path("fixed").exists()


def test_source_data_set_is_never_replaced(photos):
    original = datatools.convert("photos", out="fixed")
    items = read_lmdb_items(original.get_lmdb_path("train"))
    with pytest.raises(DataError, match="which the source needs"):
        relabel("path,label\ncat/1.png,dog", "fixed", force=True)
    assert read_lmdb_items(original.get_lmdb_path("train")) == items


def test_other_targets_and_append_are_refused():
    arrays = np.stack([generate_noise(seed) for seed in range(2)]), np.array([0.5, 1.5])
    with pytest.raises(DataError, match="not a regression target"):
        relabel("path,label", arrays, target_type="regression")
    with pytest.raises(DataError, match="does not apply with --append"):
        relabel("path,label", arrays, append=True)


@pytest.mark.parametrize(
    "text", ["=1+1", "+a", "-a", "@a", "'a", "007", "1e5", "3-4", "1.50", "TRUE", "SEPT2", "1-Mar"]
)
def test_text_that_a_spreadsheet_would_convert_is_escaped(text):
    assert next(csv.reader([format_row([text, "7", "0/1.png", "may", 3])])) == [
        *(f"'{text}", "7", "0/1.png", "may", "3")
    ]


@given(st.text("='\",;\t\n-1.eé猫a", min_size=1).map(str.strip).filter(bool))
@example("'=a")
def test_escaped_text_is_read_back_unchanged(text):
    path = write_list("fixes.csv", f"path,new_label\r\n{format_row([text, text])}\r\n")
    (row,) = read_corrections(path, ["other", f"'{text}", text])
    assert (row.path, row.new_label) == (text, 2)
