"""What is imported as training starts. Each stub package writes a marker file."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.training import LINEAR_RECIPE, create_tiny_cifar, write_recipe

ASSERT_SKLEARN_NOT_IMPORTED = "assert not os.path.exists('sklearn.imported')"


@pytest.fixture
def list_imported_stubs():
    Path("site").mkdir()
    for name in ("torch", "cv2", "sklearn"):
        Path(f"site/{name}.py").write_text(f"open('{name}.imported', 'w').close()\n")

    def run_python(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
        subprocess.run([sys.executable, *arguments], env=environment, check=True)
        return {path.stem for path in Path().glob("*.imported")}

    return run_python


def test_cli_does_not_import_unused_packages_but_the_recipe_can(list_imported_stubs):
    create_tiny_cifar()
    recipe = write_recipe(
        f"import os\n{ASSERT_SKLEARN_NOT_IMPORTED}\nimport sklearn\n{LINEAR_RECIPE}"
    )
    assert list_imported_stubs("-m", "trainer", "run", recipe) == {"cv2", "sklearn"}


def test_python_api_imports_all_of_keras_and_leaves_gc_enabled(list_imported_stubs):
    script = "import gc, trainer; trainer.SGD; assert gc.isenabled() and not gc.get_freeze_count()"
    assert list_imported_stubs("-c", script) == {"cv2", "sklearn"}
