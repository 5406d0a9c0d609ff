"""Reads the cluster's size and this worker's index from `TF_CONFIG` and Slurm's variables."""

import json
import os
import re
from dataclasses import dataclass

from trainer.errors import RunError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclass(frozen=True)
class ClusterConfig:
    """The workers of a cluster."""

    addresses: list[str]  # each HOST:PORT; the first is the chief
    index: int  # of this worker


def get_worker_count(cluster: str | None) -> int:
    """Return the number of workers in the run. More than one means that a port is opened.

    Args:
        cluster: `slurm` joins the tasks of the Slurm step, and `none` trains alone. With None,
            only `TF_CONFIG` defines a cluster.

    Raises:
        RunError: If `cluster` does not match the environment, or is None in a Slurm step.
    """
    if cluster not in (None, "slurm", "none"):
        raise RunError(f'cluster must be "slurm" or "none", not {cluster!r}')
    if cluster == "none":
        return 1
    if "TF_CONFIG" in os.environ:
        return len(parse_tf_config().addresses) or 1
    task_count = int(os.environ.get("SLURM_STEP_NUM_TASKS") or 0)
    is_interactive = "SLURM_PTY_PORT" in os.environ
    if cluster is None:
        if task_count > 1 and not is_interactive:
            raise RunError(
                f"this is one of {task_count} tasks in a Slurm step. Pass --cluster slurm to join "
                "them as workers of one run, which opens a network port, or --cluster none to "
                "train a separate run in each."
            )
        return 1
    # A step that is started from an interactive shell inherits SLURM_PTY_PORT, but no terminal.
    if not task_count or (is_interactive and os.isatty(0)):
        raise RunError(
            "--cluster slurm needs a step whose tasks all run this command. Start it with srun, "
            "without --pty: srun trainer run ... --cluster slurm"
        )
    return task_count


def get_local_rank() -> int:
    """Return this task's index among the tasks of its Slurm step on this node, or 0."""
    return int(os.environ.get("SLURM_LOCALID") or 0)


def parse_tf_config() -> ClusterConfig:
    """Parse `TF_CONFIG`, which must be set. If it has no cluster, there are no addresses.

    Raises:
        RunError: It is malformed, has a job other than chief and worker, or omits this task.
    """
    try:
        config = json.loads(os.environ["TF_CONFIG"] or "{}")
        if not (jobs := config.get("cluster")):
            return ClusterConfig([], 0)
        if unsupported_jobs := jobs.keys() - {"chief", "worker"}:
            raise RunError(
                f'TF_CONFIG has a "{min(unsupported_jobs)}" job; only chief and worker are used'
            )
        job_name, index = config["task"]["type"], int(config["task"]["index"])
        if not 0 <= index < len(jobs.get(job_name, ())):
            raise RunError(f"TF_CONFIG's task, {job_name} {index}, is not in its cluster")
        addresses = [*jobs.get("chief", ()), *jobs.get("worker", ())]
        for address in addresses:
            port = re.fullmatch(r".+:(\d+)", address)
            if not port or not 0 < int(port[1]) < 2**16 or addresses.count(address) > 1:
                raise RunError(f'in TF_CONFIG, the address "{address}" must be a unique HOST:PORT')
        return ClusterConfig(addresses, addresses.index(jobs[job_name][index]))
    except ValueError, KeyError, TypeError, AttributeError:
        raise RunError(f"TF_CONFIG must be JSON of the form {_EXAMPLE}") from None
