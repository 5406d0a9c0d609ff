"""Dynamic loss scaling, which keeps small float16 gradients from rounding to zero.

Keras's `LossScaleOptimizer` skips a step with a branch, for which a GPU must wait on the host, and
cannot run inside a replica's XLA program. This one always updates, and reverts by a select.
"""

from collections.abc import Callable

import keras
from keras import ops

from trainer.data.transforms import Tensor

_INITIAL_FACTOR = 2.0**15
_GROWTH_INTERVAL = 2_000


class LossScale:
    """`factor` halves when a gradient overflows, and doubles after 2,000 steps with no overflow."""

    def __init__(self) -> None:
        self.factor = keras.Variable(_INITIAL_FACTOR, dtype="float32", trainable=False)
        self._finite_step_count = keras.Variable(0.0, dtype="float32", trainable=False)
        self.variables = [self.factor, self._finite_step_count]

    def apply_scaled_gradients(
        self,
        apply_gradients: Callable[[list[Tensor]], None],
        gradients: list[Tensor],
        updated_variables: list[keras.Variable],
    ) -> None:
        """Unscale and apply the gradients, and then adjust `factor`.

        Args:
            apply_gradients: The optimizer's update.
            gradients: The gradients of the loss times `factor`.
            updated_variables: All that `apply_gradients` assigns. They keep their previous values
                if any gradient is not finite.
        """
        is_finite = ops.all(ops.stack([ops.all(ops.isfinite(gradient)) for gradient in gradients]))
        previous_values = [ops.copy(variable.value) for variable in updated_variables]
        apply_gradients([gradient / self.factor for gradient in gradients])
        for variable, previous_value in zip(updated_variables, previous_values, strict=True):
            variable.assign(ops.where(is_finite, variable.value, previous_value))
        finite_step_count = ops.where(is_finite, self._finite_step_count + 1, 0.0)
        should_grow = finite_step_count >= _GROWTH_INTERVAL
        self.factor.assign(
            self.factor * ops.where(is_finite, ops.where(should_grow, 2.0, 1.0), 0.5)
        )
        self._finite_step_count.assign(ops.where(should_grow, 0.0, finite_step_count))
