"""Kills a change to the data set in `out` at each of its steps in turn."""

import subprocess
import sys

# The child dies, with no clean-up, just before its n-th rename or deletion.
_SCRIPT = """
import os, sys
from datatools import convert, open_dataset
def hook(event, _):
    global remaining
    if event in ("os.rename", "os.remove", "os.rmdir") and (remaining := remaining - 1) < 0:
        os._exit(9)
for remaining in range(100):
    {before}
    if not os.fork():
        sys.addaudithook(hook)
        {change}
        os._exit(0)
    status = os.wait()[1]
    dataset = open_dataset("out")
    print(*(len(dataset.records(split)) for split in dataset.manifest.splits), flush=True)
    means = dataset.manifest.mean
    assert abs(dataset.read_mean_image().mean() - sum(means) / len(means)) < 1e-3
    if not status:
        break
"""


def count_records_after_each_kill(before, change):
    """Both are Python statements. The last count is that of a change that was left to finish."""
    script = _SCRIPT.format(before=before, change=change)
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()
