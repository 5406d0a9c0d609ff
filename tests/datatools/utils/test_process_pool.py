import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import datatools
from datatools.core import records
from datatools.errors import DataError
from datatools.utils import process_pool
from tests.support.data import snapshot_directory
from tests.support.images import write_classes


@pytest.fixture(autouse=True)
def force_worker_start(monkeypatch):
    monkeypatch.setattr(process_pool, "MIN_PARALLEL_SECONDS", 0)
    monkeypatch.setattr("loky.cpu_count", lambda: 3)


def test_output_is_independent_of_cpu_count(monkeypatch):
    monkeypatch.setattr(records, "BATCH_BYTES", 8192)
    (write_classes("photos", cat=40, dog=40) / "cat/12.png").write_bytes(b"")
    options = {"resize": (6, 6), "skip_bad": True}
    datatools.convert("photos", out="three", **options)
    monkeypatch.setattr("loky.cpu_count", lambda: 1)
    datatools.convert("photos", out="one", **options)
    assert snapshot_directory("three") == snapshot_directory("one")


def evaluate_in_pool(*expressions):
    """The first runs in this process, which then starts the workers."""
    with process_pool.ProcessPool() as pool:
        jobs = ((None, f"(os := __import__('os'), {expression})[1]") for expression in expressions)
        return [result for _, result in pool.map(eval, jobs, len(expressions))]


def test_workers_run_jobs_and_exit_with_the_pool():
    parent_pid, *worker_pids = evaluate_in_pool(*["print('chatter') or os.getpid()"] * 3)
    assert parent_pid == os.getpid() not in worker_pids
    for pid in worker_pids:
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)


@pytest.mark.parametrize("sent", [b"", b"\x80\x05B\xff\xff\x00\x00half"], ids=["idle", "sending"])
def test_worker_death_raises_data_error(sent):
    with pytest.raises(DataError, match=r"worker .* died"):
        evaluate_in_pool("0", f"os.write(3, {sent!r}), os.kill(os.getpid(), 9)", "0")


def test_workers_need_no_main_guard_and_exit_with_the_parent():
    script = """
import loky, os
from datatools.utils import process_pool as workers
workers.MIN_PARALLEL_SECONDS, loky.cpu_count = 0, lambda: 3
print("once", flush=True)
with workers.ProcessPool() as pool:
    print(*(result for _, result in pool.map(abs, [(0, -1), (0, -2), (0, -3)], 3)), flush=True)
    os.kill(os.getpid(), 9)
"""
    Path("script.py").write_text(script)
    # Standard error is shared, so it closes only when the workers, too, have ended.
    result = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, result.stdout, result.stderr) == (
        -signal.SIGKILL,
        "once\n1 2 3\n",
        "",
    )
