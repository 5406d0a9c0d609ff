"""Tags, numbers and one sigmoid output, from training to the exported model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics

import trainer
from tests.support.targets import create_target_dataset, create_target_recipe
from trainer import RecipeError
from trainer.cli import prediction_output
from trainer.experiments.recipe_task import build_recipe_task
from trainer.runs import checkpoints

pytestmark = pytest.mark.usefixtures("working_directory")


def train_and_predict(target_type, recipe):
    """Return the run, its open model, the test targets, and the outputs of its ONNX export."""
    onnxruntime = pytest.importorskip("onnxruntime")
    dataset = create_target_dataset(target_type)
    run = trainer.run(recipe, data=dataset.path, out="run")
    model, records = trainer.open_model("run"), dataset.records("test")
    trainer.export(model, format="onnx", out="model.onnx")
    session = onnxruntime.InferenceSession("model.onnx")
    [outputs] = session.run(None, {"images": records.images(np.arange(len(records)))})
    return run, model, records.targets, outputs


def test_regression_is_reported_in_own_units_and_resumes(capsys):
    recipe = create_target_recipe(
        label_smoothing=0.1, test_shifts=True, class_weights="balanced", checkpoint_every=20
    )
    run, model, targets, values = train_and_predict("regression", recipe)
    expected = {
        "mae": metrics.mean_absolute_error(targets, values),
        "rmse": metrics.root_mean_squared_error(targets, values),
        "r2": metrics.r2_score(targets, values),
    }
    assert expected["r2"] > 0.6
    assert trainer.evaluate(model).metrics == pytest.approx(expected, 1e-4)
    assert {name: run.metrics["test"][name] for name in expected} == pytest.approx(expected, 1e-4)
    assert (run.monitor, run.test_accuracy, trainer.open_run("run")) == ("r2", None, run)
    [prediction] = trainer.predict(model, "regression-images/40.png")
    assert list(prediction.to_json()) == ["path", "values"]
    assert np.isclose(values, list(prediction.values.values()), 1e-5).all(1).any()
    prediction_output.print_csv_rows([prediction.to_json()])
    assert capsys.readouterr().out.startswith("path,left,right\r\n")

    replace(run, status="running").save()
    checkpoints.list_checkpoints(run.path)[-1].unlink()
    resumed = trainer.run(recipe, data="regression-data", out="run")
    assert (resumed.weights_sha256, resumed.metrics) == (run.weights_sha256, run.metrics)


def test_multilabel_scores_predictions_and_report():
    recipe = create_target_recipe(schedule=trainer.Constant(0.1), class_weights="balanced")
    run, model, targets, probabilities = train_and_predict("multilabel", recipe)
    expected = {
        "mean_average_precision": metrics.average_precision_score(targets, probabilities),
        "macro_f1": metrics.f1_score(targets, probabilities > 0.5, average="macro"),
    }
    assert expected["mean_average_precision"] > 0.9
    for actual in (run.metrics["test"], json.loads(json.dumps(trainer.evaluate(model).to_json()))):
        assert {name: actual[name] for name in expected} == pytest.approx(expected)
    row = trainer.predict(model, "multilabel-images/40.png")[0].to_json()
    assert list(row["probabilities"]) == ["image", "left", "right", "rising"]
    assert {*row["classes"]} == {tag for tag, x in row["probabilities"].items() if x > 0.5}
    page = Path(trainer.write_report("run", "report.html")).read_text()
    assert "test macro_f1" in page and "<bdi>rising</bdi>" in page


def test_two_classes_train_with_one_sigmoid_output():
    run, model, labels, probabilities = train_and_predict(
        "class", create_target_recipe(1, "sigmoid")
    )
    scores = trainer.evaluate(model)
    assert run.test_accuracy == scores.accuracy == np.mean(probabilities.argmax(1) == labels) > 0.8
    assert scores.auc == pytest.approx(metrics.roc_auc_score(labels, probabilities[:, 1]))
    assert run.metrics["test"]["loss"] == pytest.approx(
        metrics.log_loss(labels, probabilities), 1e-4
    )


@pytest.mark.parametrize(
    ("target_type", "output_count", "activation", "message"),
    [
        ("regression", None, "relu", "remove the last layer's activation"),
        ("regression", 3, None, r"needs \(2,\)"),
        ("multilabel", None, "softmax", "remove the softmax"),
    ],
)
def test_output_that_cannot_fit_is_rejected(target_type, output_count, activation, message):
    recipe = create_target_recipe(output_count, activation)
    with pytest.raises(RecipeError, match=message):
        build_recipe_task(recipe, create_target_dataset(target_type))
