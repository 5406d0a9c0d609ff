"""The properties of this machine that affect a run's speed and rounding."""

import platform
from functools import cache
from pathlib import Path

# The instruction sets by which the numerical libraries choose their kernels.
_CPU_FEATURES = ("avx2", "fma", "avx512f", "avx512_bf16", "amx_bf16", "asimd", "sve", "bf16")
_SYSCTL_BRAND_COMMAND = ("/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string")


@cache
def _read_cpuinfo() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().partition("\n\n")[0].splitlines() if path.exists() else []
    entries = (line.partition(":") for line in lines)
    return {key.strip(): value.strip() for key, _, value in entries}


def list_cpu_features() -> list[str]:
    """Return the supported instruction sets that affect kernel selection."""
    flags = (_read_cpuinfo().get("flags") or _read_cpuinfo().get("Features", "")).split()
    return [feature for feature in _CPU_FEATURES if feature in flags]


def count_physical_cores() -> int:
    """Count the physical cores within this process's affinity and container quota."""
    import loky  # `--help` must not load it

    return int(loky.cpu_count(only_physical_cores=True))


@cache
def _get_processor_name() -> str:
    if platform.system() == "Darwin":  # where `platform.processor()` is "arm" for every Apple chip
        import subprocess

        return subprocess.check_output(_SYSCTL_BRAND_COMMAND, text=True).strip()
    arm_identifiers = " ".join(
        filter(None, map(_read_cpuinfo().get, ("CPU implementer", "CPU part")))
    )
    return _read_cpuinfo().get("model name") or arm_identifiers or platform.processor()


def describe_hardware() -> dict[str, object]:
    """Return the `hardware` of a run's record, without its GPU."""
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "processor": _get_processor_name(),
        "features": list_cpu_features(),
    }
