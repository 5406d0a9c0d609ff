"""Keras's activations and image layers, each as a function of an N, 8, 8, 4 tensor."""

import keras
import numpy as np
from keras import applications, layers, ops

SHAPE = (8, 8, 4)


class GroupedBlock(keras.Layer):
    """Grouped convolutions that no traversal of a functional graph reaches."""

    def build(self, shape):
        self.convolution = layers.Conv2D(4, 3, groups=2)
        self.convolution.build(shape)
        self.kernel = self.add_weight(shape=(1, 1, 2, 6))

    def call(self, x):
        return ops.conv(self.convolution(x), self.kernel)


def create_activations():
    names = set(dir(keras.activations)) - {"get", "serialize", "deserialize", "threshold"}
    functions = {name: layers.Activation(name) for name in sorted(names) if name[0] != "_"}
    return functions | {
        "threshold": lambda x: keras.activations.threshold(x, 0.5, -1.0),
        "approximate_gelu": lambda x: keras.activations.gelu(x, approximate=True),
        "convolution_silu": layers.Conv2D(4, 3, activation="silu"),
        "dense_gelu": layers.Dense(4, activation="gelu"),
        "clipped_relu": layers.ReLU(2.0, 0.1, 0.5),
        "erf": ops.erf,
    }


def flatten_to_tokens(x):
    return layers.Reshape((64, 4))(x)


def create_layers():
    def wrap_token_layer(layer, input_count=1):
        return lambda x: layer(*[flatten_to_tokens(x)] * input_count)

    def make_preprocessor(mode):
        return lambda x: applications.imagenet_utils.preprocess_input(x[..., :3], mode=mode)

    names_without_arguments = (
        "ELU LeakyReLU ReLU Softmax Identity Flatten BatchNormalization LayerNormalization "
        "RMSNormalization UnitNormalization GlobalAveragePooling2D GlobalMaxPooling2D "
        "ZeroPadding2D ActivityRegularization RandomFlip AutoContrast RandAugment RandomGrayscale "
        "RandomErasing RandomInvert RandomGaussianBlur RandomPerspective RandomColorJitter "
        "RandomShear RandomElasticTransform Solarization"
    )
    names_with_rate = (
        "Dropout SpatialDropout2D GaussianNoise GaussianDropout AlphaDropout RandomRotation "
        "RandomZoom RandomBrightness RandomContrast RandomSharpness"
    )
    merging_names = "Add Subtract Multiply Average Maximum Minimum Concatenate"
    return {
        **{name: getattr(layers, name)() for name in names_without_arguments.split()},
        **{name: getattr(layers, name)(0.1) for name in names_with_rate.split()},
        **{
            name: lambda x, name=name: getattr(layers, name)()([x, ops.flip(x, 2)])
            for name in merging_names.split()
        },
        **{f"preprocess_{mode}": make_preprocessor(mode) for mode in ("caffe", "tf", "torch")},
        **{
            f"{method}_{name}": layer
            for method in ("nearest", "bilinear", "bicubic")
            for name, layer in {
                "upsampling": layers.UpSampling2D(interpolation=method),
                "resizing": layers.Resizing(11, 5, interpolation=method),
            }.items()
        },
        "antialiased_resizing": layers.Resizing(5, 3, antialias=True),
        "lanczos_resizing": layers.Resizing(5, 12, interpolation="lanczos3"),
        "cropped_resizing": layers.Resizing(4, 6, crop_to_aspect_ratio=True),
        "prelu": layers.PReLU(keras.initializers.RandomUniform(0, 1), shared_axes=(1, 2)),
        "prelu_by_pixel": layers.PReLU(keras.initializers.RandomUniform(0, 1)),
        "strided": layers.Conv2D(3, 3, 2, "same"),
        "dilated": layers.Conv2D(3, 3, padding="same", dilation_rate=2),
        "grouped": layers.Conv2D(6, 3, groups=2),
        "grouped_by_channel": layers.Conv2D(8, 3, 2, "same", groups=4),
        "grouped_dilated": layers.Conv2D(6, 3, padding="same", groups=2, dilation_rate=2),
        "grouped_nested": keras.Sequential([keras.Sequential([layers.Conv2D(4, 1, groups=2)])]),
        "grouped_custom": GroupedBlock(),
        "depthwise": layers.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        "depthwise_dilated": layers.DepthwiseConv2D(3, padding="same", dilation_rate=2),
        "separable": layers.SeparableConv2D(3, 3),
        "transposed": layers.Conv2DTranspose(3, 3, 2, "same"),
        "spectral": layers.SpectralNormalization(layers.Conv2D(2, 1)),
        "max_pool": layers.MaxPooling2D(3, 2, "same"),
        "average_pool": layers.AveragePooling2D(3, 2, "same"),
        "adaptive_average_pool": layers.AdaptiveAveragePooling2D(3),
        "adaptive_max_pool": layers.AdaptiveMaxPooling2D(3),
        "group_norm": layers.GroupNormalization(2),
        "instance_norm": layers.GroupNormalization(-1),
        "normalization": layers.Normalization(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1]),
        "rescaling": layers.Rescaling([1, 2, 3, 4], 0.5),
        "constant": lambda x: x * ops.convert_to_tensor(np.arange(256.0).reshape(SHAPE), "float32"),
        "cropping": layers.Cropping2D(((1, 0), (2, 1))),
        "center_crop": layers.CenterCrop(5, 4),
        "random_crop": layers.RandomCrop(5, 4),
        "random_translation": layers.RandomTranslation(0.1, 0.1),
        "permute": layers.Permute((3, 1, 2)),
        "patches": lambda x: ops.image.extract_patches(x, 4),
        "roll": lambda x: ops.roll(x, (2, 2), (1, 2)),
        "dense": layers.Dense(3),
        "einsum": layers.EinsumDense("nhwc,cd->nhwd", (8, 8, 3), bias_axes="d"),
        "dot": lambda x: layers.Dot(1)([flatten_to_tokens(x)] * 2),
        "attention": lambda x: layers.Attention()([flatten_to_tokens(x)] * 2),
        "multi_head": wrap_token_layer(layers.MultiHeadAttention(2, 3), 2),
        "grouped_query": wrap_token_layer(layers.GroupQueryAttention(3, 4, 2), 2),
        "convolution_1d": wrap_token_layer(layers.Conv1D(4, 3, groups=2)),
        "pool_1d": wrap_token_layer(layers.GlobalAveragePooling1D()),
        "positions": lambda x: x + layers.Embedding(8, 4)(ops.arange(8)),
    }


def build_model(functions):
    """One model with an output for each function."""
    images = keras.Input(SHAPE, name="images")
    return keras.Model(images, {name: function(images) for name, function in functions.items()})
