"""The models of the shipped recipes."""

import numpy as np
from keras import layers

import trainer
from trainer.runs import checkpoints


def test_cifar10_gpu_learns_only_the_whitening_bias_and_exports(data):
    overrides = {"batch_size": 4, "model.widths": [24, 24, 24], "checkpoint_every": 1}
    run = trainer.run(
        "cifar10_gpu", steps=2, overrides=overrides, tuning="gpu", precision="bfloat16"
    )
    first, second = (np.load(path) for path in checkpoints.list_checkpoints(run.path))
    kernel, bias = sorted(("model/0", "model/1"), key=lambda name: -first[name].ndim)
    np.testing.assert_array_equal(first[kernel], second[kernel])
    assert (first[bias] != second[bias]).any()
    scores = trainer.evaluate(run.path)
    assert scores.accuracy == run.test_accuracy
    assert trainer.export(run.path, format="litert", out="net.tflite")[0].exists()


def test_resnet20_strided_convolution_is_centered_on_its_shortcut():
    model = trainer.load("resnet20").model((32, 32, 3), 10)
    strided = [x for x in model.layers if isinstance(x, layers.Conv2D) and x.strides == (2, 2)]
    assert sorted(layer.kernel_size[0] for layer in strided) == [1, 1, 3, 3]
    for layer in (layer for layer in strided if layer.kernel_size == (3, 3)):
        [padding] = [x for x in model.layers if x.output is layer.input]
        kernel = np.zeros(layer.kernel.shape, np.float32)
        kernel[1, 1, 0, 0] = 1
        layer.kernel.assign(kernel)
        maps = np.random.default_rng(0).random((1, *padding.input.shape[1:]), np.float32)
        np.testing.assert_allclose(layer(padding(maps))[..., 0], maps[:, ::2, ::2, 0], atol=1e-6)
