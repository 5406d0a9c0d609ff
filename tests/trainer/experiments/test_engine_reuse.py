"""Runs of several seeds reuse one compiled engine."""

import trainer
from tests.support.training import STOCHASTIC_RECIPE, write_recipe
from trainer.engines import startup
from trainer.engines.tensorflow import engine


def test_seeds_share_one_engine_and_match_separate_runs(data, monkeypatch):
    recipe_path = write_recipe(STOCHASTIC_RECIPE.replace(" Noise(),", ""))
    options = {"steps": 16, "tuning": "gpu", "precision": "float16"}
    expected = trainer.run(recipe_path, seed=1, **options)
    engine_class, created = startup.get_engine_module().Engine, []
    monkeypatch.setattr(engine, "Engine", lambda *args: created.append(1) or engine_class(*args))
    first, second = trainer.run_seeds(recipe_path, 2, **options).runs
    assert len(created) == 1
    assert first.weights_sha256 != second.weights_sha256 == expected.weights_sha256
    assert second.test_accuracy == expected.test_accuracy
    assert trainer.evaluate(second.path).loss == trainer.evaluate(expected.path).loss
