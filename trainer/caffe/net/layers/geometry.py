"""Kernel sizes, strides, padding and output sizes of convolution and pooling layers."""

from typing import Any

from trainer.errors import RecipeError

Pair = tuple[int, int]


def parse_spatial_pair(settings: Any, name: str, default: int | None) -> Pair:
    """Read a setting's height and width, such as from `stride` or `stride_h` and `stride_w`.

    Args:
        settings: A `convolution_param` or a `pooling_param`.
        name: `kernel`, `stride`, `pad` or `dilation`.
        default: The value for both axes if the setting is absent, or None if it is required.

    Raises:
        RecipeError: The setting is missing, given in both forms, or out of range.
    """
    field_name = "kernel_size" if name == "kernel" else name
    fields = {field.name: value for field, value in settings.ListFields()}
    values = fields.get(field_name, [])
    values = [values] if isinstance(values, int) else list(values)
    if f"{name}_h" in fields or f"{name}_w" in fields:
        if values:
            raise RecipeError(f"{field_name}={values} cannot be combined with {name}_h or {name}_w")
        values = [fields.get(f"{name}_h", 0), fields.get(f"{name}_w", 0)]
    if not values and default is not None:
        return default, default
    min_value = 0 if name == "pad" else 1
    if len(values) not in (1, 2) or min(values) < min_value:
        raise RecipeError(
            f"{field_name}={values} must be one value, or a height and a width, of at least "
            f"{min_value}"
        )
    return values[0], values[-1]


def compute_same_padding(size: int, kernel_size: int, stride: int) -> Pair:
    """Compute the padding before and after an axis for Keras's `padding="same"`."""
    total = max((-(-size // stride) - 1) * stride + kernel_size - size, 0)
    return total // 2, total - total // 2


def compute_floor_output_size(size: int, kernel_size: int, stride: int, pad: int) -> int:
    """Compute the number of complete windows along an axis."""
    return (size + 2 * pad - kernel_size) // stride + 1


def compute_pooled_size(size: int, kernel_size: int, stride: int, pad: int, is_padded: bool) -> int:
    """Compute the output size of Caffe's pooling along an axis.

    Caffe rounds up, but if either axis `is_padded`, the last window must start inside the image.
    """
    output_size = -(-(size + 2 * pad - kernel_size) // stride) + 1
    if is_padded and (output_size - 1) * stride >= size + pad:
        return output_size - 1
    return output_size
