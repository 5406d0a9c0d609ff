"""Builds command lines, and runs them in subprocesses while measuring time and memory."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]
_MEMORY_POLL_SECONDS = 0.2


class BenchmarkError(Exception):
    """A benchmark failed. The others still run, and the exit code is 1."""


class BenchmarkSkipped(Exception):
    """This machine lacks what a benchmark needs."""


@dataclass(frozen=True)
class CommandResult:
    seconds: float
    megabytes: float | None
    stdout: str
    stderr: str

    @property
    def log(self) -> str:
        return self.stdout + self.stderr

    def parse_json(self) -> Any:
        return json.loads(self.stdout)


def build_module_command(name: str, **environment: object) -> list[str]:
    """Return the command `python -m NAME` for this interpreter, with `environment` set."""
    assignments = [f"{key}={value}" for key, value in environment.items()]
    return [*(["env", *assignments] if assignments else []), sys.executable, "-m", name]


def build_caffe_command(program: str) -> list[str]:
    """Return the command for a real Caffe program, with OpenBLAS free to select its kernel."""
    if "CAFFE_BIN" not in os.environ:
        raise BenchmarkSkipped("CAFFE_BIN does not name the directory of real Caffe's programs")
    unset = ["env", "-u", "OPENBLAS_CORETYPE", "-u", "OPENBLAS_L2_SIZE"]
    return [*unset, str(Path(os.environ["CAFFE_BIN"]).absolute() / program)]


def build_demitasse_caffe_command(program: str) -> list[str]:
    """Return the Demitasse command that replaces the Caffe `program`."""
    if program == "caffe":
        return [*build_module_command("trainer"), "caffe"]
    return [*build_module_command("datatools"), "caffe", program]


def run_command(
    command: Command, directory: Path | None = None, *, track_memory: bool = False
) -> CommandResult:
    """Run a command to completion.

    Args:
        command: The program and its arguments.
        directory: The working directory.
        track_memory: Whether to poll the peak memory, which costs a little time.

    Returns:
        The wall time, peak memory and output.

    Raises:
        BenchmarkError: The exit code is not 0.
    """
    has_exited, memory_samples = threading.Event(), [0.0]

    def poll_memory() -> None:
        while not has_exited.wait(_MEMORY_POLL_SECONDS):
            memory_samples.append(_read_private_megabytes(process.pid))

    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=directory, stdout=stdout, stderr=stderr) as process:
            if track_memory:
                threading.Thread(target=poll_memory, daemon=True).start()
            process.wait()
        seconds = time.perf_counter() - start
        has_exited.set()
        for stream in (stdout, stderr):
            stream.seek(0)
        texts = (stream.read().decode(errors="replace") for stream in (stdout, stderr))
        result = CommandResult(seconds, max(memory_samples) or None, *texts)
    if process.returncode:
        raise BenchmarkError(f"{shlex.join(map(str, command))} failed:\n{result.log[-2000:]}")
    return result


def _read_private_megabytes(pid: int) -> float:
    """Return the anonymous resident memory of a process and its descendants, on Linux."""
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for task in tasks for child in task.read_text().split()]
        process_megabytes = int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6
        return process_megabytes + sum(map(_read_private_megabytes, children))
    return 0
