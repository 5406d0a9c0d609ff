"""Which source files count as the user's own code."""

from pathlib import Path

from trainer.config.user_code import is_user_file


def test_package_installed_outside_site_packages_is_not_user_code(monkeypatch):
    site_directory = Path("site").absolute()
    (site_directory / "library-1.0.dist-info").mkdir(parents=True)
    (site_directory / "library-1.0.dist-info/RECORD").write_text("library/layers.py,,\n")
    monkeypatch.syspath_prepend(site_directory)
    assert not is_user_file(str(site_directory / "library/layers.py"))
    assert is_user_file(str(site_directory / "layers.py"))
