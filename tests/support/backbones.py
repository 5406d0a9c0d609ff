"""Tiny backbone checkpoints, and the reference features of these and of published backbones.

To regenerate the references, install timm and transformers and run
`python -m tests.support.backbones`.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

REFERENCE_PATH = Path(__file__).with_name("backbone_features.npz")
HUB_BACKBONES = (
    "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/efficientnet_b0.ra_in1k@1b5383e5f79cc0f7fc067e372f8f26a5fa73f26a",
    "timm/mobilenetv3_small_100.lamb_in1k@76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    "timm/mobilenetv3_large_100.ra_in1k@96f46a1c52932f27492dff66c72378eb99b443a7",
    "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056",
)
# The position embeddings are for 4 x 4 patches. These shrink one axis and enlarge the other.
TINY_IMAGE_SIZE = (24, 56)
TINY_MEAN, TINY_STD = [0.4, 0.5, 0.6], [0.3, 0.2, 0.25]


def generate_pixels(height, width, channel_count=3):
    shape = (1, height, width, channel_count)
    return np.random.default_rng(0).integers(0, 256, shape).astype(np.float32)


def write_tiny_checkpoint(directory, model_type="dinov2", seed=0):
    """Write a transformers checkpoint with 2 blocks of width 8, for 32 x 32 images."""
    from safetensors.numpy import save_file

    is_dinov2 = model_type == "dinov2"
    norm_names = ("norm1", "norm2") if is_dinov2 else ("layernorm_before", "layernorm_after")
    mlp_names = ("mlp.fc1", "mlp.fc2") if is_dinov2 else ("intermediate.dense", "output.dense")
    block_kernels = {
        **{f"attention.attention.{name}": (8, 8) for name in ("query", "key", "value")},
        "attention.output.dense": (8, 8),
        **dict.fromkeys(norm_names, (8,)),
        **dict(zip(mlp_names, [(16, 8), (8, 16)], strict=True)),
    }
    kernels = {"embeddings.patch_embeddings.projection": (8, 3, 8, 8), "layernorm": (8,)}
    shapes = {"embeddings.cls_token": (1, 1, 8), "embeddings.position_embeddings": (1, 17, 8)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        kernels |= {f"{block}.{name}": shape for name, shape in block_kernels.items()}
        if is_dinov2:
            shapes |= {f"{block}.layer_scale{index}.lambda1": (8,) for index in (1, 2)}
            shapes["embeddings.mask_token"] = (1, 8)
    for name, shape in kernels.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng, prefix = np.random.default_rng(seed), "" if is_dinov2 else "vit."
    tensors = {
        prefix + k: rng.normal(0, 0.4, shape).astype(np.float32) for k, shape in shapes.items()
    }
    config = {
        **{"model_type": model_type, "image_size": 32, "patch_size": 8, "hidden_size": 8},
        **{"num_hidden_layers": 2, "num_attention_heads": 2, "qkv_bias": True},
        **{"mlp_ratio": 2, "intermediate_size": 16, "use_swiglu_ffn": False},
        **{"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0, "drop_path_rate": 0.0},
        **{"layerscale_value": 1.0, "layer_norm_eps": 1e-6 if is_dinov2 else 1e-2},
    }
    preprocessor = {"size": 32, "image_mean": TINY_MEAN, "image_std": TINY_STD}
    directory = Path(directory)
    directory.mkdir(parents=True, exist_ok=True)
    save_file(tensors, directory / "model.safetensors", {"format": "pt"})
    (directory / "config.json").write_text(json.dumps(config))
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    return directory


def write_cached_revision(cache_directory, repository_id, revision, seed=0):
    """Add a tiny checkpoint to a Hugging Face cache, as the head of the main branch."""
    repository = Path(cache_directory, f"models--{repository_id.replace('/', '--')}")
    write_tiny_checkpoint(repository / "snapshots" / revision, seed=seed)
    (repository / "refs").mkdir(exist_ok=True)
    (repository / "refs" / "main").write_text(revision)


def write_reference_features():
    import timm
    import torch
    from transformers import AutoModel

    def normalize_pixels(size, mean, std):
        return torch.tensor((generate_pixels(*size) / 255 - mean) / std).float().permute(0, 3, 1, 2)

    torch.set_grad_enabled(False)
    features = {}
    images = normalize_pixels((224, 224), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    for name in HUB_BACKBONES:
        repository_id, revision = name.split("@")
        if name.startswith("timm/"):
            model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0)
            features[name] = model.eval()(images)
        else:
            model = AutoModel.from_pretrained(repository_id, revision=revision)
            features[name] = model(images).pooler_output
    images = normalize_pixels(TINY_IMAGE_SIZE, TINY_MEAN, TINY_STD)
    for model_type, options in {"dinov2": {}, "vit": {"interpolate_pos_encoding": True}}.items():
        with tempfile.TemporaryDirectory() as directory:
            model = AutoModel.from_pretrained(write_tiny_checkpoint(directory, model_type))
            features[model_type] = model(images, **options).last_hidden_state[:, 0]
    np.savez(REFERENCE_PATH, **{name: tensor.numpy() for name, tensor in features.items()})


if __name__ == "__main__":
    write_reference_features()
