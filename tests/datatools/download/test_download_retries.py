"""Busy servers, rejected ranges, proxies and the order of mirrors, on a loopback server."""

import hashlib
import os
import socket
import threading
from dataclasses import replace
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import requests

import datatools
from datatools.download import catalog, mirrors
from datatools.download.catalog import CatalogFile
from datatools.download.http import TooSlowError, TransferError
from datatools.errors import DataError

BODY = bytes(range(200))
FILE = CatalogFile("set.gz", len(BODY), hashlib.sha256(BODY).hexdigest(), ())


class ScriptedHandler(BaseHTTPRequestHandler):
    """Sends each status and Retry-After in `server.responses`, and then the whole file."""

    def do_GET(self):
        self.server.requests.append((self.path.split("/")[1], self.headers.get("Range")))
        status, retry_after = self.server.responses.pop(0) if self.server.responses else (200, None)
        self.send_response(status)
        if retry_after:
            self.send_header("Retry-After", retry_after)
        self.end_headers()
        self.wfile.write(BODY if status == 200 else b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        server.requests, server.responses, server.delays = [], [], []
        monkeypatch.setattr(mirrors.time, "sleep", server.delays.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def download_file(server, *names):
    urls = [f"http://127.0.0.1:{server.server_port}/{name}" for name in names]
    mirrors.download_from_mirrors(FILE, Path(), urls, FILE.name)
    return Path(FILE.name).read_bytes()


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_mirror_is_retried_after_its_delay(server, monkeypatch, status):
    monkeypatch.setattr(mirrors.time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(mirrors.time, "time", lambda: 1e9)
    retry_afters = ["30", formatdate(1e9 + 7, usegmt=True), "soon"]
    server.responses = [(status, retry_after) for retry_after in retry_afters]
    assert download_file(server, "a") == BODY
    assert server.delays == [30, 7, 1]


def test_other_mirrors_are_tried_before_waiting(server):
    server.responses = [(429, "30"), (404, None)]
    assert download_file(server, "a", "b") == BODY
    assert [name for name, _ in server.requests] == ["a", "b", "a"]


@pytest.mark.parametrize(("retry_after", "request_count"), [("3600", 1), ("0", 4)])
def test_retries_are_bounded(server, retry_after, request_count):
    server.responses = [(503, retry_after)] * 10
    with pytest.raises(DataError, match=f"HTTP 503, retry after {retry_after} s"):
        download_file(server, "a")
    assert (len(server.requests), server.delays) == (request_count, [])


def test_a_rejected_range_restarts_the_file(server):
    Path("set.gz.part").write_bytes(BODY[:50])
    server.responses = [(416, None)]
    assert download_file(server, "a") == BODY
    assert server.requests == [("a", "bytes=50-"), ("a", None)]


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        ("socks5h", "could not connect through the proxy socks5h://127.0.0.1"),
        ("http", "could not connect through the proxy http://127.0.0.1"),
        ("socks", "the proxy socks://127.0.0.1:.* is not a valid"),
    ],
)
def test_a_failing_proxy_is_named_without_its_password(server, monkeypatch, scheme, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv(
            "ALL_PROXY", f"{scheme}://me:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        )
        with pytest.raises(DataError, match=message) as error:
            download_file(server, "a")
    assert "hunter2" not in str(error.value)


def test_missing_socks_support_is_named(server, monkeypatch):
    def raise_invalid_schema(*arguments, **options):
        raise requests.exceptions.InvalidSchema("Missing dependencies for SOCKS support.")

    monkeypatch.setattr(requests.adapters, "SOCKSProxyManager", raise_invalid_schema)
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{server.server_port}")
    with pytest.raises(DataError, match="SOCKS proxy, which needs `pip install PySocks`"):
        download_file(server, "a")


def test_every_edition_is_tried_before_a_slow_mirror_is_retried(monkeypatch):
    attempts = []

    def transfer_mock(mirror, relative_path, file, partial_path, timeout):
        attempts.append(mirror)
        if mirror == "down":
            raise TransferError("HTTP 404")
        if timeout is mirrors.DEFAULT_TIMEOUT:
            raise TooSlowError("too slow")
        partial_path.write_bytes(BODY)

    first = replace(FILE, name="first.gz", mirrors=("slow",))
    editions = ((first,), (replace(FILE, mirrors=("down",)),))
    entry = replace(catalog.get_entry("cifar10"), editions=editions)
    monkeypatch.setitem(catalog.CATALOG, "cifar10", entry)
    monkeypatch.setattr(mirrors, "transfer_file", transfer_mock)
    monkeypatch.setattr("datatools.download.cache.get_default_mirror", lambda: None)
    assert datatools.fetch("cifar10") == [Path("data/cifar10/downloads/first.gz")]
    assert attempts == ["slow", "down", "slow"]


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_has_the_keras_mirror_and_ends_with_the_slowest(name):
    files = [file for edition in catalog.get_entry(name).editions for file in edition]
    urls = [mirror + file.name for file in files for mirror in file.mirrors]
    bucket = "https://storage.googleapis.com/tensorflow/tf-keras-datasets"
    assert f"{bucket}/cifar-{name.removeprefix('cifar')}-python.tar.gz" in urls
    assert [url for url in urls if "toronto.edu" in url] == urls[-1:]
