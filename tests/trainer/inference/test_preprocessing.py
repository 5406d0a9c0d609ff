"""`predict` and `eval` prepare images as training did, at a cost that fits the input."""

import shutil
import tracemalloc
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image

import datatools
import trainer
from benchmarks.prototxt import make_data_layer, make_dense, make_layer, make_loss_and_accuracy
from datatools.formats import datum
from datatools.storage.preprocessor import Preprocessor
from tests.support.data import write_lmdb
from tests.support.prototxt import parse_log_values, write_file
from tests.support.training import LINEAR_RECIPE, write_recipe
from trainer.caffe.proto import weights
from trainer.caffe.proto.net_pb2 import Net
from trainer.inference.predictor import KerasClassifier

RECIPE = LINEAR_RECIPE.replace("order=InOrder(),", "").replace("1 / 4096", "1 / 255")
SOLVER = 'net: "net.prototxt" base_lr: 0.1 lr_policy: "fixed" max_iter: 10'


def write_records(path, pixels, labels):
    values = datum.encode_batch(np.ascontiguousarray(pixels), np.asarray(labels))
    write_lmdb(Path(path), [(b"%05d" % index, value) for index, value in enumerate(values)])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A run on squashed images whose class shows only at their ends, and one on a bare LMDB."""
    directory = tmp_path_factory.mktemp("trained")
    with chdir(directory):
        for label, name in enumerate(("left", "right")):
            Path("wide", name).mkdir(parents=True)
            for index in range(4):
                pixels = np.full((8 + index, 48, 3), 10 * index, np.uint8)
                pixels[:, 36 * label : 36 * label + 12] += 200
                Image.fromarray(pixels).save(f"wide/{name}/{index}.png")
        for fit in ("squash", "crop"):
            datatools.convert("wide", resize=(4, 4), fit=fit, out=fit, name=fit)
        trainer.run(write_recipe(RECIPE), data="squash", out="squashed")
        rgb = np.zeros((8, 3, 4, 4), np.uint8)
        rgb[::2, 0] = rgb[1::2, 2] = 255
        for name, pixels in {"rgb": rgb, "bgr": rgb[:, ::-1]}.items():
            write_records(name, pixels, np.arange(8) % 2)
        for label in range(2):
            Path(f"colors/{label}").mkdir(parents=True)
            Image.fromarray(rgb[label].transpose(1, 2, 0)).save(f"colors/{label}/a.png")
        trainer.run(write_recipe(RECIPE), data="bgr", out="bare")
    return directory


@pytest.fixture
def in_project(project, working_directory, monkeypatch):
    monkeypatch.chdir(project)


def test_eval_preprocesses_image_files_as_training_did(in_project):
    model = trainer.open_model("squashed")
    from_records, from_files = (
        trainer.evaluate(model, data=x, split="train") for x in (None, "wide")
    )
    assert (from_files.accuracy, from_files.loss) == (1, from_records.loss)


def test_eval_rejects_records_with_another_fit(in_project):
    with pytest.raises(datatools.DataError, match=r"--fit crop, but the model .* --fit squash"):
        trainer.evaluate("squashed", data="crop", split="train")


def test_eval_rejects_records_with_another_bit_depth(in_project, tmp_path):
    (tmp_path / "scans/left").mkdir(parents=True)
    Image.fromarray(np.full((4, 4), 4000, np.uint16)).save(tmp_path / "scans/left/a.png")
    scans = datatools.convert(tmp_path / "scans", out=tmp_path / "out")
    model = trainer.open_model("squashed")
    model = replace(model, preprocessing=replace(model.preprocessing, bit_depth=10))
    with pytest.raises(datatools.DataError, match=r"bit depth of 12, but .* with 10"):
        trainer.evaluate(model, data=scans.path, split="train")


def test_channels_apply_to_a_model_trained_on_a_bare_lmdb(in_project):
    model = trainer.open_model("bare")

    def measure_accuracy(source, **options):
        return trainer.evaluate(model, data=source, split="train", **options).accuracy

    assert measure_accuracy("colors", channels="bgr") == 1
    assert measure_accuracy("colors", channels="rgb") == 0
    assert measure_accuracy("rgb", channels="bgr", data_channels="rgb") == 1
    assert measure_accuracy("rgb") == 0
    assert measure_accuracy("bgr", channels="bgr") == 1
    with pytest.raises(datatools.DataError, match="pass --data-channels"):
        measure_accuracy("rgb", channels="bgr")
    with pytest.raises(datatools.DataError, match="RGB or BGR"):
        measure_accuracy("colors")


def test_open_model_rejects_options_that_it_would_ignore(in_project):
    model = trainer.open_model("squashed")
    with pytest.raises(trainer.RunError, match="scale"):
        trainer.evaluate(model, scale=2)
    with pytest.raises(trainer.RunError, match="channels"):
        trainer.predict(model, "wide", channels="bgr")


def test_caffe_export_preprocesses_like_its_run(in_project, tmp_path):
    run = trainer.run(write_recipe(RECIPE), data="crop", out=tmp_path / "run")
    image = np.random.default_rng(0).integers(0, 256, (8, 24, 3), np.uint8)
    prototxt, caffemodel, _ = trainer.export(run.path, format="caffe", out=tmp_path / "caffe")
    [expected] = trainer.predict(run.path, image)
    model = trainer.open_model(prototxt, weights=caffemodel)
    assert (model.fit, model.class_names) == ("crop", ("left", "right"))
    [actual] = trainer.predict(model, image)
    np.testing.assert_allclose(actual.probabilities, expected.probabilities, atol=1e-6)


def test_solver_run_keeps_its_fit_without_its_database(project):
    shutil.copytree(project / "crop", "crop")
    body = make_dense("data", "fc", 2) + make_loss_and_accuracy("fc")
    write_file("net.prototxt", make_data_layer("crop/crop_train_lmdb", 2, "scale: 0.004") + body)
    run = trainer.run(write_file("solver.prototxt", SOLVER), out="run")
    shutil.rmtree("crop")
    model = trainer.open_model(run.path)
    assert (model.fit, model.channels, model.class_names) == ("crop", "bgr", ("left", "right"))


def open_image_data_net(settings, transform):
    """A net whose output is what its ImageData layer gives for a 6x9 image of noise."""
    pixels = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)
    Image.fromarray(pixels).save("a.png")
    write_file("list.txt", "a.png 0\n")
    source = f'[source: "list.txt" batch_size: 1 {settings}] transform_param {{ {transform} }}'
    definition = make_layer("ImageData", "", "data label", source) + make_layer(
        "Power", "data", "out"
    )
    write_file("net.prototxt", definition + make_layer("Silence", "label", ""))
    weights.write_model(Path("net.caffemodel"), text_format.Parse(definition, Net()), {})
    return trainer.open_model("net.prototxt", weights="net.caffemodel"), pixels


def test_image_data_layer_crops_without_resizing():
    model, pixels = open_image_data_net("", "crop_size: 4")
    for image in ("a.png", pixels):
        [prediction] = trainer.predict(model, image)
        expected = pixels[1:5, 2:6, ::-1].transpose(2, 0, 1)
        np.testing.assert_array_equal(prediction.outputs["out"], expected)
    with pytest.raises(datatools.DataError, match="is 3x9, smaller than the net's crop of 4x4"):
        trainer.predict(model, pixels[:3])


def test_image_data_layer_resizes_as_caffe_does(caffe):
    model, _ = open_image_data_net("new_height: 3 new_width: 4", "crop_size: 2")
    log = caffe("caffe", "test", "-model=net.prototxt", "-weights=net.caffemodel", "-iterations=1")
    [prediction] = trainer.predict(model, "a.png")
    np.testing.assert_allclose(
        prediction.outputs["out"].flat, parse_log_values(log, "Batch 0, out"), atol=1
    )


def test_export_of_an_image_data_net_resizes_as_caffe_does():
    model, _ = open_image_data_net("new_height: 3 new_width: 4", "crop_size: 2")
    [path] = trainer.export(model, format="onnx", out="net.onnx")
    [expected], [actual] = (trainer.predict(x, "a.png") for x in (model, path))
    np.testing.assert_allclose(actual.outputs["out"], expected.outputs["out"], atol=1e-4)


def build_classifier(output_layer):
    images = keras.Input((1, 1, 1), dtype="uint8")
    return KerasClassifier(
        model=keras.Model(images, output_layer(images)),
        classes=None,
        preprocessing=Preprocessor("gray", (1, 1)),
        run=None,
        data=None,
        is_caffe=False,
    )


def test_eval_memory_does_not_grow_with_the_square_of_the_class_count():
    class_count = 100_000
    one_hot = keras.layers.Lambda(lambda x: keras.ops.one_hot(x[:, 0, 0, 0], class_count))
    write_records("db", np.array([7, 7, 8, 8], np.uint8).reshape(4, 1, 1, 1), [7, 7, 99_999, 8])
    model = build_classifier(one_hot)
    tracemalloc.start()
    try:
        scores = trainer.evaluate(model, data="db")
        fields, (_, peak_bytes) = scores.to_json(), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 200e6
    assert model.batch_size * class_count * 4 < 20e6
    assert (scores.accuracy, scores.find_top_confusions(5)) == (0.75, [(99_999, 8, 1)])
    assert fields["confusion_pairs"] == [[7, 7, 2], [8, 8, 1], [99_999, 8, 1]]
    assert fields["per_class"][8] == {"class": "8", "count": 1, "recall": 1, "precision": 0.5}


def test_one_image_is_not_run_as_a_batch_of_one():
    """oneDNN has only its slow reference convolution for such a batch."""
    batch_sizes = []

    def record_batch_size(images):
        batch_sizes.append(images.shape[0])
        return keras.ops.one_hot(images[:, 0, 0, 0], 3)

    model = build_classifier(keras.layers.Lambda(record_batch_size, output_shape=(3,)))
    [prediction] = trainer.predict(model, np.full((1, 1, 1, 1), 2))
    assert (prediction.label, batch_sizes[-1]) == (2, 2)
