"""Interp and Upsample."""

from trainer.caffe.onnx.graph import Tensor
from trainer.caffe.onnx.layers.context import LayerContext

_END_OF_AXIS = 2**31 - 1


def translate_upsample(context: LayerContext) -> Tensor:
    scale = context.layer.upsample_param.scale
    return context.graph.add_node(
        "Resize",
        context.bottom,
        None,
        [1.0, 1.0, scale, scale],
        mode="nearest",
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def translate_interp(context: LayerContext) -> Tensor:
    graph, x, settings = context.graph, context.bottom, context.layer.interp_param
    if settings.pad_beg or settings.pad_end:  # These are never positive, so they crop.
        stops = [settings.pad_end or _END_OF_AXIS] * 2
        x = graph.add_node("Slice", x, [-settings.pad_beg] * 2, stops, [2, 3])
    size = _compute_interp_size(context, x)
    if size.value is not None:
        static_size = size.value.tolist()
    else:
        static_size = context.bottoms[1].shape[2:] if len(context.bottoms) > 1 else [None, None]
    return graph.add_node(
        "Resize",
        x,
        None,
        None,
        graph.add_node("Concat", graph.add_sizes(x, 0, 2), size, axis=0),
        mode="linear",
        coordinate_transformation_mode="align_corners",
        shape=(*x.shape[:2], *static_size),
    )


def _compute_interp_size(context: LayerContext, x: Tensor) -> Tensor:
    """Return the output's height and width, as an int64 vector."""
    graph, settings = context.graph, context.layer.interp_param
    if len(context.bottoms) > 1:
        return graph.add_sizes(context.bottoms[1], 2, 4)
    factor_count = settings.HasField("zoom_factor") + settings.HasField("shrink_factor")
    if factor_count != 1 and min(settings.height, settings.width) > 0:
        return graph.add_constant([settings.height, settings.width])
    size = graph.add_sizes(x, 2, 4)
    if size.value is not None:
        return graph.add_constant(
            (size.value - 1) // settings.shrink_factor * settings.zoom_factor + 1
        )
    intervals = graph.add_node("Div", graph.add_node("Sub", size, [1]), [settings.shrink_factor])
    return graph.add_node("Add", graph.add_node("Mul", intervals, [settings.zoom_factor]), [1])
