from dataclasses import replace

import pytest

from tests.support.training import create_tiny_cifar
from trainer.engines import startup
from trainer.engines.runtime import Runtime

# Before any test module imports Keras, so that runs can take place in this process.
startup.start_runtime(replace(Runtime.from_environment(), replicas=4))


@pytest.fixture
def data(working_directory):
    return create_tiny_cifar()
