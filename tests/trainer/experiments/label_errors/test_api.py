"""`label-errors` finds planted errors, and no record is scored by a model that trained on it."""

import json
from pathlib import Path

import numpy as np
import pytest

import datatools
import trainer
from tests.support.training import LINEAR_RECIPE, invoke_trainer, write_recipe

RECIPE = LINEAR_RECIPE.replace("1 / 4096", "1 / 255").replace("steps=6", "steps=48")
PROBE_RECIPE = RECIPE.replace("order=InOrder()", "initializers=[LinearProbe()]").replace(
    "InOrder", "LinearProbe"
)


def generate_split(seed, count):
    """Return noise images with one bright row, and as labels the indices of those rows."""
    images = np.random.default_rng(seed).integers(0, 80, (count, 6, 6, 1), np.uint8)
    labels = np.arange(count) % 3
    images[np.arange(count), labels] += 170
    return images, labels


def test_planted_errors_are_found_and_the_csv_corrects_the_training_split():
    source = {"train": generate_split(0, 60), "test": generate_split(1, 9)}
    source["train"][1][[4, 30]], source["test"][1][2] = (0, 2), 1
    datatools.convert(source, name="set")
    arguments = ["--data", "set", "--folds", 3, "--csv", "fixes.csv", "--html", "a.html", "--json"]
    output = json.loads(invoke_trainer("label-errors", write_recipe(RECIPE), *arguments).stdout)
    scores = [error.pop("score") for error in output["label_errors"]]
    assert scores == sorted(scores, reverse=True)
    assert sorted(output["label_errors"], key=lambda error: error["index"]) == [
        {"split": "test", "index": 2, "path": None, "label": "1", "suggested_label": "2"},
        {"split": "train", "index": 4, "path": None, "label": "0", "suggested_label": "1"},
        {"split": "train", "index": 30, "path": None, "label": "2", "suggested_label": "0"},
    ]
    assert Path("a.html").read_text(encoding="utf-8").count("<article") == 3
    fixed = datatools.convert(source, relabel="fixes.csv")
    assert fixed.records("train").labels.tolist() == [0, 1, 2] * 20
    assert fixed.records("test").labels.tolist() == source["test"][1].tolist()


def test_records_are_predicted_without_their_own_labels():
    """With more pixels than records, a model that trained on a random label would predict it."""
    generator = np.random.default_rng(0)
    images = generator.integers(0, 256, (40, 20, 20, 1), np.uint8)
    train = images, np.arange(40) % 2
    # The test split has copies of training images, so it too would reveal a memorized label.
    result = trainer.find_label_errors(
        write_recipe(PROBE_RECIPE),
        data={"train": train, "test": (images[:20], train[1][:20])},
        folds=2,
        overrides={"schedule.base": 0.001},
    )
    assert result.accuracy < 0.7
    probabilities = result.probabilities
    np.testing.assert_allclose(probabilities["train"].sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_allclose(probabilities["test"], probabilities["train"][:20], atol=1e-5)


def test_invalid_arguments_are_refused_before_training():
    recipe, (images, labels) = write_recipe(RECIPE), generate_split(0, 6)
    values = datatools.convert((images, labels + 0.5), target_type="regression")
    for options, message in [
        ({"data": values.path}, "has a regression target"),
        ({"folds": 1}, "folds"),
        ({"html": "page.txt"}, r"--html page\.txt must name a file that ends in \.html"),
        ({"csv": "net.py"}, r"ends in \.csv"),
    ]:
        with pytest.raises(trainer.RecipeError, match=message):
            trainer.find_label_errors(recipe, **options)
    with pytest.raises(trainer.RecipeError, match="is a Caffe solver"):
        trainer.find_label_errors(write_recipe('net: "a.prototxt"', "solver.prototxt"))
