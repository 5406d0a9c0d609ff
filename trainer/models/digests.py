"""SHA-256 digests of a model's architecture and of its weights."""

import hashlib
import json
from typing import Any

import keras

# Keys of a model's JSON whose values differ between processes.
_VOLATILE_KEYS = ("shared_object_id", "code", "module", "registered_name")
_LAYER_NAME_KEYS = ("name", "keras_history", "input_layers", "output_layers")


def hash_architecture(model: keras.Model) -> str | None:
    """Hash a model's layers, their settings and their connections, ignoring the layer names.

    Returns:
        A hexadecimal SHA-256, or None if Keras cannot serialize the model's configuration. Only
        the weights of such a model can be saved.
    """
    try:
        config = json.loads(model.to_json())
    except NotImplementedError, TypeError:
        return None
    name_indices: dict[str, int] = {}

    def canonicalize_config(value: Any, parent_key: str = "") -> Any:
        if isinstance(value, dict):
            return {
                key: canonicalize_config(item, key)
                for key, item in value.items()
                if key not in _VOLATILE_KEYS
            }
        if isinstance(value, list):
            return [canonicalize_config(item, parent_key) for item in value]
        if isinstance(value, str) and parent_key in _LAYER_NAME_KEYS:
            return name_indices.setdefault(value, len(name_indices))
        return value

    return hashlib.sha256(json.dumps(canonicalize_config(config)).encode()).hexdigest()


def compute_weights_sha256(model: keras.Model) -> str:
    """Return the SHA-256 of the concatenated bytes of `model.get_weights()`."""
    digest = hashlib.sha256()
    for array in model.get_weights():
        digest.update(array.tobytes())
    return digest.hexdigest()
