"""Fetching a dataset's archive."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from stylecore.console import progress, say
from stylecore.datasets.layout import Download
from stylecore.errors import PassingError, StylecoreError
from stylecore.files import SourceFile
from stylecore.storage import atomic, file_sha256, fingerprint

_TIMEOUT_SECONDS = 60
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)


def is_url(source: str) -> bool:
    return source.lower().startswith(("http://", "https://"))


def public(url: str) -> str:
    """`url` without a password or signed query, for messages and manifests."""
    parts = urlsplit(url)
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))


def user_download(url: str) -> Download:
    """A user's address, which may end in `#sha256=...`."""
    address, _, checksum = url.partition("#sha256=")
    return Download((address,), checksum.lower() or None)


def fetch(download: Download, folder: Path) -> Path:
    """The archive, from the first address that serves it whole. With a checksum, a kept copy is reused."""
    path = folder / fingerprint(download.sha256 or download.urls)
    if path.exists() and (download.content or file_sha256(path) == download.sha256):
        return path
    errors: list[StylecoreError] = []
    for url in download.urls:
        try:
            _fetch_one(url, path, download.sha256)
        except StylecoreError as error:
            errors.append(error)
        else:
            return path
    kind = PassingError if any(isinstance(error, PassingError) for error in errors) else StylecoreError
    raise kind(f"{' '.join(map(str, errors))} You can also download it yourself and give the file as the source.")


def _fetch_one(url: str, path: Path, sha256: str | None) -> None:
    import requests

    say(f"Downloading {public(url)}")
    digest = hashlib.sha256()
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as response, atomic(path) as temporary:
            if not response.ok:
                kind = PassingError if response.status_code in _PASSING_STATUSES else StylecoreError
                raise kind(f"{public(url)} answered {response.status_code} {response.reason}.")
            size = int(response.headers.get("Content-Length", 0)) or None
            with temporary.open("wb") as file, progress("Downloading", size) as advance:
                for chunk in response.iter_content(1 << 20):
                    digest.update(chunk)
                    advance(file.write(chunk))
            if sha256 and digest.hexdigest() != sha256:
                raise StylecoreError(f"{public(url)} has the checksum {digest.hexdigest()}, not {sha256}.")
    except requests.RequestException as error:
        kind = StylecoreError if isinstance(error, ValueError) else PassingError
        raise kind(f"The download of {public(url)} failed ({type(error).__name__}).") from None


def content_sha256(files: Iterable[SourceFile]) -> str:
    """A checksum of an archive's files, whatever its compression and the name of its top folder."""
    lines = sorted(f"{'/'.join(file.path.parts[1:])} {file_sha256(file.location)}\n" for file in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
