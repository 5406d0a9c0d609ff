"""Preprocessing and augmentation, which run inside the compiled step on N, H, W, C floats."""

from trainer.data.transforms.base import (
    OMIT_DEFAULT,
    DatasetStatistics,
    Tensor,
    Transform,
    TransformFunction,
)
from trainer.data.transforms.color import ColorJitter
from trainer.data.transforms.erasing import RandomErasing
from trainer.data.transforms.geometry import AlternatingFlip, RandomCrop, RandomFlip, pad_images
from trainer.data.transforms.mixing import CutMix, MixUp
from trainer.data.transforms.normalization import Normalize, Scale, SubtractMean
from trainer.data.transforms.pipeline import TransformPipeline
from trainer.data.transforms.rand_augment import RandAugment
from trainer.data.transforms.registry import (
    deserialize_transform,
    has_builtin_name_conflict,
    is_builtin_transform,
)
from trainer.data.transforms.resized_crop import RandomResizedCrop

__all__ = [
    "OMIT_DEFAULT",
    "AlternatingFlip",
    "ColorJitter",
    "CutMix",
    "DatasetStatistics",
    "MixUp",
    "Normalize",
    "RandAugment",
    "RandomCrop",
    "RandomErasing",
    "RandomFlip",
    "RandomResizedCrop",
    "Scale",
    "SubtractMean",
    "Tensor",
    "Transform",
    "TransformFunction",
    "TransformPipeline",
    "deserialize_transform",
    "has_builtin_name_conflict",
    "is_builtin_transform",
    "pad_images",
]
