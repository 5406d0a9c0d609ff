"""A run with custom layers or transforms opens only with `trust_recipe`."""

import json
from dataclasses import replace

import pytest

import trainer
from tests.support.prototxt import write_file
from tests.support.training import (
    LINEAR_RECIPE,
    STOCHASTIC_RECIPE,
    create_tiny_cifar,
    read_metric_rows,
    write_recipe,
)

CUSTOM_NORMALIZE = """
from dataclasses import dataclass, replace
import trainer

@dataclass(frozen=True)
class Normalize(trainer.Transform):
    def bind(self, data, earlier):
        return lambda images, _: images / 1000

recipe = replace(recipe, transforms=[Normalize()])
"""
NOISE_LAYER = STOCHASTIC_RECIPE[
    STOCHASTIC_RECIPE.index("class Noise") : STOCHASTIC_RECIPE.index("shared =")
]


def test_custom_layer_is_evaluated_and_exported_with_trust_recipe(in_inference_project, tmp_path):
    loss = trainer.evaluate("custom", trust_recipe=True).loss
    assert loss == pytest.approx(read_metric_rows("custom")[-1]["test_loss"], rel=1e-4)
    [path] = trainer.export("custom", format="onnx", out=tmp_path / "m.onnx", trust_recipe=True)
    assert path.exists()


@pytest.mark.parametrize(
    ("source", "pattern"),
    [
        (LINEAR_RECIPE + CUSTOM_NORMALIZE, "the transform Normalize"),
        (STOCHASTIC_RECIPE.replace(NOISE_LAYER, "from keras_extras import Noise\n"), r"\(Noise\)"),
    ],
    ids=["transform", "module"],
)
def test_custom_code_with_a_library_name_is_detected(source, pattern):
    create_tiny_cifar()
    write_file("keras_extras.py", f"import keras\n{NOISE_LAYER}")
    trainer.run(write_recipe(source), out="run", steps=2)
    with pytest.raises(trainer.RunError, match=f"own code.*{pattern}"):
        trainer.evaluate("run")
    with pytest.raises(trainer.RecipeError, match=pattern):
        trainer.export("run", format="caffe", out="caffe")
    loss = trainer.evaluate("run", trust_recipe=True).loss
    assert loss == pytest.approx(read_metric_rows("run")[-1]["test_loss"], rel=1e-4)


@pytest.mark.parametrize("missing", ["record flag", "class source"])
def test_custom_transform_is_detected_from_record_or_stored_source(missing):
    create_tiny_cifar()
    run = trainer.run(write_recipe(LINEAR_RECIPE + CUSTOM_NORMALIZE), steps=1)
    if missing == "record flag":
        replace(run, code_digests=None).save()  # Only a legacy record can lack the flag.
        record = json.loads((run.path / "run.json").read_text())
        del record["recipe"]["transforms"][0]["own"]
        (run.path / "run.json").write_text(json.dumps(record))
    else:
        (run.path / "recipe.py").write_text("from an_installed_package import recipe")
    with pytest.raises(trainer.RunError, match="the transform Normalize"):
        trainer.evaluate(run.path)
