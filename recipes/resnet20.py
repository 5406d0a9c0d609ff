"""ResNet-20 on CIFAR-10 (He et al. 2015, arXiv:1512.03385), with projection shortcuts.

    trainer run resnet20
    trainer run resnet20 --data cifar100 --steps 8000

The paper reports 91.25% on CIFAR-10, with shortcuts that pad with zeros.
"""

import keras
from keras import KerasTensor, layers

from trainer import SGD, Drops, RandomCrop, RandomFlip, Recipe, Scale, Shape, SubtractMean


def apply_conv_norm(x: KerasTensor, filters: int, kernel_size: int, stride: int = 1) -> KerasTensor:
    # At stride 2, Keras's "same" pads one side only, which shifts the map against the shortcut.
    padding = "same" if stride == 1 else "valid"
    if stride > 1 and kernel_size > 1:
        x = layers.ZeroPadding2D(kernel_size // 2)(x)
    x = layers.Conv2D(
        filters, kernel_size, stride, padding, use_bias=False, kernel_initializer="he_normal"
    )(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


def apply_residual_block(x: KerasTensor, filters: int) -> KerasTensor:
    stride = 1 if filters == x.shape[-1] else 2
    shortcut = x if stride == 1 else apply_conv_norm(x, filters, 1, stride)
    x = layers.ReLU()(apply_conv_norm(x, filters, 3, stride))
    return layers.ReLU()(layers.Add()([apply_conv_norm(x, filters, 3), shortcut]))


def resnet(shape: Shape, classes: int, blocks: int = 3) -> keras.Model:
    """A net of 6 * blocks + 2 layers."""
    images = keras.Input(shape)
    x = layers.ReLU()(apply_conv_norm(images, 16, 3))
    for filters in (16, 32, 64):
        for _ in range(blocks):
            x = apply_residual_block(x, filters)
    return keras.Model(images, layers.Dense(classes)(layers.GlobalAveragePooling2D()(x)))


recipe = Recipe(
    data="cifar10",
    model=resnet,
    transforms=[SubtractMean(), Scale(1 / 64), RandomCrop(padding=4), RandomFlip()],
    optimizer=SGD(momentum=0.9, weight_decay=1e-4),
    schedule=Drops(base=0.1, gamma=0.1, at=(0.5, 0.75)),
    batch_size=128,
    steps=64_000,
    eval_every=2_000,
    checkpoint_every=500,
)
