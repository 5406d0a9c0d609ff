"""Locates a backbone's files in a local directory or the Hugging Face cache, or downloads them."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import patch

from trainer.errors import RecipeError

CONFIG_FILENAME = "config.json"
WEIGHTS_FILENAME = "model.safetensors"
PREPROCESSOR_FILENAME = "preprocessor_config.json"

MISSING_EXTRA_MESSAGE = (
    "pretrained backbones need the package {package}, which is not installed. "
    'Install the pretrained extra: pip install ".[pretrained]" in the Demitasse directory'
)

_HUB_NAME_PATTERN = re.compile(r"(?P<id>\w[\w.-]*/\w[\w.-]*)(@(?P<revision>\w[\w./-]*))?", re.ASCII)

# A larger value overflows the socket's timeout.
_MAX_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class BackboneSource:
    """One version of a backbone's files.

    Attributes:
        directory: Holds the files.
        repository_id: The Hugging Face id, or None for a local directory.
        revision: The commit hash, or None for a local directory.
    """

    directory: Path
    repository_id: str | None = None
    revision: str | None = None

    def fetch_file(self, filename: str) -> Path:
        """Return the path of a file, after downloading it if necessary.

        Raises:
            RecipeError: The file does not exist, or the download failed.
        """
        path = self.directory / filename
        if path.is_file():
            return path
        if self.repository_id is None:
            raise RecipeError(
                f"the backbone directory {self.directory} has no {filename}. It needs the "
                f"{CONFIG_FILENAME} and {WEIGHTS_FILENAME} of a timm or transformers model."
            )
        return _download_file(self.repository_id, filename, self.revision)


def resolve_source(name: str) -> BackboneSource:
    """Resolve a backbone's name to a directory. The Hub is contacted only on a cache miss.

    Args:
        name: An existing directory, or else a Hugging Face `id` or `id@revision`.

    Raises:
        RecipeError: `name` is neither, or the download failed.
    """
    if name and (directory := Path(name).expanduser()).is_dir():
        return BackboneSource(directory.absolute())
    if not (match := _HUB_NAME_PATTERN.fullmatch(name)):
        raise RecipeError(
            f'the backbone "{name}" is neither an existing directory nor a Hugging Face id, '
            'such as "timm/efficientnet_b0.ra_in1k"'
        )
    repository_id, revision = match["id"], match["revision"]
    try:
        from huggingface_hub import try_to_load_from_cache
    except ImportError as error:
        raise RecipeError(MISSING_EXTRA_MESSAGE.format(package=error.name)) from None
    try:
        cached_path = try_to_load_from_cache(repository_id, CONFIG_FILENAME, revision=revision)
    except ValueError as error:
        raise RecipeError(
            f'the backbone "{name}" is not a valid Hugging Face id: {error}'
        ) from None
    if isinstance(cached_path, str):
        directory = Path(cached_path).parent
    else:
        directory = _download_file(repository_id, CONFIG_FILENAME, revision).parent
    return BackboneSource(directory, repository_id, revision=directory.name)


def _download_file(repository_id: str, filename: str, revision: str | None) -> Path:
    from huggingface_hub import constants, hf_hub_download

    timeouts: dict[str, Any] = {
        setting: min(getattr(constants, setting), _MAX_TIMEOUT_SECONDS)
        for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
    }
    try:
        with patch.multiple(constants, **timeouts):
            return Path(hf_hub_download(repository_id, filename, revision=revision))
    except Exception as error:  # The client also raises the errors of its HTTP libraries.
        name = f"{repository_id}@{revision}" if revision else repository_id
        raise RecipeError(
            f'cannot download {filename} of the backbone "{name}": {_describe_failure(error)}. '
            "No directory has that name either. To use a local copy, save the model's "
            f"{WEIGHTS_FILENAME} and *.json files in one, and pass it as the backbone: "
            "--set model.backbone=DIR"
        ) from error


def _describe_failure(error: BaseException) -> str:
    from huggingface_hub import errors

    descriptions = {
        errors.OfflineModeIsEnabled: "it is not in the cache, and HF_HUB_OFFLINE is set",
        errors.GatedRepoError: "the model is gated; accept its terms and set HF_TOKEN",
        errors.RepositoryNotFoundError: "there is no such model, or it is private (set HF_TOKEN)",
        errors.RevisionNotFoundError: "the model has no such revision",
        errors.RemoteEntryNotFoundError: "the model has no such file",
    }
    if isinstance(error, errors.LocalEntryNotFoundError) and error.__cause__:
        error = error.__cause__  # The client wraps connection errors in a generic message.
    for error_class, description in descriptions.items():
        if isinstance(error, error_class):
            return description
    if isinstance(error, errors.HfHubHTTPError):
        return f"the server answered with HTTP status {error.response.status_code}"
    return f"{type(error).__name__}: {str(error).strip().partition('\n')[0].rstrip('.')}"
