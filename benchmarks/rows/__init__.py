"""Every benchmark by its name, in the order of the table. Each module here is one group."""

from benchmarks.harness import Benchmark
from benchmarks.rows import (
    accuracy,
    audit,
    convert,
    gpu,
    inference,
    label_errors,
    large,
    nets,
    onnx,
    pretrained,
    records,
    sources,
    startup,
    steps,
    streaming,
    sweeps,
    tutorial,
    width,
)

_GROUPS = (
    records,
    tutorial,
    steps,
    width,
    streaming,
    accuracy,
    gpu,
    nets,
    onnx,
    pretrained,
    sweeps,
    convert,
    inference,
    sources,
    startup,
    large,
    audit,
    label_errors,
)

BENCHMARKS: dict[str, Benchmark] = {
    f"{group.__name__.rpartition('.')[2]}/{name}": benchmark
    for group in _GROUPS
    for name, benchmark in group.BENCHMARKS.items()
}
