"""Adam's learning rate for each stage of a backbone."""

import keras
import numpy as np
import pytest

from trainer.optim.optimizers import Adam, create_optimizer


@pytest.mark.parametrize(("rank", "last_stage_rate"), [(4, 0.05), (3, 0.002)])
def test_first_step_moves_each_stage_by_its_rate(rank, last_stage_rate):
    names = ["stage6_kernel", "stage7_kernel", "head"]
    variables = [keras.Variable(np.zeros((1,) * rank, np.float32), name=name) for name in names]
    settings = Adam(backbone_lr_mult=0.5, transformer_lr_mult=0.02, stage_decay=0.8)
    optimizer = create_optimizer(settings, {})
    optimizer.learning_rate = 0.1
    optimizer.apply([keras.ops.ones(variable.shape) for variable in variables], variables)
    steps = [-variable.numpy().item() for variable in variables]
    assert steps == pytest.approx([0.8 * last_stage_rate, last_stage_rate, 0.1], rel=1e-3)
