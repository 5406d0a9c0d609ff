"""The recipes `linear_probe` and `finetune`, on a tiny backbone."""

from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import datatools
import trainer
from tests.support.backbones import write_tiny_checkpoint
from tests.support.training import assert_same_run, copy_without_last_checkpoint
from trainer.experiments import frozen_features
from trainer.models.backbones import pool
from trainer.training.callbacks import fallback

pytest.importorskip("keras_hub", reason='needs the "pretrained" extra')


@pytest.fixture
def options(tmp_path, monkeypatch):
    """The arguments of a run on ten reddish and ten bluish images of mixed sizes."""
    monkeypatch.setenv("DEMITASSE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(frozen_features, "MIN_MULTIPLICATIONS", 0)
    monkeypatch.setattr(frozen_features, "MIN_MULTIPLICATIONS_PER_VALUE", 0)
    rng = np.random.default_rng(0)
    for name, color in {"red": (190, 0, 0), "blue": (0, 0, 190)}.items():
        Path("photos", name).mkdir(parents=True)
        for index in range(10):
            pixels = rng.integers(0, 64, (40 + index, 50, 3)) + color
            Image.fromarray(pixels.astype(np.uint8)).save(f"photos/{name}/{index}.png")
    return {"overrides": {"model.backbone": str(write_tiny_checkpoint(tmp_path / "backbone"))}}


def test_linear_probe_scores_a_hold_out_and_resumes_without_the_cache(options, monkeypatch):
    options["overrides"]["checkpoint_every"] = 100
    run = trainer.run("linear_probe", out="run", **options)
    assert (run.val_accuracy, run.engine.prefix_runtime) == (1, "keras")
    assert (run.recipe["batch_size"], run.steps, run.data["shape"]) == (20, 200, [32, 32, 3])
    assert keras.saving.load_model("run/model.keras").output_shape == (None, 2)
    monkeypatch.setenv("DEMITASSE_CACHE", "")
    monkeypatch.setattr(frozen_features, "MIN_MULTIPLICATIONS", 10**12)  # The record decides.
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")
    assert trainer.open_run("resumed").val_accuracy == 1


def list_changed_stages(run_directory, backbone_name):
    original = trainer.load_backbone(backbone_name, image_size=32)
    trained = keras.saving.load_model(Path(run_directory, "model.keras")).layers[1]
    return {
        layer.name.partition("_")[0]
        for layer in original.layers
        if not all(
            map(np.array_equal, layer.weights, trained.get_layer(layer.name).weights, strict=True)
        )
    }


def test_finetune_that_beats_the_probe_changes_only_the_last_stage(options, monkeypatch):
    monkeypatch.setattr(fallback, "is_clearly_better", lambda *arguments: True)
    options["overrides"]["checkpoint_every"] = 5  # the step of the comparison
    run = trainer.run("finetune", out="run", **options)
    assert (run.step, run.steps, run.val_accuracy) == (8, 8, 1)
    assert list_changed_stages("run", options["overrides"]["model.backbone"]) == {"stage2"}
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")


def test_finetune_without_a_gain_ends_with_the_model_of_linear_probe(options, monkeypatch):
    probe_run = trainer.run("linear_probe", out="probe", **options)
    options["overrides"]["checkpoint_every"] = 5
    run = trainer.run("finetune", out="run", **options)
    assert (run.status, run.step, run.steps) == ("finished", 5, 8)
    assert run.metrics["val"] == pytest.approx(probe_run.metrics["val"], rel=1e-3)
    images = np.random.default_rng(0).uniform(0, 255, (4, 32, 32, 3))
    actual, expected = (
        keras.saving.load_model(f"{name}/model.keras")(images) for name in ("run", "probe")
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)
    assert trainer.reproduce("run").reproduced
    # After a kill behind the last checkpoint, the refitted probe must not be validated.
    monkeypatch.setattr(fallback, "is_clearly_better", lambda *arguments: True)
    replace(run, status="running").save()
    resumed_run = trainer.resume("run")
    assert (resumed_run.weights_sha256, resumed_run.metrics) == (run.weights_sha256, run.metrics)


@pytest.mark.parametrize(
    ("recipe", "target_type", "labels", "metric", "expected"),
    [
        ("linear_probe", "regression", ("10", "30"), "r2", pytest.approx(1, abs=0.1)),
        ("finetune", "multilabel", ("red warm", "blue"), "mean_average_precision", 1),
    ],
)
def test_recipes_learn_other_targets(options, recipe, target_type, labels, metric, expected):
    rows = [
        f"photos/{name}/{index}.png,{label}"
        for name, label in zip(("red", "blue"), labels, strict=True)
        for index in range(10)
    ]
    Path("labels.csv").write_text("\n".join(["path,label", *rows]))
    dataset = datatools.convert("labels.csv", resize=(32, 32), target_type=target_type)
    run = trainer.run(recipe, data=dataset.path, out="run", **options)
    assert run.metrics["val"][metric] == expected


def test_next_run_reuses_a_released_backbone_only_if_it_is_unmodified(options):
    def load_backbone():
        return trainer.load_backbone(options["overrides"]["model.backbone"])

    backbone = load_backbone()
    assert load_backbone() is not backbone
    pool.release_backbones(backbone)
    assert load_backbone() is backbone
    assert load_backbone() is not backbone
    backbone.weights[0].assign(backbone.weights[0] + 1)
    pool.release_backbones(backbone)
    assert load_backbone() is not backbone


def test_invalid_stage_count_is_named(options):
    options["overrides"]["model.stages"] = 4
    with pytest.raises(trainer.RecipeError, match=r"from 0 to 3 .* not 4"):
        trainer.summary("finetune", **options)
