import hashlib
import random
import threading
import time
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import datatools
from datatools.download import catalog, mirrors
from datatools.download.catalog import CatalogFile
from datatools.download.http import LowSpeedTimeout
from datatools.errors import DataError
from tests.support.data import build_cifar10_files, build_tar_gz, run_datatools_cli, write_files

BODY = random.Random(0).randbytes(40_000)


def build_catalog_file(name, body):
    return CatalogFile(name, len(body), hashlib.sha256(body).hexdigest(), ())


FILE = build_catalog_file("set.gz", BODY)


class MirrorHandler(BaseHTTPRequestHandler):
    """The first segment of the request path selects the failure mode."""

    def do_GET(self):
        mode = self.path.split("/")[1]
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((mode, start))
        if mode == "forbidden":
            return self.send_error(403)
        if mode == "silent":
            return time.sleep(0.6)
        start = 0 if mode == "norange" else start
        bodies_by_mode = {"html": b"<html>Sign in</html>", "wrong": BODY[::-1], "endless": BODY * 3}
        body = bodies_by_mode.get(mode, self.server.body)[start:]
        self.send_response(206 if start else 200)
        if mode != "endless":
            self.send_header("Content-Length", str(len(body)))
        if mode == "labelled":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        body = {"flaky": body[:15_000], "dying": body[: max(0, 15_000 - start)]}.get(mode, body)
        chunk_size = {"crawl": 1, "slow": 1_000}.get(mode, 1 << 20)
        with suppress(OSError):
            for offset in range(0, len(body), chunk_size):
                self.wfile.write(body[offset : offset + chunk_size])
                time.sleep(0.01)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(mirrors, "DEFAULT_TIMEOUT", LowSpeedTimeout(150_000, 0.3))
    monkeypatch.setattr(mirrors, "FALLBACK_TIMEOUT", LowSpeedTimeout(1_000, 0.5))
    with ThreadingHTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.requests, server.body = [], BODY
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def assert_download_succeeds(server, *modes):
    mirrors.download_from_mirrors(
        FILE, Path(), [f"{server.url}/{mode}" for mode in modes], FILE.name
    )
    assert [path.name for path in Path().iterdir()] == [FILE.name]
    assert Path(FILE.name).read_bytes() == BODY


@pytest.mark.parametrize(
    ("mode", "reason"),
    [
        ("forbidden", "HTTP 403"),
        ("html", "it offers 20 bytes, not 40,000"),
        ("wrong", FILE.sha256),
        ("endless", "more than the expected"),
        ("crawl", "too slow"),
        ("silent", "no answer"),
        ("dying", "the connection broke"),
    ],
)
def test_failing_mirror_is_reported_and_skipped(server, capsys, mode, reason):
    with pytest.raises(DataError, match=reason):
        assert_download_succeeds(server, mode)
    assert not Path(FILE.name).exists()
    assert_download_succeeds(server, mode, "good")
    assert f"/{mode}: " in capsys.readouterr().err


def test_broken_connection_resumes_at_its_offset(server):
    assert_download_succeeds(server, "flaky")
    assert [start for _, start in server.requests] == [0, 15_000, 30_000]


@pytest.mark.parametrize(
    ("mode", "partial", "starts"),
    [
        ("good", BODY[:100], [100]),
        ("norange", BODY[:100], [100]),
        ("good", b"x" * 100, [100, 0]),
        ("good", BODY, []),
        ("good", BODY * 2, [0]),
    ],
    ids=["resumed", "range ignored", "wrong start", "complete", "too long"],
)
def test_existing_partial_file_is_resumed_or_restarted(server, mode, partial, starts):
    Path("set.gz.part").write_bytes(partial)
    assert_download_succeeds(server, mode)
    assert [start for _, start in server.requests] == starts


def test_slow_mirror_is_retried_last(server):
    assert_download_succeeds(server, "slow", "forbidden")
    assert [mode for mode, _ in server.requests] == ["slow", "forbidden", "slow"]


def test_cached_file_is_verified_on_each_use(server):
    assert_download_succeeds(server, "labelled")
    assert_download_succeeds(server, "forbidden")
    Path(FILE.name).write_bytes(BODY[::-1])
    assert_download_succeeds(server, "good")
    assert [mode for mode, _ in server.requests] == ["labelled", "good"]


@pytest.mark.parametrize("mode", ["forbidden", "silent", "html"])
@pytest.mark.parametrize("password", ["hunter2", "hunter2@x"])
def test_messages_omit_credentials(server, mode, password):
    url = server.url.replace("//", f"//me:{password}@") + f"/{mode}?token=sesame"
    result = run_datatools_cli("fetch", "mnist", "--mirror", url)
    assert result.exit_code == 1
    assert f"{server.url}/{mode}" in result.stderr
    assert "hunter2" not in result.output
    assert "sesame" not in result.output


def test_cifar_is_fetched_from_a_server_and_converted(server, monkeypatch):
    server.body = build_tar_gz(build_cifar10_files(), "cifar-10-batches-bin/")
    editions = ((build_catalog_file("cifar-10-binary.tar.gz", server.body),),)
    monkeypatch.setitem(
        catalog.CATALOG, "cifar10", replace(catalog.get_entry("cifar10"), editions=editions)
    )
    monkeypatch.setenv("DATATOOLS_MIRROR", f"{server.url}/good")
    manifest = datatools.convert("CIFAR-10").manifest
    assert (manifest.splits["train"].count, manifest.verified) == (20, True)


@pytest.mark.parametrize("spelling", [str, Path.as_uri])
def test_directory_mirror_may_have_any_edition(tmp_path, monkeypatch, spelling):
    entry = replace(
        catalog.get_entry("cifar10"), editions=((build_catalog_file("a", b"a"),), (FILE,))
    )
    monkeypatch.setitem(catalog.CATALOG, "cifar10", entry)
    mirror = write_files(tmp_path / "a mirror", {"cifar10/set.gz": BODY})
    assert datatools.fetch("cifar10", mirror=spelling(mirror)) == [
        Path("data/cifar10/downloads/set.gz")
    ]


def test_failed_fetch_leaves_no_files():
    result = run_datatools_cli("convert", "mnist")
    assert result.exit_code == 1
    assert "there is no file" in result.stderr
    assert not list(Path().iterdir())


def test_real_mnist_has_the_published_md5(real_mirror):
    paths = datatools.fetch("mnist", mirror=real_mirror)
    assert hashlib.md5(paths[0].read_bytes()).hexdigest() == "f68b3c2dcbeaaa9fbdd348bbdeb94873"
