"""How a backbone's name is resolved, and what a failure reports."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.backbones import write_cached_revision, write_tiny_checkpoint
from trainer.errors import RecipeError
from trainer.models.backbones.info import get_backbone_info

constants = pytest.importorskip("huggingface_hub.constants", reason='needs the "pretrained" extra')

REVISION = "a" * 40


class MockHubHandler(BaseHTTPRequestHandler):
    """Serves `./published` as `test/tiny`. Any other repository's name is an error code."""

    def do_HEAD(self):
        _, _, repository, _, _, filename = self.path.split("/")
        content = Path("published", filename).read_bytes() if repository == "tiny" else b""
        self.send_response(200 if content else 404)
        self.send_header("X-Error-Code", repository)
        self.send_header("X-Repo-Commit", REVISION)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def mock_hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template + "{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        yield
        server.shutdown()


def test_download_survives_an_overflowing_timeout_and_then_works_offline(monkeypatch):
    weights = (write_tiny_checkpoint("published") / "model.safetensors").read_bytes()
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**20)
    info = get_backbone_info("test/tiny")
    assert (info.location, info.family) == (f"test/tiny@{REVISION}", "dinov2")
    assert info.sha256 == hashlib.sha256(weights).hexdigest()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert get_backbone_info("test/tiny") == info


def test_revision_in_the_name_overrides_the_main_branch():
    write_cached_revision("hub", "test/tiny", "b" * 40)
    write_cached_revision("hub", "test/tiny", "c" * 40)
    assert get_backbone_info("test/tiny").revision == "c" * 40
    assert get_backbone_info(f"test/tiny@{'b' * 40}").revision == "b" * 40


@pytest.mark.parametrize(
    ("error_code", "cause"),
    [
        ("RepoNotFound", "no such model"),
        ("RevisionNotFound", "no such revision"),
        ("EntryNotFound", "no such file"),
        ("GatedRepo", "gated"),
        ("Other", "HTTP status 404"),
        ("Offline", "HF_HUB_OFFLINE is set"),
    ],
)
def test_failed_download_names_the_cause_and_the_local_alternative(error_code, cause, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", error_code == "Offline")
    with pytest.raises(RecipeError, match=rf"test/{error_code}.*{cause}.*model\.backbone=DIR"):
        get_backbone_info(f"test/{error_code}")


@pytest.mark.parametrize(
    "name", ["", "resnet18", "./missing", "/missing/model", "a/b@", "a/b..c", 1]
)
def test_invalid_name_is_rejected(name):
    with pytest.raises(RecipeError, match="Hugging Face id"):
        get_backbone_info(name)


def test_timm_configuration_gives_the_native_input():
    settings = {"input_size": [3, 240, 240], "crop_pct": 0.9, "mean": [0.5] * 3, "std": [0.25] * 3}
    config = {"architecture": "efficientnet_b1", "pretrained_cfg": settings}
    (write_tiny_checkpoint("local") / "config.json").write_text(json.dumps(config))
    info = get_backbone_info("local")
    assert (info.family, info.image_size, info.crop_fraction) == ("efficientnet", 240, 0.9)
    assert (info.mean, info.std, info.revision) == ((0.5,) * 3, (0.25,) * 3, None)


@pytest.mark.parametrize(
    ("filename", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("config.json", "{", "cannot read"),
        ("config.json", '{"architecture": "convnext_tiny"}', '"convnext_tiny", which is not'),
        ("config.json", '{"architecture": "resnet18"}', "invalid setting.*pretrained_cfg"),
    ],
)
def test_invalid_directory_is_reported(filename, content, message):
    path = write_tiny_checkpoint("local") / filename
    path.write_text(content) if content else path.unlink()
    with pytest.raises(RecipeError, match=message):
        get_backbone_info("local")
