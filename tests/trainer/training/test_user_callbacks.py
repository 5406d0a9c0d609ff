"""A recipe's `callbacks` and `monitor`, and a run in a notebook."""

import re
import signal
from pathlib import Path

import keras
import pytest

import trainer
from tests.support.targets import create_target_dataset, create_target_recipe

DOCUMENT = Path(__file__).parents[3] / "docs/callbacks.md"

pytestmark = pytest.mark.usefixtures("working_directory")


class Recorder(trainer.Callback):
    """Interrupts the run at step 5, and stops it at step 7."""

    def __init__(self):
        self.events = []

    def on_step(self, step, metrics):
        self.events.append([step, sorted(metrics)])
        if step == 5:
            signal.raise_signal(signal.SIGINT)
        if step == 7:
            self.stop_training()

    def on_evaluation(self, step, split, metrics):
        self.events.append([step, split])

    def on_checkpoint(self, step, path):
        self.events.append([step, path.name, path.exists()])

    def get_state(self):
        return self.events

    def set_state(self, state):
        self.events = state


class MeanError(keras.metrics.Mean):
    def update_state(self, y_true, y_pred):
        super().update_state(keras.ops.abs(y_true - y_pred))


def test_callbacks_resume_stop_and_log_to_mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("mlruns").absolute().as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    mlflow = pytest.importorskip("mlflow")
    exec(re.search(r"```python\n(.*?)```", DOCUMENT.read_text(), re.DOTALL)[1], example := {})
    dataset = create_target_dataset("regression")

    def train(recorder):
        recipe = create_target_recipe(
            callbacks=[recorder, example["MLflow"]()],
            loss=keras.losses.LogCosh(),
            metrics=[MeanError(name="mean_error")],
            monitor="mean_error:min",
            **{"validation": 0.2, "log_every": 100, "eval_every": 3, "keep_best": True},
        )
        return trainer.run(recipe, data=dataset.path, out="run")

    with pytest.raises(trainer.Interrupted):
        train(Recorder())
    run = train(recorder := Recorder())
    steps = [[step, ["loss", "rate"]] for step in range(1, 8)]
    assert recorder.events == [
        *(*steps[:3], [3, "val"], *steps[3:5], [5, "step-00000005.npz", True], steps[5]),
        *([6, "val"], steps[6], [7, "val"], [7, "test"], [7, "step-00000007.npz", True]),
    ]
    assert (run.status, run.step, run.monitor) == ("finished", 7, "mean_error")
    assert run.metrics["val"]["mean_error"] == pytest.approx(run.metrics["val"]["mae"], 1e-5)

    history = run.history
    assert history["step"] == [3, 6, 7]
    assert run.best_step == min(zip(history["val_mae"][:2], [3, 6], strict=True))[1]
    [mlflow_run] = mlflow.search_runs(output_format="list")
    points = mlflow.MlflowClient().get_metric_history(mlflow_run.info.run_id, "val_mae")
    assert [point.value for point in points] == history["val_mae"]
    assert mlflow_run.info.status == "FINISHED"

    assert repr(run).startswith("<Run run: finished at step 7 of 40")
    assert run._repr_html_().count('role="img"') == 6  # the loss, four metrics and the rate
    assert history._repr_html_().count("<tr>") == 4


def test_keras_callback_is_rejected():
    with pytest.raises(trainer.RecipeError, match=r"subclass of trainer\.Callback"):
        create_target_recipe(callbacks=[keras.callbacks.EarlyStopping()])
