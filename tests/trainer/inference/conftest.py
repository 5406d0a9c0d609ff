from contextlib import chdir

import pytest

from tests.support.inference_project import create_inference_project


@pytest.fixture(scope="session")
def inference_project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inference-project")
    with chdir(directory):
        create_inference_project()
    return directory


@pytest.fixture
def in_inference_project(inference_project, working_directory, monkeypatch):
    """Run the test in the shared project. It must write only to `tmp_path`."""
    monkeypatch.chdir(inference_project)
