"""The private parts of JAX behave as `trainer.compat.jax` assumes. Each test has a new process."""

import subprocess
import sys

import pytest


def run_script(script):
    imports = "import jax, os, pytest\nfrom trainer.compat import jax as compat"
    return subprocess.check_output([sys.executable, "-c", f"{imports}\n{script}"])


def test_backends_are_initialized_with_the_devices():
    run_script("""
assert not compat.are_backends_initialized()
assert compat.initialize_devices(1) == jax.devices()
assert compat.are_backends_initialized()
""")


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_thread_count_sizes_the_cpu_thread_pool():
    script = "compat.initialize_devices({}); print(len(os.listdir('/proc/self/task')))"
    assert int(run_script(script.format(8))) > int(run_script(script.format(1)))


def test_failed_allocation_is_an_out_of_memory_error():
    run_script("""
jax.config.update("jax_platforms", "cpu")
with pytest.raises(Exception) as error:  # more than a 64-bit machine can address
    jax.numpy.ones((2**24, 2**24)).block_until_ready()
assert compat.is_out_of_memory_error(error.value)
assert not compat.is_out_of_memory_error(ValueError("other"))
""")
