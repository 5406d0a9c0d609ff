"""`nox` runs ruff, mypy, the tests and `trainer reproduce`. Arguments after `--` go to pytest."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "types", "tests", "reproduce"]

PROJECT = nox.project.load_toml("pyproject.toml")


def get_dependency_group(name: str) -> tuple[str, ...]:
    return nox.project.dependency_groups(PROJECT, name)


def compile_source(session: nox.Session) -> None:
    """Write bytecode, as a wheel has. Under PYTHONDONTWRITEBYTECODE each start would compile."""
    session.run("python", "-m", "compileall", "-q", "datatools", "trainer", "benchmarks")


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff on all code, and check that imports follow the layers."""
    session.install(*get_dependency_group("lint"))
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "."})


@nox.session
def types(session: nox.Session) -> None:
    """Run mypy on the source."""
    # Keras and TensorFlow are large, and have no types to check against.
    typed_dependencies = [
        requirement
        for requirement in PROJECT["project"]["dependencies"]
        if not requirement.startswith(("keras", "tensor"))
    ]
    session.install(*typed_dependencies, *get_dependency_group("types"), "nox")
    session.run("mypy")


@nox.session
def tests(session: nox.Session) -> None:
    """Run the tests."""
    session.install("-e", ".[onnx,jax,parquet,pretrained,sweep]", *get_dependency_group("test"))
    compile_source(session)
    session.run("pytest", "--numprocesses=2", "--dist=loadfile", *session.posargs)


@nox.session
def reproduce(session: nox.Session) -> None:
    """Train the first steps of each shipped recipe and of a Caffe solver twice, and compare."""
    session.install("-e", ".")
    compile_source(session)
    solver = Path("tests/support/solver.prototxt").absolute()
    session.chdir(session.create_tmp())
    session.env["DATATOOLS_ROOT"] = "data"
    session.run("datatools", "convert", "mnist-sample", "--force")
    step_counts = {"lenet": 50, "mlp": 200, "resnet20": 3, "mnist_fast": 20, "cifar10_fast": 2}
    jobs = [[name, "--data=mnist-sample", f"--steps={n}"] for name, n in step_counts.items()]
    small_model = ["--set=batch_size=16", "--set=model.widths=[24, 24, 24]"]
    jobs += [["cifar10_gpu", "--data=mnist-sample", "--steps=2", *small_model], [str(solver)]]
    with ThreadPoolExecutor(2) as pool:  # most of each job is a start-up on one core
        list(pool.map(lambda job: session.run("trainer", "reproduce", *job), jobs))


# With pip, PyTorch's build follows pip's own settings, which can omit the CUDA libraries.
@nox.session(venv_backend="virtualenv")
def benchmarks(session: nox.Session) -> None:
    """Run the benchmarks and update docs/performance.md. `-- --help` lists the choices."""
    extras = "jax,onnx,parquet,pretrained,sweep" + (",gpu" if shutil.which("nvidia-smi") else "")
    session.install("-e", f".[{extras}]", *get_dependency_group("benchmarks"))
    compile_source(session)
    session.run("python", "-m", "benchmarks", *session.posargs)
    if not session.posargs:
        session.run("python", "-m", "benchmarks.tolerances")


@nox.session
def proto(session: nox.Session) -> None:
    """Generate the Python modules for the .proto files."""
    session.install(*get_dependency_group("proto"))
    outputs = ["--python_out=.", "--pyi_out=."]
    session.run(
        "python",
        "-m",
        "grpc_tools.protoc",
        "-I.",
        *outputs,
        "datatools/formats/caffe.proto",
        "trainer/caffe/proto/net.proto",
    )
