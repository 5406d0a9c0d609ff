"""The outcome of quantizing a model."""

from dataclasses import asdict, dataclass
from typing import Any

from trainer.utils.formatting import format_metric


@dataclass(frozen=True, kw_only=True)
class QuantizationReport:
    """A metric and the file's size, before and after quantization.

    Attributes:
        metric: `accuracy`, `mean_average_precision` or `r2`.
        split: The split that was scored.
        count: The number of its records that were scored.
        before: The metric in float32, or None if it is undefined on those records.
        after: The metric of the written file.
        bytes_before: The size of the float32 file.
        bytes_after: The size of the written file.
        layer_count: The number of convolutions and dense layers.
        float_layer_count: The number of those that compute in float32.
    """

    metric: str
    split: str
    count: int
    before: float | None
    after: float | None
    bytes_before: int
    bytes_after: int
    layer_count: int
    float_layer_count: int

    def to_json(self) -> dict[str, Any]:
        """Return the `quantization` of `trainer export --json`."""
        return asdict(self)

    def format_metrics(self) -> str:
        """Return a line with the metric before and after, and the records that it is for."""
        before, after = (format_metric(self.metric, value) for value in (self.before, self.after))
        split = "" if self.split == "all" else f" {self.split}"
        return (
            f"{self.metric} on {self.count:,}{split} records: {before} in float32, {after} in int8"
        )

    def __str__(self) -> str:
        return (
            f"{self.format_metrics()}\n"
            f"size: {self.bytes_before:,} bytes in float32, {self.bytes_after:,} in int8 "
            f"({self.bytes_after / self.bytes_before:.0%})\n"
            f"layers that compute in float32: {self.float_layer_count} of {self.layer_count}"
        )
