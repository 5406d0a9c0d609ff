"""What `export` records, checks and refuses to replace."""

import json
import shutil
import zipfile
from contextlib import chdir
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from PIL import Image

import datatools
import trainer
from benchmarks.prototxt import make_data_layer, make_dense, make_layer, make_loss_and_accuracy
from tests.support.prototxt import write_file
from tests.support.training import (
    LINEAR_RECIPE,
    copy_without_last_checkpoint,
    invoke_trainer,
    write_recipe,
)
from trainer.caffe.export import exporter as caffe_export
from trainer.caffe.export.metadata import read_export_metadata
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import Net
from trainer.inference.export.checks import describe_difference

RECIPE = LINEAR_RECIPE.replace("1 / 4096", "1 / 256")
CAFFE_NAMES = ["deploy.prototxt", "model.caffemodel", "labels.txt"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Two runs on cropped photos. The margins have the other class's colour."""
    directory, rng = tmp_path_factory.mktemp("project"), np.random.default_rng(0)
    with chdir(directory):
        for label, name in enumerate(("green", "red")):
            Path("photos", name).mkdir(parents=True)
            for index in range(4):
                pixels = rng.integers(0, 50, (8, 40, 3), np.uint8)
                pixels[:, :16, label] = pixels[:, 24:, label] = pixels[:, 16:24, 1 - label] = 200
                Image.fromarray(pixels).save(f"photos/{name}/{index}.png")
        dataset = datatools.convert("photos", resize=(8, 8), fit="crop")
        for name, steps in (("run", 6), ("other", 1)):
            trainer.run(write_recipe(RECIPE), data=dataset.path, out=name, steps=steps)
    return directory


def read_tree(directory="."):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def export_caffe(run, out="out", **options):
    return trainer.export(run, format="caffe", out=out, **options)


@pytest.mark.parametrize(
    ("out", "name"),
    [
        *(("out", f"out/{name}") for name in CAFFE_NAMES),
        ("net.caffemodel", "net.prototxt"),
        ("net.prototxt", "net.caffemodel"),
        ("net.prototxt", "net.labels.txt"),
    ],
)
def test_caffe_export_replaces_user_file_only_with_force(project, out, name):
    Path("out").mkdir()
    Path(name).write_text("# written by the user")
    before = read_tree()
    with pytest.raises(trainer.RunError, match=f"{name} would be replaced.*--force"):
        export_caffe(project / "run", out)
    assert read_tree() == before
    assert set(export_caffe(project / "run", out, force=True)) == read_tree().keys()
    assert Path(name).read_bytes() != before[Path(name)]


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("deploy.prototxt", b"dim: 1\n", b"dim: 64\n"),
        ("deploy.prototxt", b'"green"', b'"lime"'),
        ("model.caffemodel", b"prob", b"best"),
        ("labels.txt", b"green", b"lime"),
    ],
)
def test_caffe_export_replaces_earlier_export_unless_edited(project, name, old, new):
    export_caffe(project / "other")
    first = read_tree()
    export_caffe(project / "run")
    assert read_tree() != first
    Path("out", name).write_bytes(Path("out", name).read_bytes().replace(old, new))
    edited = read_tree()
    with pytest.raises(trainer.RunError, match=f"^out/{name} would be replaced"):
        export_caffe(project / "other")
    assert read_tree() == edited


def test_interrupted_caffe_export_leaves_no_mismatched_pair(project, monkeypatch):
    export_caffe(project / "other")
    replace = Path.replace

    def fail_on_caffemodel(path, target):
        if target == Path("out/model.caffemodel"):
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", fail_on_caffemodel)
        export_caffe(project / "run")
    assert list(read_tree()) == [Path("out/deploy.prototxt")]
    assert len(export_caffe(project / "run")) == 3


def test_file_that_is_not_named_as_a_model_is_replaced_only_with_force(project):
    write_file("labels.csv", "a.png,cat")
    for format in ("onnx", "litert", "savedmodel"):
        with pytest.raises(trainer.RunError, match=r"labels\.csv.*--out"):
            trainer.export(project / "run", format=format, out="labels.csv")
        assert Path("labels.csv").read_text() == "a.png,cat"
    trainer.export(project / "run", format="litert", out="labels.csv", force=True)
    assert Path("labels.csv").read_bytes()[4:8] == b"TFL3"


def test_user_saved_model_is_replaced_only_with_force(project):
    tf.saved_model.save(tf.Module(), "saved")
    before = read_tree()
    with pytest.raises(trainer.RunError, match="--force"):
        trainer.export(project / "run", format="savedmodel", out="saved")
    assert read_tree() == before
    trainer.export(project / "run", format="savedmodel", out="saved", force=True)
    trainer.export(project / "other", format="savedmodel", out="saved")
    write_file("saved/assets.extra/tf_serving_warmup_requests", "added by the user")
    with pytest.raises(trainer.RunError, match="--force"):
        trainer.export(project / "run", format="savedmodel", out="saved")
    write_file("saved/notes.txt", "added by the user")
    with pytest.raises(trainer.RunError, match="the export may not replace"):
        trainer.export(project / "run", format="savedmodel", out="saved", force=True)


def test_export_never_replaces_its_input_or_part_of_a_run(project):
    deploy, caffemodel, labels = export_caffe(project / "run")
    shutil.copytree(project / "run", "run")
    Path("link").symlink_to("out")
    before = read_tree()
    options = {"format": "onnx", "force": True, "weights": caffemodel, "labels": labels, "scale": 1}
    for out in (deploy, caffemodel, labels, "link/model.caffemodel"):
        with pytest.raises(trainer.RunError, match="this export's input"):
            trainer.export(deploy, out=out, **options)
    for out in ("run/run.json", "run/best.keras", next(Path("run/checkpoints").iterdir())):
        with pytest.raises(trainer.RunError, match="belongs to a run"):
            trainer.export("run", format="onnx", out=out, force=True)
    assert read_tree() == before


def test_caffe_export_inside_a_run_is_not_loaded_as_its_model(project):
    shutil.copytree(project / "run", "run")
    expected = export_caffe("run")[1].read_bytes()
    export_caffe(project / "other", "run")
    assert export_caffe("run")[1].read_bytes() == expected


def read_metadata(format, path):
    if format == "caffe":
        return json.loads(path.read_text().splitlines()[0].removeprefix("# demitasse: "))
    if format == "savedmodel":
        return json.loads((path / "assets.extra/demitasse.json").read_text())
    if format == "onnx":
        properties = onnxruntime.InferenceSession(path).get_modelmeta().custom_metadata_map
        return {key: json.loads(value) for key, value in properties.items()}
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("demitasse.json"))


@pytest.mark.parametrize("format", ["keras", "savedmodel", "onnx", "litert", "caffe"])
def test_open_model_is_exported_with_the_preprocessing_record(project, format):
    model = trainer.open_model(project / "run")
    path, *_ = trainer.export(model, format=format, out=f"new/model.{format}")
    expected = {
        "classes": ["green", "red"],
        "size": [8, 8],
        "channels": "bgr" if format == "caffe" else "rgb",
        "fit": "crop",
        "color_profile": "applied",
    }
    metadata = read_metadata(format, path)
    assert {key: metadata[key] for key in expected} == expected
    assert "bit_depth" in metadata


def test_caffe_export_predictions_match_cropped_run(project):
    deploy, caffemodel, _ = export_caffe(project / "run")
    expected = trainer.predict(project / "run", project / "photos")
    actual = trainer.predict(deploy, project / "photos", weights=caffemodel)
    assert [row.class_name for row in actual] == ["green"] * 4 + ["red"] * 4
    np.testing.assert_allclose(
        [row.probabilities for row in actual], [row.probabilities for row in expected], atol=1e-5
    )


def test_damaged_metadata_comment_is_reported(project):
    deploy, _, _ = export_caffe(project / "run")
    deploy.write_text(deploy.read_text().replace('"fit"', '"fjt"'))
    with pytest.raises(trainer.RecipeError, match=r"comment in out/deploy\.prototxt is damaged"):
        read_export_metadata(deploy)


def test_caffe_verification_detects_wrong_transform(project, monkeypatch):
    add_layer = caffe_export.NetWriter.add

    def add_with_wrong_scale(net, name, *arguments, **settings):
        if name == "scale":
            settings["power_param"] = {"scale": 1.01 / 256}
        return add_layer(net, name, *arguments, **settings)

    monkeypatch.setattr(caffe_export.NetWriter, "add", add_with_wrong_scale)
    with pytest.raises(trainer.RunError, match="not kept"):
        export_caffe(project / "run")
    assert not list(Path().iterdir())


def test_saturated_probabilities_do_not_hide_a_difference():
    def compute_softmax(*logits):
        return np.asarray(keras.ops.softmax(np.array([logits], np.float32)))

    assert "logarithm" in describe_difference(compute_softmax(0, 30), compute_softmax(0, 40), True)
    assert describe_difference(compute_softmax(0, 40.001), compute_softmax(0, 40), True) is None
    assert describe_difference(compute_softmax(0, np.nan), compute_softmax(0, 1), True)
    assert describe_difference(np.array([2e-6]), np.array([1e-6]), False)
    assert describe_difference(np.array([1e6 + 1]), np.array([1e6]), False) is None


def test_every_output_of_a_caffe_net_is_exported_unaltered():
    source = make_layer("Input", "", "data", "[shape { dim: 1 dim: 1 dim: 1 dim: 2 }]")
    write_file(
        "net.prototxt",
        source + make_dense("data", "head/age", 1) + make_layer("Sigmoid", "data", "gate"),
    )
    definition = Net(layer=[{"name": "head/age", "type": "InnerProduct"}])
    blobs = {"head/age": [np.float32([[3, 4]]), np.float32([17])]}
    weights.write_model(Path("net.caffemodel"), definition, blobs)
    for format in ("keras", "savedmodel", "litert", "onnx"):
        arguments = f"net.prototxt --weights net.caffemodel --scale 1 --out m.{format}"
        assert invoke_trainer("export", *arguments.split(), "--format", format).stderr == ""
    age, gate = onnxruntime.InferenceSession("m.onnx").run(
        ["head/age", "gate"], {"images": np.uint8([[[[0], [5]]]])}
    )
    np.testing.assert_allclose(age, [[37]])
    np.testing.assert_allclose(gate, [[[[0.5, 1 / (1 + np.exp(-5))]]]], atol=1e-6)


@pytest.mark.parametrize("format", ["onnx", "litert", "caffe"])
def test_16_bit_softmax_head_is_exported_once_in_float32(project, format):
    source = RECIPE.replace('"zeros"', '"zeros", activation="softmax", dtype="mixed_float16"')
    trainer.run(write_recipe(source), data=project / "data/photos", out="run")
    path, *_ = trainer.export("run", format=format, out="out")
    if format == "caffe":
        assert path.read_text().count('"Softmax"') == 1
    assert read_metadata(format, path)["classes"] == ["green", "red"]


def test_stopped_run_exports_its_newest_checkpoint(project, capsys):
    options = {"data": project / "data/photos", "overrides": {"checkpoint_every": 1}}
    trainer.run(write_recipe(RECIPE), out="finished", steps=2, **options)
    (copy_without_last_checkpoint("finished", Path("stopped")) / "model.keras").unlink()
    # "other" is one step of the same recipe.
    expected = weights.read_layers(export_caffe(project / "other")[1])[-1].blobs
    np.testing.assert_equal(weights.read_layers(export_caffe("stopped")[1])[-1].blobs, expected)
    assert capsys.readouterr().err.count("checkpoint at step 1") == 1


def test_solver_export_records_the_preprocessing(project):
    source = make_data_layer(
        datatools.open_dataset(project / "data/photos").get_lmdb_path("train"), 4
    )
    write_file("net.prototxt", source + make_dense("data", "fc", 2) + make_loss_and_accuracy("fc"))
    settings = 'base_lr: 1e-5 weight_decay: 100 lr_policy: "fixed" max_iter: 2 snapshot: 1'
    trainer.run(write_file("solver.prototxt", f'net: "net.prototxt" {settings}'), out="finished")
    stopped = copy_without_last_checkpoint("finished", Path("stopped"))
    for name in CAFFE_NAMES[:2]:
        (stopped / name).unlink()
    export_caffe(project / "run")
    for run in ("stopped", "finished"):
        deploy, caffemodel = export_caffe(run)
        is_final = caffemodel.read_bytes() == Path("finished/model.caffemodel").read_bytes()
        assert is_final == (run == "finished")
        metadata = read_export_metadata(deploy)
        assert (metadata.preparation.fit, metadata.includes_transforms) == ("crop", False)
    assert not Path("out/labels.txt").exists()  # the earlier export's
    with pytest.raises(trainer.RunError, match="belongs to a run"):
        export_caffe(project / "run", "finished", force=True)
