"""Runs a LiteRT model, with one single-threaded interpreter for each core, and without Keras."""

import io
import json
import zipfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.engines.keras_import import suppress_native_stderr
from trainer.runs.directory import METADATA_FILENAME
from trainer.utils import hardware

_MAX_WEIGHT_BYTES = 1 << 30  # of all interpreters, each of which packs its own copy

Outputs = dict[str, NDArray[np.float32]]


def append_metadata(path: Path, metadata: dict[str, Any]) -> None:
    """Append a zip archive with `metadata` to a model file, as LiteRT's own metadata is stored."""
    with zipfile.ZipFile(path, "a") as archive:
        # A `ZipInfo` has a fixed date, so that an export repeats byte for byte.
        archive.writestr(zipfile.ZipInfo(METADATA_FILENAME), json.dumps(metadata))


def read_metadata(content: bytes) -> dict[str, Any]:
    """Return what `append_metadata` added to a model file, or an empty dict."""
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(io.BytesIO(content)) as archive:
        return dict(json.loads(archive.read(METADATA_FILENAME)))
    return {}


class LiteRtRunner:
    """Runs a converted model on one sample at a time, so that no output depends on its batch.

    Args:
        content: A model with one input, which accepts a batch of one.
    """

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._idle_interpreters = SimpleQueue[_Interpreter]()
        self._interpreter_count = 0

    def __call__(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[np.float32]]:
        """Return the output for each of `inputs`, for a model with one output."""
        return [output for outputs in self._run_samples(inputs) for output in outputs.values()]

    def compute_outputs(self, batch: NDArray[Any]) -> Outputs:
        """Return each output by its name in the signature, with one row for each of `batch`."""
        rows = self._run_samples(batch)
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def load(self) -> tuple[tuple[int, ...], str]:
        """Create the first interpreter, and return the shape and the dtype of one sample.

        Raises:
            ValueError, RuntimeError: LiteRT cannot run the model.
        """
        self._create_interpreters(1)
        self._idle_interpreters.put(interpreter := self._idle_interpreters.get())
        return tuple(interpreter.input["shape"][1:].tolist()), interpreter.input["dtype"].__name__

    def _create_interpreters(self, count: int) -> None:
        while self._interpreter_count < count:
            self._idle_interpreters.put(_Interpreter(self._content))
            self._interpreter_count += 1

    def release_interpreters(self) -> None:
        """Free the interpreters and their packed weights. A later call creates new ones."""
        self._idle_interpreters, self._interpreter_count = SimpleQueue(), 0

    @cached_property
    def _max_thread_count(self) -> int:
        return min(hardware.count_physical_cores(), max(1, _MAX_WEIGHT_BYTES // len(self._content)))

    def _run_samples(self, samples: Sequence[NDArray[Any]] | NDArray[Any]) -> list[Outputs]:
        thread_count = min(self._max_thread_count, len(samples)) if len(samples) > 1 else 1
        self._create_interpreters(thread_count)
        pending, results = SimpleQueue[int](), dict[int, Outputs]()
        for index in range(len(samples)):
            pending.put(index)
        # One task for each thread: for a small model, a future costs as much as a sample.
        run_pending = partial(self._run_pending, samples, pending, results)
        with ThreadPoolExecutor(thread_count) as executor:
            futures = [executor.submit(run_pending) for _ in range(thread_count - 1)]
            run_pending()
        for future in futures:
            future.result()
        return [results[index] for index in range(len(samples))]

    def _run_pending(
        self,
        samples: Sequence[NDArray[Any]] | NDArray[Any],
        pending: SimpleQueue[int],
        results: dict[int, Outputs],
    ) -> None:
        interpreter = self._idle_interpreters.get()
        try:
            for index in iter(partial(_take_index, pending), None):
                results[index] = interpreter.run_sample(samples[index])
        finally:
            while _take_index(pending) is not None:  # After an error, the other threads stop too.
                pass
            self._idle_interpreters.put(interpreter)


def _take_index(pending: SimpleQueue[int]) -> int | None:
    try:
        return pending.get_nowait()
    except Empty:
        return None


class _Interpreter:
    def __init__(self, content: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        with suppress_native_stderr():
            self._interpreter = Interpreter(model_content=content, num_threads=1)
            self._interpreter.allocate_tensors()
        [self.input] = self._interpreter.get_input_details()
        if self._interpreter.get_signature_list():
            outputs = self._interpreter.get_signature_runner().get_output_details()
        else:
            outputs = {output["name"]: output for output in self._interpreter.get_output_details()}
        self._output_indices = {name: details["index"] for name, details in outputs.items()}

    def run_sample(self, sample: NDArray[Any]) -> Outputs:
        batch = np.ascontiguousarray(sample[None], self.input["dtype"])
        self._interpreter.set_tensor(self.input["index"], batch)
        self._interpreter.invoke()
        return {
            name: self._interpreter.get_tensor(index)[0]
            for name, index in self._output_indices.items()
        }
