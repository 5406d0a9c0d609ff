"""Nets in the style of Caffe's examples. Each reads the blobs `data` and `label`."""

from benchmarks.prototxt import (
    make_conv,
    make_dense,
    make_in_place_layers,
    make_layer,
    make_loss_and_accuracy,
    make_pool,
)

_DOUBLE_BIAS_RATE = "param { lr_mult: 1 } param { lr_mult: 2 }"


def _make_lenet_body(bottom: str, prefix: str = "", share_weights: bool = False) -> str:
    def make_param_specs(index: int) -> str:
        return (
            f'param {{ name: "w{index}" }} param {{ name: "b{index}" lr_mult: 2 }}'
            if share_weights
            else _DOUBLE_BIAS_RATE
        )

    return (
        make_conv(bottom, f"{prefix}conv1", 20, 5, layer_settings=make_param_specs(1))
        + make_pool(f"{prefix}conv1", f"{prefix}pool1", "MAX", 2, 2)
        + make_conv(f"{prefix}pool1", f"{prefix}conv2", 50, 5, layer_settings=make_param_specs(2))
        + make_pool(f"{prefix}conv2", f"{prefix}pool2", "MAX", 2, 2)
        + make_dense(f"{prefix}pool2", f"{prefix}hidden", 500, make_param_specs(3))
        + make_in_place_layers(f"{prefix}hidden", "ReLU")
        + make_dense(f"{prefix}hidden", f"{prefix}scores", 10, make_param_specs(4))
    )


def make_lenet() -> str:
    return _make_lenet_body("data") + make_loss_and_accuracy("scores")


def make_siamese() -> str:
    """Reads pairs as two channels, and labels of 1 for a pair that is alike."""
    branches = _make_lenet_body("left", "l_", share_weights=True) + _make_lenet_body(
        "right", "r_", share_weights=True
    )
    return (
        make_layer("Slice", "data", "left right")
        + branches
        + make_layer("ContrastiveLoss", "l_scores r_scores label", "loss")
    )


def make_autoencoder() -> str:
    prototxt, blob = (
        make_layer("Flatten", "data", "flat") + make_layer("Silence", "label", ""),
        "flat",
    )
    for index, units in enumerate((1000, 500, 250, 30, 250, 500, 1000, 784)):
        prototxt += make_dense(blob, blob := f"fc{index}", units) + (
            make_in_place_layers(blob, "Sigmoid") if units not in (30, 784) else ""
        )
    error = make_layer("Sigmoid", blob, "image") + make_layer(
        "EuclideanLoss", "image flat", "error", "loss_weight: 0"
    )
    return prototxt + make_layer("SigmoidCrossEntropyLoss", f"{blob} flat", "loss") + error


def _make_cifar_net(stages: list[tuple[str, ...]], head: str) -> str:
    """Three 5x5 convolutions, each followed by the operations of its stage."""
    prototxt, blob = "", "data"
    for index, (filters, operations) in enumerate(zip((32, 32, 64), stages, strict=True)):
        prototxt += make_conv(blob, blob := f"conv{index}", filters, 5, "pad: 2")
        for operation in operations:
            bottom, blob = blob, f"{operation}{index}"
            lrn_settings = (
                "[local_size: 3 alpha: 0.00005 norm_region: WITHIN_CHANNEL]"
                if operation == "LRN"
                else ""
            )
            prototxt += (
                make_pool(bottom, blob, operation, 3, 2)
                if operation in ("MAX", "AVE")
                else make_layer(operation, bottom, blob, lrn_settings)
            )
    return prototxt + head + make_loss_and_accuracy("scores")


def make_cifar_quick() -> str:
    head = make_dense("AVE2", "hidden", 64) + make_dense("hidden", "scores", 10)
    return _make_cifar_net([("MAX", "ReLU"), ("ReLU", "AVE"), ("ReLU", "AVE")], head)


def make_cifar_full() -> str:
    stages = [("MAX", "ReLU", "LRN"), ("ReLU", "AVE", "LRN"), ("ReLU", "AVE")]
    return _make_cifar_net(stages, make_dense("AVE2", "scores", 10))


def make_cifar_sigmoid_bn() -> str:
    later_stage = ("BatchNorm", "Sigmoid", "AVE")
    return _make_cifar_net(
        [("MAX", "BatchNorm", "Sigmoid"), later_stage, later_stage],
        make_dense("AVE2", "scores", 10),
    )


def _make_conv_batch_norm(
    bottom: str, top: str, filters: int, kernel_size: int, stride: int
) -> str:
    settings = f"stride: {stride} pad: {kernel_size // 2} bias_term: false"
    return make_conv(bottom, top, filters, kernel_size, settings) + make_in_place_layers(
        top, "BatchNorm", "Scale"
    )


def make_resnet20() -> str:
    prototxt, blob = (
        _make_conv_batch_norm("data", "stem", 16, 3, 1) + make_in_place_layers("stem", "ReLU"),
        "stem",
    )
    for block in range(9):
        filters, stride = 16 << block // 3, 2 if block in (3, 6) else 1
        first_conv, second_conv, shortcut = (
            f"a{block}",
            f"b{block}",
            f"side{block}" if stride == 2 else blob,
        )
        if stride == 2:
            prototxt += _make_conv_batch_norm(blob, shortcut, filters, 1, 2)
        prototxt += (
            _make_conv_batch_norm(blob, first_conv, filters, 3, stride)
            + make_in_place_layers(first_conv, "ReLU")
            + _make_conv_batch_norm(first_conv, second_conv, filters, 3, 1)
        )
        prototxt += make_layer(
            "Eltwise", f"{second_conv} {shortcut}", blob := f"sum{block}"
        ) + make_in_place_layers(blob, "ReLU")
    prototxt += make_layer("Pooling", blob, "pool", "[pool: AVE global_pooling: true]")
    return prototxt + make_dense("pool", "scores", 10) + make_loss_and_accuracy("scores")


def make_resnet152() -> str:
    prototxt = _make_conv_batch_norm("data", "stem", 64, 7, 2) + make_in_place_layers(
        "stem", "ReLU"
    )
    prototxt += make_pool("stem", blob := "stem_pool", "MAX", 3, 2)
    for stage, block_count in enumerate((3, 8, 36, 3)):
        for block in range(block_count):
            name, filters = f"res{stage}_{block}", 64 << stage
            stride, shortcut = 2 if stage and not block else 1, blob if block else f"{name}_side"
            if not block:
                prototxt += _make_conv_batch_norm(blob, shortcut, 4 * filters, 1, stride)
            prototxt += (
                _make_conv_batch_norm(blob, f"{name}a", filters, 1, stride)
                + make_in_place_layers(f"{name}a", "ReLU")
                + _make_conv_batch_norm(f"{name}a", f"{name}b", filters, 3, 1)
                + make_in_place_layers(f"{name}b", "ReLU")
                + _make_conv_batch_norm(f"{name}b", f"{name}c", 4 * filters, 1, 1)
                + make_layer("Eltwise", f"{shortcut} {name}c", blob := name)
                + make_in_place_layers(blob, "ReLU")
            )
    prototxt += make_pool(blob, "pool", "AVE", 7, 1)
    return prototxt + make_dense("pool", "scores", 1000) + make_loss_and_accuracy("scores")


def _make_conv_relu(
    bottom: str, top: str, filters: int, kernel_size: int, conv_settings: str = ""
) -> str:
    return make_conv(
        bottom, top, filters, kernel_size, conv_settings or f"pad: {kernel_size // 2}"
    ) + make_in_place_layers(top, "ReLU")


def _make_lrn(bottom: str, top: str) -> str:
    return make_layer("LRN", bottom, top, "[local_size: 5 alpha: 0.0001]")


def make_alexnet(hidden_units: int = 4096) -> str:
    return (
        _make_conv_relu("data", "c1", 96, 11, "stride: 4")
        + (_make_lrn("c1", "n1") + make_pool("n1", "p1", "MAX", 3, 2))
        + _make_conv_relu("p1", "c2", 256, 5, "pad: 2 group: 2")
        + (_make_lrn("c2", "n2") + make_pool("n2", "p2", "MAX", 3, 2))
        + _make_conv_relu("p2", "c3", 384, 3)
        + _make_conv_relu("c3", "c4", 384, 3, "pad: 1 group: 2")
        + _make_conv_relu("c4", "c5", 256, 3, "pad: 1 group: 2")
        + make_pool("c5", "p5", "MAX", 3, 2)
        + (make_dense("p5", "fc6", hidden_units) + make_in_place_layers("fc6", "ReLU", "Dropout"))
        + (make_dense("fc6", "fc7", hidden_units) + make_in_place_layers("fc7", "ReLU", "Dropout"))
        + (make_dense("fc7", "scores", 1000) + make_loss_and_accuracy("scores"))
    )


# The widths of each module's branches: 1x1; reduce and 3x3; reduce and 5x5; after the pool.
_INCEPTION_WIDTHS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def make_googlenet() -> str:
    prototxt = _make_conv_relu("data", "c1", 64, 7, "stride: 2 pad: 3") + make_pool(
        "c1", "p1", "MAX", 3, 2
    )
    prototxt += (
        _make_lrn("p1", "n1")
        + _make_conv_relu("n1", "c2", 64, 1)
        + _make_conv_relu("c2", "c3", 192, 3)
    )
    prototxt, blob = prototxt + _make_lrn("c3", "n2"), "n2"
    for module, widths in _INCEPTION_WIDTHS.items():
        if module.endswith("a"):
            prototxt += make_pool(blob, blob := f"{module}/in", "MAX", 3, 2)
        prototxt += _make_conv_relu(blob, f"{module}/1", widths[0], 1)
        for kernel_size, reduced, filters in ((3, *widths[1:3]), (5, *widths[3:5])):
            prototxt += _make_conv_relu(blob, f"{module}/r{kernel_size}", reduced, 1)
            prototxt += _make_conv_relu(
                f"{module}/r{kernel_size}", f"{module}/{kernel_size}", filters, kernel_size
            )
        prototxt += make_pool(blob, f"{module}/pool", "MAX", 3, 1, 1) + _make_conv_relu(
            f"{module}/pool", f"{module}/p", widths[5], 1
        )
        prototxt += make_layer(
            "Concat", f"{module}/1 {module}/3 {module}/5 {module}/p", blob := module
        )
        if module in ("4a", "4d"):
            prototxt += make_pool(blob, f"{module}/side", "AVE", 5, 3) + _make_conv_relu(
                f"{module}/side", f"{module}/sc", 128, 1
            )
            prototxt += make_dense(f"{module}/sc", f"{module}/fc", 1024) + make_in_place_layers(
                f"{module}/fc", "ReLU", "Dropout"
            )
            prototxt += make_dense(f"{module}/fc", f"{module}/scores", 1000)
            prototxt += make_layer(
                "SoftmaxWithLoss", f"{module}/scores label", f"{module}/loss", "loss_weight: 0.3"
            )
    prototxt += make_pool(blob, "pool", "AVE", 7, 1) + make_in_place_layers("pool", "Dropout")
    return prototxt + make_dense("pool", "scores", 1000) + make_loss_and_accuracy("scores")
