"""Each family of `keras.applications`, with its `preprocess_input`, exports to ONNX and LiteRT.

To save time a family has few blocks where its builder allows that, and is otherwise cut short.
"""

from pathlib import Path

import keras
import numpy as np
import pytest
from keras import applications
from keras.src.applications import convnext, densenet, efficientnet, efficientnet_v2, nasnet, resnet

from trainer.engines.tensorflow.export import writers


def truncate_model(model, layer_name):
    return keras.Model(model.input, model.get_layer(layer_name).output)


def build_resnet(stack, preactivation, options):
    return resnet.ResNet(lambda x: stack(x, 8, 2, name="conv2"), preactivation, True, **options)


def build_efficientnet_v2(options):
    blocks = efficientnet_v2.DEFAULT_BLOCKS_ARGS["efficientnetv2-b0"]
    return efficientnet_v2.EfficientNetV2(
        0.25, 0.5, 32, blocks_args=[blocks[0], *blocks[2:4]], name="efficientnetv2-b0", **options
    )


BUILDERS = {
    "convnext": lambda options: convnext.ConvNeXt(
        [1] * 4, [8] * 4, 0.1, layer_scale_init_value=1.0, **options
    ),
    "densenet": lambda options: densenet.DenseNet([1, 1, 1, 1], **options),
    "efficientnet": lambda options: efficientnet.EfficientNet(
        0.25, 1, 32, blocks_args=efficientnet.DEFAULT_BLOCKS_ARGS[:2], **options
    ),
    "efficientnet_v2": build_efficientnet_v2,
    "inception_resnet_v2": lambda options: truncate_model(
        applications.InceptionResNetV2(**options), "block35_1_ac"
    ),
    "inception_v3": lambda options: truncate_model(applications.InceptionV3(**options), "mixed0"),
    "mobilenet": lambda options: truncate_model(
        applications.MobileNet(alpha=0.25, **options), "conv_pw_3_relu"
    ),
    "mobilenet_v2": lambda options: truncate_model(
        applications.MobileNetV2(alpha=0.35, **options), "block_2_add"
    ),
    "mobilenet_v3": lambda options: truncate_model(
        applications.MobileNetV3Small(**options), "expanded_conv_4_add"
    ),
    "nasnet": lambda options: truncate_model(
        nasnet.NASNet(
            penultimate_filters=96, num_blocks=1, stem_block_filters=4, default_size=32, **options
        ),
        "normal_concat_0",
    ),
    "resnet": lambda options: build_resnet(resnet.stack_residual_blocks_v1, False, options),
    "resnet_v2": lambda options: build_resnet(resnet.stack_residual_blocks_v2, True, options),
    "vgg16": lambda options: truncate_model(applications.VGG16(**options), "block2_pool"),
    "vgg19": lambda options: truncate_model(applications.VGG19(**options), "block2_pool"),
    "xception": lambda options: truncate_model(
        applications.Xception(**options), "block3_sepconv1_bn"
    ),
}
SIZES = {"inception_resnet_v2": 75, "inception_v3": 75, "xception": 71}


def test_every_family_has_a_builder():
    families = {
        name for name, member in vars(applications).items() if hasattr(member, "preprocess_input")
    }
    assert families - {"imagenet_utils", "resnet50"} == BUILDERS.keys()


@pytest.mark.parametrize("family", BUILDERS)
def test_exported_features_match_keras(family):
    keras.utils.set_random_seed(0)
    shape = (SIZES.get(family, 32),) * 2 + (3,)
    network = BUILDERS[family]({"include_top": False, "weights": None, "input_shape": shape})
    inputs = keras.Input(shape, dtype="uint8")
    prepared = getattr(applications, family).preprocess_input(keras.ops.cast(inputs, "float32"))
    # Features and not probabilities, which are uniform or saturated in an untrained model.
    model = keras.Model(inputs, {"features": network(prepared)})
    images = np.random.default_rng(0).integers(0, 256, (2, *shape), np.uint8)
    expected = np.asarray(model(images)["features"])
    tolerance = 1e-4 * np.abs(expected).max()
    assert np.abs(expected[0] - expected[1]).max() > 100 * tolerance
    for write in (writers.write_onnx, writers.write_litert):
        actual = write(model, Path(write.__name__), {})(images)["features"]
        np.testing.assert_allclose(actual, expected, atol=tolerance, err_msg=write.__name__)
