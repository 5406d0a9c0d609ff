"""Runs whose model is built on a backbone."""

import pytest

import trainer
from tests.support.backbones import write_cached_revision, write_tiny_checkpoint
from tests.support.training import assert_same_run, copy_without_last_checkpoint, write_recipe

constants = pytest.importorskip("huggingface_hub.constants", reason='needs the "pretrained" extra')

RECIPE = """
import keras
from trainer import SGD, Constant, Recipe, load_backbone

def net(shape, classes, backbone="test/tiny"):
    encoder = load_backbone(backbone)
    encoder.trainable = True
    return keras.Sequential([keras.Input(shape), encoder, keras.layers.Dense(classes)])

recipe = Recipe(
    data="cifar10", model=net, optimizer=SGD(), schedule=Constant(0.1), batch_size=8, steps=4,
    checkpoint_every=2,
)
"""


def test_run_resumes_offline_at_its_revision_and_exports(data, monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    write_cached_revision("hub", "test/tiny", "a" * 40)
    run = trainer.run(write_recipe(RECIPE), out="run")
    [backbone] = trainer.open_run("run").backbones
    assert (backbone.name, backbone.revision) == ("test/tiny", "a" * 40)
    assert backbone.sha256 == trainer.get_backbone_info("test/tiny").sha256

    write_cached_revision("hub", "test/tiny", "b" * 40, seed=1)
    trainer.resume(copy_without_last_checkpoint("run", "resumed"))
    assert_same_run("run", "resumed")

    write_tiny_checkpoint(f"hub/models--test--tiny/snapshots/{'a' * 40}", seed=2)
    with pytest.raises(trainer.RunError, match="the sha256 of the backbone test/tiny was"):
        trainer.resume(copy_without_last_checkpoint("run", "changed"))

    # An export compares its outputs with the model's, and refuses custom layers unless trusted.
    for export_format in ("onnx", "litert"):
        assert trainer.export(run.path, format=export_format, out=f"model.{export_format}")
