"""CIFAR-10 in seconds on a GPU, by the method of airbench (Keller Jordan, arXiv:2404.00498).

    trainer run cifar10_gpu

The activation, batch size, jitter and rates follow hiverge's cifar10-speedrun. Its accuracy
is with six test-time views. On a CPU, use cifar10_fast.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

import trainer
from trainer import SGD, AlternatingFlip, ColorJitter, Muon, Normalize, RandomCrop, Recipe, Shape


def airbench(shape: Shape, classes: int, widths: Sequence[int] = (64, 256, 256)) -> keras.Model:
    def convolve(x: KerasTensor, filters: int) -> KerasTensor:
        init = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
        return layers.Conv2D(filters, 3, 1, "same", use_bias=False, kernel_initializer=init)(x)

    def normalize(x: KerasTensor) -> KerasTensor:
        x = layers.BatchNormalization(momentum=0.6, epsilon=1e-5, scale=False)(x)
        return layers.Activation("silu")(x)

    images = keras.Input(shape)
    whitening = layers.Conv2D(8 * shape[-1], 2, activation="silu")
    x = whitening(images)
    whitening.kernel.trainable = False  # only its bias is learned
    for filters in widths:
        x = normalize(layers.MaxPooling2D(2)(convolve(x, filters)))
        x = normalize(convolve(x, filters))
    x, init = layers.GlobalMaxPooling2D()(x), keras.initializers.RandomNormal(stddev=0.28)
    x = layers.Dense(classes, use_bias=False, kernel_initializer=init)(x)
    # With small logits, the last layer can share the high rate that the norms' biases need.
    return keras.Model(images, layers.Rescaling(3.6 / widths[-1])(x))


recipe = Recipe(
    data="cifar10",
    model=airbench,
    initializers=[trainer.Whitening(), trainer.Identity()],
    transforms=[
        ColorJitter(brightness=0.07, contrast=0.13),
        Normalize(),
        AlternatingFlip(),
        RandomCrop(padding=2, padding_mode="reflect"),
    ],
    optimizer=Muon(0.655, others=SGD(0.85, weight_decay=4e-5, nesterov=True), others_lr_mult=400),
    schedule=trainer.Linear(0.205),
    label_smoothing=0.09,
    test_flips=True,
    test_shifts=True,
    batch_size=1536,
    epochs=8,
    eval_every=10_000,
    checkpoint_every=10_000,
)
