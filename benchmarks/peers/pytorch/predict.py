"""Classifies a directory of photographs with a timm backbone and a linear head.

    python -m benchmarks.peers.pytorch.predict BACKBONE SIZE DIRECTORY

The directory has one subdirectory of images. The head is untrained, which does not change the time.
"""

import sys
from pathlib import Path

import torch

from benchmarks.peers.pytorch.pretrained import compute_outputs, create_loader, load_encoder

_CLASS_COUNT = 10

if __name__ == "__main__":
    backbone, image_size, directory = sys.argv[1:]
    encoder = load_encoder(backbone)
    head = torch.nn.Linear(encoder.num_features, _CLASS_COUNT)
    loader = create_loader(Path(directory), int(image_size))
    probabilities, _ = compute_outputs(
        torch.nn.Sequential(encoder, head, torch.nn.Softmax(1)), loader
    )
    for (path, _), row in zip(loader.dataset.samples, probabilities, strict=True):
        print(f"{row.max():7.2%}  {row.argmax()}  {path}")
