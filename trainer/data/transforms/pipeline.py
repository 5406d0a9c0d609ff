"""Composes a recipe's transforms into one function."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

from keras import ops

from trainer.data.partners import PARTNER_PREFIX
from trainer.data.transforms.base import DatasetStatistics, Tensor, Transform
from trainer.data.transforms.mixing import MixingTransform, mix_images


class TransformPipeline:
    """A recipe's transforms, bound to the statistics of its data.

    Attributes:
        transforms: The transforms, in order.
        statistics: What they are bound to.
        stages: Each transform's function, and how many random values it takes for an image.
        random_value_count: The total of those counts.
        alternation_mask: For each random value, its transform's `alternates`.
        mixes_targets: Whether training needs `PairedSamples` and `apply_with_targets`.
    """

    def __init__(self, transforms: Sequence[Transform], statistics: DatasetStatistics) -> None:
        self.transforms, self.statistics = tuple(transforms), statistics
        self.stages = [
            (transform.bind(statistics, transforms[:index]), transform.draws)
            for index, transform in enumerate(transforms)
        ]
        self.random_value_count = sum(transform.draws for transform in transforms)
        self.alternation_mask = tuple(
            transform.alternates for transform in transforms for _ in range(transform.draws)
        )
        offsets = accumulate((transform.draws for transform in transforms), initial=0)
        self._columns = [slice(start, stop) for start, stop in pairwise(offsets)]
        self._mixing_transforms = {
            index: transform
            for index, transform in enumerate(transforms)
            if isinstance(transform, MixingTransform)
        }
        self.mixes_targets = bool(self._mixing_transforms)

    def __call__(self, images: Tensor, random_values: Tensor | None = None) -> Tensor:
        """Cast `images` (N, H, W, C) to float32, and apply each transform that does not mix.

        `random_values` has the shape (N, `random_value_count`), and is None in evaluation.
        """
        return self._apply_stages(slice(None), images, random_values)

    def apply_with_targets(
        self, batch: Mapping[str, Tensor], encode_targets: Callable[[Tensor], Tensor]
    ) -> tuple[Tensor, Tensor]:
        """Transform a training batch, and mix its samples. It needs `mixes_targets`.

        Args:
            batch: The inputs that `PairedSamples` reads.
            encode_targets: Maps a batch's `label` to float32 targets (N, K) that mix linearly.

        Returns:
            The images (N, H, W, C) and their targets (N, K).
        """
        mixing_index = min(self._mixing_transforms)
        images, partners = (
            self._apply_stages(
                slice(mixing_index),
                batch[f"{prefix}image"],
                batch[f"{prefix}random_values"],
            )
            for prefix in ("", PARTNER_PREFIX)
        )
        random_values = batch["random_values"]
        images, partner_shares = mix_images(
            list(self._mixing_transforms.values()),
            images,
            partners,
            random_values[:, self._columns[mixing_index]],
        )
        targets = encode_targets(batch["label"])
        partner_targets = encode_targets(batch[f"{PARTNER_PREFIX}label"])
        return (
            self._apply_stages(slice(mixing_index, None), images, random_values),
            targets + (partner_targets - targets) * partner_shares,
        )

    def _apply_stages(self, stages: slice, images: Tensor, random_values: Tensor | None) -> Tensor:
        images = ops.cast(images, "float32")
        for (apply_transform, _), columns in zip(
            self.stages[stages], self._columns[stages], strict=True
        ):
            values = None if random_values is None else random_values[:, columns]
            images = apply_transform(images, values)
        return images
