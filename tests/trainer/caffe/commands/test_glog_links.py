"""The log file's link on Windows, through mocks."""

from pathlib import Path

from trainer.caffe.commands import glog


def test_log_is_linked_without_symlink_privileges(monkeypatch):
    def deny_symlink(*_):
        raise OSError(1314, "A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", deny_symlink)
    glog.set_log_directory("logs")
    glog.log_glog("first line")
    glog.set_log_directory("")
    assert ["first line" in path.read_text() for path in Path("logs").iterdir()] == [True, True]
