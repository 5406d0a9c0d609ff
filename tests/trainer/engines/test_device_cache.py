"""Data that is cached on the device under GPU tuning."""

import trainer
from datatools.storage import dataset
from tests.support.training import LINEAR_RECIPE, write_recipe
from trainer.data import datasets
from trainer.engines.tensorflow import engine


def test_split_above_host_limit_stays_on_a_gpu_that_holds_it(data, monkeypatch):
    expected = trainer.run(write_recipe(LINEAR_RECIPE), tuning="gpu")
    monkeypatch.setattr(dataset, "MEMORY_LIMIT", 0)
    monkeypatch.setattr(datasets, "_CHUNK_BYTES", 10_000)
    split_bytes = 25 * 32 * 32 * 3
    for gpu_bytes, is_resident in ((4 * split_bytes, True), (4 * split_bytes - 1, False)):
        monkeypatch.setattr(engine, "get_gpu_memory", lambda size=gpu_bytes: size)
        run = trainer.run("net.py", tuning="gpu")
        assert (run.engine["resident"], run.weights_sha256) == (
            is_resident,
            expected.weights_sha256,
        )


def test_evaluation_data_is_read_once_under_gpu_tuning(data, monkeypatch):
    read_samples, batch_reads = datasets.LabelledImages.read_samples, []

    def count_reads(self, positions):
        batch_reads.extend([1] * (len(self) == 5 and positions.size > 2))
        return read_samples(self, positions)

    monkeypatch.setattr(datasets.LabelledImages, "read_samples", count_reads)
    trainer.run(write_recipe(LINEAR_RECIPE), tuning="gpu", overrides={"eval_every": 2})
    assert len(batch_reads) == 1
