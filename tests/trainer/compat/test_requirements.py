"""The version ranges that the compat modules rely on."""

import tomllib
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[3]


def test_requirements_exclude_untested_versions_and_platforms():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    required = {item.name: item for item in map(Requirement, project["dependencies"])}
    assert "3.17.0" not in required["keras"].specifier
    assert "2.23.0" not in required["tensorflow"].specifier
    gpu = {item.name: item for item in map(Requirement, project["optional-dependencies"]["gpu"])}
    assert "9.11.0" not in gpu["nvidia-cudnn-cu12"].specifier
    assert not any(item.marker.evaluate({"sys_platform": "win32"}) for item in gpu.values())
