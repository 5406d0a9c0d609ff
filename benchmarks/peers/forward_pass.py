"""Prints the median time of a net's forward pass. It also runs under Caffe's Python 3.6.

The arguments are the runtime and the input's N, C, H and W. The net's files are in the working
directory.
"""

import statistics
import sys
import time
from typing import Any, Callable  # noqa: UP035

import numpy as np

_DURATION_SECONDS = 0.7


def _load_onnxruntime(images: Any) -> Callable[[], object]:
    import onnxruntime

    session = onnxruntime.InferenceSession("net.onnx")
    return lambda: session.run(None, {"data": images})


def _load_opencv(images: Any) -> Callable[[], object]:
    import cv2

    net = cv2.dnn.readNetFromCaffe("net.prototxt", "net.caffemodel")
    return lambda: (net.setInput(images), net.forward(net.getUnconnectedOutLayersNames()))


def _load_caffe(images: Any) -> Callable[[], object]:
    import caffe  # type: ignore[import-not-found]

    net = caffe.Net("net.prototxt", caffe.TEST, weights="net.caffemodel")
    return lambda: net.forward(data=images)


def main() -> None:
    loaders = {"onnxruntime": _load_onnxruntime, "opencv": _load_opencv, "caffe": _load_caffe}
    images = np.random.RandomState(0).rand(*map(int, sys.argv[2:])).astype(np.float32)
    run_forward = loaders[sys.argv[1]](images)
    run_forward()
    timestamps = [time.perf_counter()]
    while len(timestamps) < 4 or timestamps[-1] - timestamps[0] < _DURATION_SECONDS:
        run_forward()
        timestamps.append(time.perf_counter())
    print(statistics.median(np.diff(timestamps)))


if __name__ == "__main__":
    main()
