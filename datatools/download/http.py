"""Appends the rest of one file, from a URL or a directory, to a partial download."""

import shutil
import time
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

import requests
import urllib3
from requests.utils import get_environ_proxies, select_proxy

from datatools.download.catalog import CatalogFile
from datatools.utils.progress import Progress

_CHUNK_BYTES = 1 << 20
_DEFAULT_RETRY_DELAY = 1.0


@dataclass(frozen=True)
class LowSpeedTimeout:
    """A transfer fails once it stays under `min_rate` bytes a second for `seconds`."""

    min_rate: float
    seconds: float


class TransferError(Exception):
    """A transfer from one mirror failed. The message gives the reason and never the URL."""


class TooSlowError(TransferError):
    """The transfer rate is under the `min_rate` of its `LowSpeedTimeout`."""


class RangeNotSatisfiableError(TransferError):
    """The mirror rejects the offset at which the partial download ends."""


class MirrorBusyError(TransferError):
    """The mirror asks for another request after `retry_delay` seconds."""

    def __init__(self, status: int, retry_delay: float) -> None:
        super().__init__(f"HTTP {status}, retry after {retry_delay:.0f} s")
        self.retry_delay = retry_delay


def redact_url(mirror: str) -> str:
    """Return `mirror` without its user, password, query and fragment, for messages."""
    scheme, separator, rest = mirror.partition("://")
    if not separator:
        return mirror
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0].partition('#')[0]}"


def transfer_file(
    mirror: str, relative_path: str, file: CatalogFile, partial_path: Path, timeout: LowSpeedTimeout
) -> None:
    """Complete a partial download from one mirror.

    Args:
        mirror: An http, https or file URL, or a directory.
        relative_path: The file's path under `mirror`.
        file: The catalog's entry, which gives the expected size.
        partial_path: The output file. An HTTP transfer resumes at its current size.
        timeout: The limit on a slow or silent server.

    Raises:
        TransferError: The mirror did not deliver the complete file.
    """
    if "://" not in mirror:
        return _copy_local_file(Path(mirror).expanduser() / relative_path, partial_path)
    proxy = None
    try:
        url = urlsplit(mirror)
        if url.scheme == "file":
            return _copy_local_file(Path(url2pathname(url.path)) / relative_path, partial_path)
        url = url._replace(path=f"{url.path.rstrip('/')}/{relative_path}")
        requests.Request("GET", url.geturl()).prepare()  # raises ValueError for an invalid URL
        if url.scheme in ("http", "https"):
            proxy = select_proxy(url.geturl(), get_environ_proxies(url.geturl()))
        _download_url(url.geturl(), file, partial_path, timeout)
    # These libraries quote the URL in their messages, and it may hold a token.
    except requests.Timeout, urllib3.exceptions.TimeoutError:
        raise TransferError(f"no answer for {timeout.seconds:g} s") from None
    except requests.exceptions.SSLError:
        raise TransferError("its TLS certificate was not accepted") from None
    except requests.ConnectionError:
        route = f" through the proxy {_describe_proxy(proxy)}" if proxy else ""
        raise TransferError(f"could not connect{route}") from None
    except ValueError as error:
        raise TransferError(_describe_invalid_url(proxy, error)) from None
    except urllib3.exceptions.HTTPError:
        raise TransferError("the connection broke") from None
    except requests.RequestException as error:
        raise TransferError(type(error).__name__) from None


def _describe_proxy(proxy: str) -> str:
    # A proxy may be given without a scheme, and still hold a password.
    return redact_url(proxy) if "://" in proxy else proxy.rpartition("@")[2]


def _describe_invalid_url(proxy: str | None, error: ValueError) -> str:
    if not proxy:
        return "not a valid http, https or file URL"
    subject = f"the proxy {_describe_proxy(proxy)}"
    if proxy.lower().startswith("socks") and isinstance(error, requests.exceptions.InvalidSchema):
        return f"{subject} is a SOCKS proxy, which needs `pip install PySocks`"
    return (
        f"{subject} is not a valid http, https, socks4, socks5 or socks5h URL; correct "
        "HTTPS_PROXY, HTTP_PROXY or ALL_PROXY"
    )


def _parse_retry_delay(response: requests.Response) -> float:
    try:
        return urllib3.Retry().parse_retry_after(response.headers["Retry-After"])
    except KeyError, urllib3.exceptions.InvalidHeader:
        return _DEFAULT_RETRY_DELAY


def _copy_local_file(source: Path, partial_path: Path) -> None:
    if not source.is_file():
        raise TransferError(f"there is no file {source}")
    shutil.copyfile(source, partial_path)


def _download_url(
    url: str, file: CatalogFile, partial_path: Path, timeout: LowSpeedTimeout
) -> None:
    offset = partial_path.stat().st_size if partial_path.exists() else 0
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={offset}-"} if offset else {})
    with requests.get(url, headers=headers, stream=True, timeout=timeout.seconds) as response:
        if response.status_code == HTTPStatus.OK:
            offset = 0
        elif response.status_code in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            raise MirrorBusyError(response.status_code, _parse_retry_delay(response))
        elif response.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE and offset:
            raise RangeNotSatisfiableError(f"HTTP {response.status_code}")
        elif response.status_code != HTTPStatus.PARTIAL_CONTENT:
            raise TransferError(f"HTTP {response.status_code}")
        length = response.headers.get("Content-Length", "")
        if length.isdecimal() and offset + int(length) != file.size:
            raise TransferError(f"it offers {offset + int(length):,} bytes, not {file.size:,}")
        with partial_path.open("ab" if offset else "wb") as output:
            _write_response_body(response, output, file, timeout)


def _write_response_body(
    response: requests.Response, output: BinaryIO, file: CatalogFile, timeout: LowSpeedTimeout
) -> None:
    window_start, window_offset = time.monotonic(), output.tell()
    with Progress(file.name, file.size, "B", initial=window_offset) as progress:
        # read1 returns the bytes available, so a slow server cannot block the rate check.
        # Some servers label .gz files as gzip-encoded; the checksum is of the undecoded bytes.
        while chunk := response.raw.read1(_CHUNK_BYTES, decode_content=False):
            if output.tell() + len(chunk) > file.size:
                output.truncate(0)
                raise TransferError(f"it sent more than the expected {file.size:,} bytes")
            output.write(chunk)
            progress.advance(len(chunk))
            if (elapsed := time.monotonic() - window_start) >= timeout.seconds:
                rate = (output.tell() - window_offset) / elapsed
                if rate < timeout.min_rate and output.tell() < file.size:
                    raise TooSlowError(f"too slow, at {rate / 1000:.1f} kB/s")
                window_start, window_offset = time.monotonic(), output.tell()
    if output.tell() < file.size:
        raise TransferError(f"it ended after {output.tell():,} of {file.size:,} bytes")
