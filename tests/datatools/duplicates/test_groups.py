"""`--split` and `--append` keep exact and near duplicates in one split."""

import hashlib
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest

import datatools
from datatools.conversion.resolver import resolve_dataset
from datatools.duplicates import groups, image_index
from datatools.storage import group_cache
from tests.support.data import read_lmdb_items, snapshot_directory, write_files, write_lmdb
from tests.support.duplicates import make_photo, make_video, write_photos
from tests.support.images import encode_file, read_classes_by_filename

SPLIT_FRACTIONS = {"val": 0.1, "test": 0.1}


def get_class_counts(dataset):
    return {name: split.class_counts for name, split in dataset.manifest.splits.items()}


def get_splits_by_photo(dataset):
    """The files of photo 7 are named `7.png`, `7.q90.jpg` and so on."""
    splits = defaultdict(set)
    for split in dataset.manifest.splits:
        for path in read_classes_by_filename(dataset, split):
            splits[int(Path(path).name.partition(".")[0])].add(split)
    return splits


def count_leaks(dataset):
    return sum(len(splits) > 1 for splits in get_splits_by_photo(dataset).values())


def forbid_matching(monkeypatch):
    monkeypatch.setattr(image_index, "match_images", lambda *_: pytest.fail("the matcher ran"))


@pytest.mark.parametrize("options", [{}, {"encoded": True, "shuffle": True}, {"gray": True}])
def test_split_keeps_resaved_copies_together(options):
    write_photos("photos/cat", range(40), qualities=[90])
    write_photos("photos/dog", range(40, 60), qualities=[95, 85, 75])
    dataset = datatools.convert("photos", split=SPLIT_FRACTIONS, **options)
    assert get_class_counts(dataset) == {"train": (64, 64), "val": (8, 8), "test": (8, 8)}
    assert count_leaks(dataset) == 0
    assert datatools.audit(dataset.path).leaks == ()


def test_a_few_photos_with_many_copies_are_not_cut():
    write_photos("photos/cat", range(4), qualities=range(60, 96, 4))
    dataset = datatools.convert("photos", split=SPLIT_FRACTIONS)
    assert get_class_counts(dataset) == {"train": (20,), "val": (10,), "test": (10,)}
    assert count_leaks(dataset) == 0


def test_a_set_without_duplicates_splits_by_seeded_rank():
    write_photos("photos/cat", range(30))
    dataset = datatools.convert("photos", split={"val": 0.2}, seed=3)

    def compute_rank(photo_id):
        stored = np.ascontiguousarray(make_photo(photo_id)[..., ::-1].transpose(2, 0, 1))
        return hashlib.sha256(b"3:" + hashlib.sha256(stored).digest()[:16]).digest()

    expected = {f"cat/{photo_id}.png" for photo_id in sorted(range(30), key=compute_rank)[:6]}
    assert set(read_classes_by_filename(dataset, "val")) == expected


def test_the_split_does_not_depend_on_the_order_of_the_files():
    write_photos("photos/cat", range(150), qualities=[80])
    lines = [f"cat/{path.name} 0" for path in sorted(Path("photos/cat").iterdir())]
    results = []
    for name, ordered in (("forward", lines), ("backward", lines[::-1])):
        Path(f"photos/{name}.txt").write_text("\n".join(ordered))
        dataset = datatools.convert(f"photos/{name}.txt", split=SPLIT_FRACTIONS, out=name)
        results.append(get_splits_by_photo(dataset))
    assert results[0] == results[1]


@pytest.mark.parametrize("motion", [0, 1])
@pytest.mark.parametrize("frame_count", [60, 200])
def test_similar_frames_are_split_by_the_requested_fractions(motion, frame_count):
    for seed, name in enumerate(("cat", "dog")):
        frames = make_video(seed, frame_count, motion)
        write_files(
            "video",
            {f"{name}/{index}.png": encode_file(frame) for index, frame in enumerate(frames)},
        )
    dataset = datatools.convert("video", split=SPLIT_FRACTIONS)
    assert (
        max(map(len, datatools.audit(dataset.path).leaks)) > frame_count / 2
    )  # the matches form a chain
    for split in SPLIT_FRACTIONS:
        np.testing.assert_allclose(get_class_counts(dataset)[split], frame_count / 10, atol=2)


def test_short_clips_stay_in_one_split():
    for clip in range(10):
        frames = make_video(clip, 12, 1)
        write_files(
            "clips",
            {f"cat/{clip}.{index}.png": encode_file(frame) for index, frame in enumerate(frames)},
        )
    dataset = datatools.convert("clips", split=SPLIT_FRACTIONS)
    assert get_class_counts(dataset) == {"train": (96,), "val": (12,), "test": (12,)}
    assert count_leaks(dataset) == 0


def test_split_takes_no_copy_of_the_sources_test_images_and_alters_no_test_record(capsys):
    write_photos("photos/train/cat", range(40))
    write_photos("photos/test/cat", range(15), qualities=[90], original=False)
    unsplit_dataset = datatools.convert("photos", out="plain")
    dataset = datatools.convert("photos", split={"val": 0.5})
    assert get_class_counts(dataset) == {"train": (20,), "val": (20,), "test": (15,)}
    assert all(get_splits_by_photo(dataset)[index] == {"train", "test"} for index in range(15))
    assert read_lmdb_items(dataset.get_lmdb_path("test")) == read_lmdb_items(
        unsplit_dataset.get_lmdb_path("test")
    )
    assert "15 records in train with a copy" in capsys.readouterr().err


def test_split_keeps_the_keys_of_a_test_lmdb():
    unsplit_dataset = datatools.convert(write_photos("photos/cat", range(10)).parent)
    items = read_lmdb_items(unsplit_dataset.get_lmdb_path("train"))
    write_lmdb("old_train_lmdb", items[:8])
    expected = [(b"first", items[8][1]), (b"second", items[9][1])]
    write_lmdb("old_test_lmdb", expected)
    source = {"train": "old_train_lmdb", "test": "old_test_lmdb"}
    dataset = datatools.convert(source, split={"val": 0.25}, out="out")
    assert read_lmdb_items(dataset.get_lmdb_path("test")) == expected


@pytest.mark.parametrize("split", [None, {"val": 0.5}])
@pytest.mark.parametrize("source", ["more/train", "more"])
def test_appended_copies_join_their_originals(split, source, capsys):
    write_photos("photos/cat", range(20))
    before = get_splits_by_photo(datatools.convert("photos", split=SPLIT_FRACTIONS, out="out"))
    write_photos("more/train/cat", range(30), qualities=[85], original=False)
    write_photos("more/test/cat", range(20), qualities=[95], original=False)
    write_photos("more/test/cat", [29])
    dataset = datatools.convert(source, out="out", append=True, split=split)
    after = get_splits_by_photo(dataset)
    assert {photo_id: after[photo_id] for photo_id in before} == before
    assert count_leaks(dataset) == 0
    messages = capsys.readouterr().err
    assert "moved 2 new records from train to val" in messages
    if source == "more":
        assert "moved 16 new records from test to train" in messages
        assert after[29] == {"test"}
    assert datatools.verify("out").ok


def test_appended_frame_copies_join_their_originals():
    frames = make_video(0, 120, 1)
    write_files(
        "video", {f"cat/{index}.png": encode_file(frame) for index, frame in enumerate(frames)}
    )
    datatools.convert("video", split=SPLIT_FRACTIONS, out="out")
    write_files(
        "more",
        {f"cat/{index}.bmp": encode_file(frame, "BMP") for index, frame in enumerate(frames)},
    )
    assert count_leaks(datatools.convert("more", out="out", append=True)) == 0


def test_conversions_with_nothing_to_divide_do_not_match(monkeypatch):
    forbid_matching(monkeypatch)
    write_photos("photos/cat", range(4))
    write_photos("more/cat", range(4, 8))
    datatools.convert("photos", out="out", shuffle=True)
    assert get_class_counts(datatools.convert("more", out="out", append=True)) == {"train": (8,)}


@pytest.fixture
def split_dataset():
    write_photos("photos/cat", range(20), qualities=[90])
    return datatools.convert("photos", split={"test": 0.2}, shuffle=True, out="out")


@pytest.mark.parametrize("append", [False, True])
def test_convert_stores_the_groups_that_would_be_computed(split_dataset, monkeypatch, append):
    if append:
        write_photos("more/cat", range(15, 25), qualities=[80], original=False)
        split_dataset = datatools.convert("more", out="out", append=True)
    with monkeypatch.context() as patch:
        forbid_matching(patch)
        stored = groups.get_group_ids(split_dataset)
    expected = snapshot_directory("out")
    Path("out", group_cache.FILE_NAME).unlink()
    np.testing.assert_equal(groups.get_group_ids(split_dataset), stored)
    assert snapshot_directory("out") == expected


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9] + bytes(9)])
def test_a_damaged_cache_is_replaced(split_dataset, damage):
    path, expected = Path("out", group_cache.FILE_NAME), groups.get_group_ids(split_dataset)
    content = path.read_bytes()
    path.write_bytes(damage(content))
    assert datatools.verify("out").ok
    np.testing.assert_equal(groups.get_group_ids(split_dataset), expected)
    assert path.read_bytes() == content


def test_reconversion_replaces_damaged_or_stale_cache(split_dataset):
    expected = snapshot_directory("out")
    Path("out", group_cache.FILE_NAME).write_bytes(b"damaged")
    datatools.convert("photos", split={"test": 0.2}, shuffle=True, out="out")
    assert snapshot_directory("out") == expected
    datatools.convert("photos", out="out", force=True)
    assert snapshot_directory("out") == snapshot_directory(
        datatools.convert("photos", out="fresh").path
    )


@pytest.mark.parametrize("storage_case", ["in place", "unwritable"])
def test_other_caches_are_under_the_data_root(split_dataset, monkeypatch, storage_case):
    if storage_case == "in place":
        shutil.copytree(split_dataset.get_lmdb_path("train"), "bare/old_lmdb")
        dataset, directory = resolve_dataset("bare/old_lmdb"), "bare"
    else:
        dataset, directory = split_dataset, "out"
        Path("out", group_cache.FILE_NAME).unlink()
        Path("out", group_cache.FILE_NAME).mkdir()  # permissions would not stop root
    before, expected = snapshot_directory(directory), groups.get_group_ids(dataset)
    forbid_matching(monkeypatch)
    np.testing.assert_equal(groups.get_group_ids(dataset), expected)
    assert snapshot_directory(directory) == before
    assert len(list(Path("data/.duplicate-groups").iterdir())) == 1


def test_a_chain_through_several_classes_is_stratified():
    labels = np.repeat([0, 1, 0, 2, 1], [50, 60, 50, 20, 20])
    frames = make_video(0, len(labels), 1)
    write_files(
        "video",
        {f"{labels[index]}/{index}.png": encode_file(frame) for index, frame in enumerate(frames)},
    )
    counts = get_class_counts(datatools.convert("video", split=SPLIT_FRACTIONS))
    for split in SPLIT_FRACTIONS:
        np.testing.assert_allclose(counts[split], [10, 8, 2], atol=2)
        assert min(counts[split]) > 0


def test_a_chain_through_many_tiny_classes_is_cut():
    frames = make_video(0, 100, 1)
    write_files(
        "video",
        {f"{index % 50}/{index}.png": encode_file(frame) for index, frame in enumerate(frames)},
    )
    splits = datatools.convert("video", split={"val": 0.2}).manifest.splits
    assert splits["val"].count == pytest.approx(20, abs=4)
    assert min(splits["train"].class_counts) > 0
