"""Runs an ONNX model on the CPU, without Keras."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainer.engines.keras_import import suppress_native_stderr
from trainer.utils import hardware

_FATAL_SEVERITY = 4
_DTYPES = {"tensor(uint8)": "uint8", "tensor(float)": "float32"}


def create_session(model: bytes | str) -> Any:
    """Return an `InferenceSession` for a serialized model or a file name, which logs nothing."""
    with suppress_native_stderr():
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_SEVERITY  # Errors are raised as well.
        options.intra_op_num_threads = hardware.count_physical_cores()  # within a container's quota
        # Between calls, the cores decode images or run the original model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class OnnxRunner:
    """Runs a serialized model with one input."""

    def __init__(self, content: bytes) -> None:
        self._session = create_session(content)

    def get_properties(self) -> dict[str, str]:
        """Return the model's metadata properties."""
        return dict(self._session.get_modelmeta().custom_metadata_map)

    def load(self) -> tuple[tuple[int, ...], str]:
        """Return the shape and the dtype of one sample."""
        [model_input] = self._session.get_inputs()
        return tuple(model_input.shape[1:]), _DTYPES[model_input.type]

    def compute_outputs(self, batch: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        """Return each output by name."""
        [model_input] = self._session.get_inputs()
        names = [output.name for output in self._session.get_outputs()]
        outputs = self._session.run(names, {model_input.name: np.ascontiguousarray(batch)})
        return dict(zip(names, outputs, strict=True))
