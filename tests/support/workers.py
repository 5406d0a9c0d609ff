"""Workers on this machine's loopback address."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager


def find_free_addresses(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]


def format_tf_config(addresses, index):
    return json.dumps(
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
    )


@contextmanager
def start_cluster(*commands, environments=None):
    """Start a Python process for each list of arguments, and kill them all after the block."""
    addresses = find_free_addresses(len(commands))
    environments = environments or [
        {"TF_CONFIG": format_tf_config(addresses, index)} for index in range(len(commands))
    ]
    workers = [
        subprocess.Popen(
            [sys.executable, *command],
            env=os.environ | environment,
            stderr=subprocess.PIPE,
            text=True,
        )
        for command, environment in zip(commands, environments, strict=True)
    ]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
            worker.stderr.close()


def wait_for_workers(workers):
    """Return each worker's exit code and standard error."""
    stderr_texts = [worker.communicate(timeout=240)[1] for worker in workers]
    return [(worker.returncode, text) for worker, text in zip(workers, stderr_texts, strict=True)]


def run_script_on_workers(source, *names):
    """Run a script on a worker for each name, which it gets as its argument."""
    with start_cluster(*(["-c", source, name] for name in names)) as workers:
        for exit_code, stderr in wait_for_workers(workers):
            assert exit_code == 0, stderr
