"""An int8 export is small and accurate, and `eval` and `predict` open it; or it is not written."""

import json
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

import trainer
from tests.support.targets import create_target_dataset, create_target_recipe
from tests.support.training import invoke_trainer
from trainer.inference.export.quantization import search
from trainer.inference.export.quantization.base import Plan


def predict_probabilities(model, images):
    return np.array([prediction.probabilities for prediction in trainer.predict(model, images)])


@pytest.mark.usefixtures("in_inference_project")
@pytest.mark.parametrize(("format", "filename"), [("litert", "net.tflite"), ("onnx", "net.onnx")])
def test_lenet_keeps_its_accuracy_at_under_a_third_of_the_size(format, filename, tmp_path):
    path = tmp_path / filename
    result = invoke_trainer(
        "export", "lenet", "--format", format, "--quantize=int8", "--out", path, "--json"
    )
    report = json.loads(result.stdout)["quantization"]
    assert report["before"] == pytest.approx(trainer.open_run("lenet").test_accuracy)
    assert report["after"] == trainer.evaluate(path).accuracy >= report["before"] - 0.01
    assert report["bytes_after"] == path.stat().st_size < 431_080 * 4 / 3


@pytest.mark.usefixtures("in_inference_project")
@pytest.mark.parametrize(("format", "filename"), [("litert", "net.tflite"), ("onnx", "net.onnx")])
def test_caffe_run_with_only_its_weights_in_int8(format, filename, tmp_path, monkeypatch):
    def list_plans(nodes, noise_ratios):
        return [Plan(frozenset(node.name for node in nodes), 0)]

    monkeypatch.setattr(search, "list_compact_plans", list_plans)
    model = trainer.open_model("solver")
    result = trainer.export(model, format=format, out=tmp_path / filename, quantize="int8")
    assert result.quantization.before == trainer.evaluate(model).accuracy
    expected, actual = (predict_probabilities(x, "photos") for x in (model, result[0]))
    assert 1e-5 < np.abs(actual - expected).max() < 0.02


@pytest.fixture(scope="module")
def open_target_model(tmp_path_factory):
    directory, models = tmp_path_factory.mktemp("targets"), {}

    def open_model(target_type):
        if target_type not in models:
            with chdir(directory):
                data = create_target_dataset(target_type).path
                run = trainer.run(create_target_recipe(), data=data, out=target_type)
            models[target_type] = trainer.open_model(directory / run.path)
        return models[target_type]

    return open_model


@pytest.mark.parametrize(
    ("target_type", "metric", "format"),
    [("multilabel", "mean_average_precision", "onnx"), ("regression", "r2", "litert")],
)
def test_other_targets_report_their_own_metric(open_target_model, target_type, metric, format):
    model = open_target_model(target_type)
    result = trainer.export(
        model, format=format, out="net.onnx" if format == "onnx" else "net", quantize="int8"
    )
    expected = trainer.evaluate(model).metrics[metric]
    assert (result.quantization.metric, result.quantization.split) == (metric, "test")
    assert result.quantization.before == pytest.approx(expected, abs=1e-5)
    assert trainer.evaluate(result[0]).metrics[metric] == pytest.approx(expected, abs=0.01)


def test_plan_that_the_runtime_rejects_is_skipped(open_target_model, monkeypatch):
    pytest.importorskip("onnxruntime")
    from trainer.inference.export.quantization.onnx import OnnxQuantizer

    plans, write_model = [], OnnxQuantizer.write_model

    def write_unloadable_model(quantizer, ranges, plan):
        plans.append(plan)
        write_model(quantizer, ranges, plan)
        if len(plan.float_nodes) < len(quantizer.nodes):
            raise RuntimeError("parameter out of computation range")

    monkeypatch.setattr(OnnxQuantizer, "write_model", write_unloadable_model)
    model = open_target_model("multilabel")
    report = trainer.export(model, format="onnx", out="net.onnx", quantize="int8").quantization
    assert len(plans) > 1
    assert report.float_layer_count == report.layer_count


def test_inaccurate_model_is_not_written(open_target_model):
    Path("net.onnx").write_text("an earlier export")
    model = open_target_model("regression")
    with pytest.raises(trainer.RunError, match="over --max-loss 1e-09, even with every layer"):
        trainer.export(model, format="onnx", out="net.onnx", quantize="int8", max_loss=1e-9)
    assert [path.read_text() for path in Path().iterdir()] == ["an earlier export"]


def test_loss_on_the_test_split_fails_and_selects_nothing(open_target_model, monkeypatch):
    splits, predict = [], search._predict

    def predict_with_test_errors(model, selection):
        splits.append(selection.split)
        return predict(model, selection) + 1000 * (splits.count("test") == 2)

    monkeypatch.setattr(search, "_predict", predict_with_test_errors)
    with pytest.raises(trainer.RunError, match=r"r2 on 20 test records: .* No file was written"):
        trainer.export(
            open_target_model("regression"), format="onnx", out="a.onnx", quantize="int8"
        )
    assert splits == ["train"] * (len(splits) - 2) + ["test"] * 2
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "keras", "quantize": "int8"}, 'needs onnx or litert, not "keras"'),
        ({"format": "onnx", "quantize": "int4"}, "not 'int4'"),
        ({"format": "onnx", "quantize": "int8", "raw": True}, "cannot be combined with --raw"),
        ({"format": "onnx", "quantize": "int8", "max_loss": -1}, "above 0"),
        ({"format": "onnx", "data": "photos"}, "--data needs --quantize"),
    ],
)
def test_invalid_options_are_refused(options, message):
    with pytest.raises(trainer.RunError, match=message):
        trainer.export("run", out="net.onnx", **options)
