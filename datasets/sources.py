"""From a folder, archive, URL or nothing at all to a list of files."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stylecore.datasets.archives import ARCHIVE_SUFFIXES, unpack
from stylecore.datasets.downloads import content_sha256, fetch, is_url, public, user_download
from stylecore.datasets.layout import DatasetKind, Download
from stylecore.errors import StylecoreError
from stylecore.files import Failure, SourceFile, relative_path, walk
from stylecore.workspace import Workspace

MAX_ARCHIVE_DEPTH = 3


@dataclass(frozen=True)
class Source:
    description: str
    files: list[SourceFile]
    failures: list[Failure]


def open_source(kind: DatasetKind, source: str | None, workspace: Workspace, scratch: Path) -> Source:
    """Files that had to be unpacked or made lie in `scratch`."""
    origin = user_download(source) if source and is_url(source) else source or kind.default_source
    if origin is None:
        raise StylecoreError("This kind of dataset has no official download. Give a folder, archive or URL.")
    if isinstance(origin, Download):
        description, found = public(origin.urls[0]), _downloaded(origin, workspace, scratch)
    elif isinstance(origin, str):
        path = Path(origin).expanduser().absolute()
        description, found = str(path), _local(path, workspace, scratch)
    else:
        origin(scratch / "made")
        description, found = "built in", list(walk(scratch / "made"))

    # Beside pictures, an archive is usually their backup. Without any, the dataset must be inside.
    for _ in range(MAX_ARCHIVE_DEPTH):
        files = [item for item in found if isinstance(item, SourceFile)]
        if any(file.is_picture() for file in files):
            break
        for file in files:
            if suffix := next((end for end in ARCHIVE_SUFFIXES if file.name.lower().endswith(end)), None):
                found.remove(file)
                found += unpack(file, scratch, PurePosixPath(str(file.path)[: -len(suffix)]))
    return Source(
        description,
        sorted((item for item in found if isinstance(item, SourceFile)), key=lambda file: str(file.path)),
        [item for item in found if isinstance(item, Failure)],
    )


def _local(path: Path, workspace: Workspace, scratch: Path) -> list[SourceFile | Failure]:
    if not path.exists():
        raise StylecoreError(f"The source {path} does not exist.")
    if path.is_dir():
        return list(walk(path, skip=workspace.folders))
    return unpack(SourceFile(relative_path(path.name), path), scratch, PurePosixPath())


def _downloaded(download: Download, workspace: Workspace, scratch: Path) -> list[SourceFile | Failure]:
    # Without a checksum there is no telling whether a kept copy is still what the address serves.
    checked = download.sha256 or download.content
    archive = fetch(download, workspace.cache / "downloads" if checked else scratch)
    name = PurePosixPath(PurePosixPath(public(download.urls[0])).name)
    try:
        found = unpack(SourceFile(name, archive), scratch, PurePosixPath())
        files = (item for item in found if isinstance(item, SourceFile))
        if download.content and content_sha256(files) != download.content:
            raise StylecoreError(f"{public(download.urls[0])} does not have the expected checksum.")
    except StylecoreError:
        archive.unlink()
        raise
    return found
