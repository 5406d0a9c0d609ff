import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import datatools
from benchmarks.planted_copies import (
    PERTURBATIONS,
    apply_perturbation,
    compress_jpeg,
    plant_copies,
    write_planted_dataset,
)
from datatools.duplicates import neighbors
from tests.support.data import run_datatools_cli


def get_group_indices(groups):
    return [[record.index for record in group] for group in groups]


def assert_planted_copies_are_detected(train, test, copies_per_perturbation, directory):
    planted = plant_copies(train, test, copies_per_perturbation)
    recalls, false_positive_rate = planted.score_audit(
        datatools.audit(write_planted_dataset(directory, planted.splits)).to_json()
    )
    assert np.mean(list(recalls.values())) >= 0.95
    assert min(recalls.values()) >= 0.8, recalls  # every perturbation is mostly detected
    assert false_positive_rate < 0.01


def test_planted_copies_of_digits_are_detected(mnist_sample_images, tmp_path):
    assert_planted_copies_are_detected(*mnist_sample_images, 40, tmp_path / "set")


def test_planted_copies_in_dense_cluster_are_detected(real_mirror, tmp_path):
    mnist = datatools.convert("mnist", formats="npz", mirror=real_mirror)
    with np.load(mnist.path / "mnist.npz") as archive:
        train, test = (
            archive[f"x_{split}"][archive[f"y_{split}"] == 1] for split in ("train", "test")
        )
    assert_planted_copies_are_detected(train, test, 40, tmp_path / "set")


@pytest.mark.parametrize("size", [(32, 32), (96, 160)])
def test_planted_copies_of_color_images_are_detected(make_photos, tmp_path, size):
    assert_planted_copies_are_detected(
        make_photos(300, *size), make_photos(50, *size, seed=1), 8, tmp_path / "set"
    )


def test_all_finding_types_are_reported_as_json_and_text(make_dataset, make_photos):
    a, b, c, d, e, f = make_photos(6)
    white, jpeg_copy = np.full_like(a, 255), apply_perturbation(b, PERTURBATIONS["JPEG 75"])
    paths = [f"папка/{name} 1.jpg" for name in "abcdefgh"]
    make_dataset(
        ["cat", "dog", "emu"],
        options={"paths": paths},
        train=([a, b, a, c, c, white, d, f], [0, 0, 0, 0, 1, 0, 0, 2]),
        test=([e, jpeg_copy], [1, 0]),
    )
    result = run_datatools_cli("audit", "set", "--json")
    report = json.loads(result.stdout)
    train = [{"split": "train", "index": index} for index in range(6)]
    assert result.exit_code == 0
    assert report["duplicates"] == [[train[0], train[2]], [train[3], train[4]]]
    assert report["leaks"] == [[train[1], {"split": "test", "index": 1}]]
    assert (report["conflicts"], report["blank"]) == ([train[3:5]], [train[5]])
    assert report["counts"]["train"] == {"0": 6, "1": 1, "2": 1}
    assert report["imbalance"] == [
        {"split": "train", "largest": 0, "smallest": 1, "missing": []},
        {"split": "test", "largest": 0, "smallest": 0, "missing": [2]},
    ]
    assert [record["path"] for record in report["records"]] == [*paths[:6], paths[1]]
    text = " ".join(run_datatools_cli("audit", "set").stdout.split())
    assert "near copies train 1 cat папка/b 1.jpg test 1 cat папка/b 1.jpg" in text
    assert "identical train 3 cat папка/d 1.jpg train 4 dog" in text
    assert 'train has 6 of "cat" against 1 of "dog" test has none of "emu"' in text


@pytest.mark.parametrize("count", [1, 2, 7, 300])
def test_unrelated_images_have_no_findings(write_image_lmdb, make_photos, count):
    result = datatools.audit(write_image_lmdb("db", make_photos(count)))
    assert set(result.summarize_findings().values()) == {"none"}


def test_duplicate_is_detected_in_two_record_lmdb(write_image_lmdb, make_photos):
    (image,) = make_photos(1)
    result = datatools.audit(
        write_image_lmdb("db", [image, apply_perturbation(image, PERTURBATIONS["JPEG 50"])])
    )
    assert get_group_indices(result.duplicates) == [[0, 1]]


def test_distinct_low_detail_images_are_not_duplicates(write_image_lmdb, mnist_sample_images):
    ramp = np.broadcast_to(np.linspace(60, 200, 28)[:, None], (28, 28, 3)).astype(np.uint8)
    ramps = [ramp, ramp[:, ::-1], ramp.transpose(1, 0, 2), ramp // 2 + 65]
    coloured = mnist_sample_images[0][0] * np.eye(3, dtype=np.uint8)[:, None, None, :]
    low_contrast = np.random.default_rng(0).integers(0, 20, (30, 28, 28, 3), np.uint8)
    assert (
        datatools.audit(write_image_lmdb("db", [*ramps, *coloured, *low_contrast])).duplicates == ()
    )


def test_images_with_shared_background_are_not_duplicates(write_image_lmdb, make_photos):
    scenes = np.repeat(make_photos(1, 224, 224), 100, axis=0)
    scenes[:, 100:132, 100:132] = make_photos(100)
    copy = apply_perturbation(scenes[5], PERTURBATIONS["JPEG 95"])
    result = datatools.audit(write_image_lmdb("db", [*scenes, copy, copy * 0]))
    assert get_group_indices(result.duplicates) == [[5, 100]]


@pytest.mark.parametrize("side", [32, 224])
def test_many_jpeg_copies_form_one_group_per_original(write_image_lmdb, make_photos, side):
    originals = map(Image.fromarray, make_photos(3, side, side))
    images = [
        np.asarray(compress_jpeg(image, quality))
        for image in originals
        for quality in range(60, 100, 4)
    ]
    groups = datatools.audit(write_image_lmdb("db", images)).duplicates
    assert get_group_indices(groups) == np.arange(30).reshape(3, 10).tolist()


def test_all_perturbations_form_one_group_per_original(write_image_lmdb, mnist_sample_images):
    copies = [
        apply_perturbation(image, perturbation)
        for image in mnist_sample_images[0][:40]
        for perturbation in PERTURBATIONS.values()
    ]
    groups = get_group_indices(
        datatools.audit(write_image_lmdb("db", [*copies, *mnist_sample_images[1]])).duplicates
    )
    originals = [
        {index // len(PERTURBATIONS) for index in group}
        for group in groups
        if group[0] < len(copies)
    ]
    assert originals == [{index} for index in range(40)]
    assert sum(len(group) for group in groups if group[0] < len(copies)) >= 0.95 * len(copies)


def test_leaks_are_detected_across_directory_of_lmdbs(write_image_lmdb, make_photos):
    write_image_lmdb("old_train_lmdb", make_photos(3))
    write_image_lmdb("old_val_lmdb", make_photos(3)[2:])
    leaks = datatools.audit(".").to_json()["leaks"]
    assert leaks == [[{"split": "train", "index": 2}, {"split": "val", "index": 0}]]
    assert datatools.verify(".").records == {"train": 3, "val": 1}
    assert "split    val\nrecords  1, raw" in run_datatools_cli("info", ".").stdout


def test_copies_resized_before_conversion_are_detected(make_photos):
    Path("photos/any").mkdir(parents=True)
    for index, image in enumerate(map(Image.fromarray, make_photos(12, 480, 640))):
        image.save(f"photos/any/{index:02d}.jpg", quality=90)
        if index < 4:
            image.resize((133 * (index + 1), 100 * (index + 1))).save(f"photos/any/s{index}.jpg")
    dataset = datatools.convert("photos", resize=(32, 32))
    groups = {
        frozenset(record.path for record in group)
        for group in datatools.audit(dataset.path).duplicates
    }
    assert groups == {frozenset({f"any/{n:02d}.jpg", f"any/s{n}.jpg"}) for n in range(4)}


def test_encoded_copies_of_different_sizes_are_detected(write_image_lmdb, make_photos):
    images = make_photos(8, 240, 320)
    small = np.asarray(compress_jpeg(Image.fromarray(images[3]).resize((100, 75)), 75))
    result = datatools.audit(write_image_lmdb("db", [*images, small], encoded=True))
    assert get_group_indices(result.duplicates) == [[3, 8]]


@pytest.mark.parametrize("scale", [1e-6, 1 / 255, 1e6])
def test_float_duplicates_are_detected_at_any_scale(write_image_lmdb, make_photos, scale):
    images = np.array(
        [*make_photos(50), apply_perturbation(make_photos(50)[7], PERTURBATIONS["JPEG 75"])],
        np.float32,
    )
    result = datatools.audit(write_image_lmdb("db", (images - 30) * np.float32(scale)))
    assert (get_group_indices(result.duplicates), result.blank) == ([[7, 50]], ())


def test_feature_vectors_are_compared_exactly(write_image_lmdb):
    vectors = np.random.default_rng(0).normal(size=(40, 1, 1, 64)).astype(np.float32)
    vectors[9], vectors[11] = vectors[2], vectors[2] + 1e-3
    assert get_group_indices(datatools.audit(write_image_lmdb("db", vectors)).duplicates) == [
        [2, 9]
    ]


def test_large_duplicate_clusters_are_found_in_subquadratic_time(
    write_image_lmdb, mnist_sample_images, monkeypatch
):
    pair_counts, compute_distances = [], neighbors.compute_squared_distances
    monkeypatch.setattr(
        neighbors,
        "compute_squared_distances",
        lambda image: pair_counts.append(len(image) ** 2) or compute_distances(image),
    )
    first, second = mnist_sample_images[0][:2]
    noisy = second ^ np.random.default_rng(0).integers(0, 2, (4000, 28, 28, 1), np.uint8)
    images = [
        *[first] * 2000,
        apply_perturbation(first, PERTURBATIONS["JPEG 75"]),
        *noisy,
        *[first * 0] * 2000,
    ]
    result = datatools.audit(write_image_lmdb("db", [*images, *mnist_sample_images[0][2:300]]))
    group_extents = [
        (group[0], group[-1], len(group)) for group in get_group_indices(result.duplicates)
    ]
    assert group_extents == [(0, 2000, 2001), (2001, 6000, 4000), (6001, 8000, 2000)]
    assert len(result.blank) == 2000
    assert sum(pair_counts) < 4300**2 / 4
