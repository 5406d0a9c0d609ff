"""Every test runs in an empty directory, with a mirror that holds nothing."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # the expected values are a CPU's
os.environ["DEMITASSE_CACHE"] = ""
# Only the CPU kernels are cached, since each process would spend seconds on compiling them.
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parents[1] / ".cache" / "kernels")


@pytest.fixture(scope="session", autouse=True)
def isolate_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DATATOOLS_MIRROR", str(tmp_path_factory.mktemp("empty-mirror")))
        patch.setenv("NO_PROXY", "127.0.0.1")
        for name in ("DATATOOLS_ROOT", "TF_CONFIG", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_directory_or_skip(variable, description):
    if not os.environ.get(variable):
        pytest.skip(f"needs {description}: set {variable}")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def real_mirror():
    return get_directory_or_skip(
        "DEMITASSE_TEST_MIRROR", "a directory with the MNIST archives in mnist/"
    )


@pytest.fixture(scope="session")
def caffe():
    """Runs one of real Caffe's programs and returns its log."""
    programs = get_directory_or_skip("CAFFE_BIN", "the directory of real Caffe's programs")

    def run_program(program, *arguments):
        command = [programs / program, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if result.returncode:
            pytest.fail(result.stdout[-200:] + result.stderr[-1500:], pytrace=False)
        return result.stderr

    return run_program


@pytest.fixture
def browse():
    """Opens a page in Chromium, and returns the JSON that its script leaves in its `pre`."""
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--allow-file-access-from-files", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")

    def open_page(page):
        probe = Path("probe.html").resolve()
        probe.write_text(page)
        command = [chromium, *flags, f"--user-data-dir={probe.parent / 'profile'}", probe.as_uri()]
        result = subprocess.run(command, capture_output=True, check=True, timeout=120)
        return json.loads(html.unescape(re.search("<pre>(.*)</pre>", result.stdout.decode())[1]))

    return open_page
