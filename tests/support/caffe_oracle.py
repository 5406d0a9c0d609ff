"""Runs one forward and backward pass of each net in a directory, under Caffe's Python 3.6."""

import sys
from pathlib import Path

import caffe
import numpy as np

for definition in sorted(Path(sys.argv[1]).glob("*.prototxt")):
    print(definition.name, flush=True)
    weights = str(definition.with_suffix(".caffemodel"))
    net = caffe.Net(str(definition), caffe.TRAIN, weights=weights)
    results = {"output " + name: value.copy() for name, value in net.forward().items()}
    if "backward" in definition.name:
        net.backward()
    for name, blobs in net.params.items():
        for index, blob in enumerate(blobs):
            results[f"value {name} {index}"] = blob.data
            results[f"gradient {name} {index}"] = blob.diff
    np.savez(str(definition.with_suffix(".npz")), **results)
