"""From a folder, archive, URL or nothing at all to a list of files."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stylecore.datasets.archives import ARCHIVE_SUFFIXES, unpack
from stylecore.datasets.downloads import content_sha256, fetch, is_url, public, user_download
from stylecore.datasets.layout import DatasetKind, Download
from stylecore.errors import StylecoreError
from stylecore.files import Failure, SourceFile, relative_path, walk
from stylecore.workspace import Workspace, user_path

MAX_ARCHIVE_DEPTH = 3


@dataclass(frozen=True)
class Source:
    description: str
    files: list[SourceFile]
    failures: list[Failure]


def open_source(kind: DatasetKind, source: str | None, workspace: Workspace, scratch: Path) -> Source:
    """Files that had to be unpacked or made lie in `scratch`."""
    check_source(kind, source)
    origin = user_download(source) if source and is_url(source) else source or kind.default_source
    assert origin is not None
    if isinstance(origin, Download):
        description, found = public(origin.urls[0]), _downloaded(origin, workspace, scratch)
    elif isinstance(origin, str):
        path = user_path(origin).absolute()
        description, found = str(path), _local(path, workspace, scratch)
    else:
        origin(scratch / "made")
        description, found = "built in", list(walk(scratch / "made"))

    found = _with_inner_archives(found, scratch, MAX_ARCHIVE_DEPTH)
    return Source(
        description,
        sorted((item for item in found if isinstance(item, SourceFile)), key=lambda file: str(file.path)),
        [item for item in found if isinstance(item, Failure)],
    )


def _with_inner_archives(found: list[SourceFile | Failure], scratch: Path, depth: int) -> list[SourceFile | Failure]:
    """Opens each archive among the files as a folder of its name, or says why not."""
    files = [item for item in found if isinstance(item, SourceFile)]
    archives = {file: end for file in files for end in ARCHIVE_SUFFIXES if file.name.lower().endswith(end)}
    if not archives:
        return found
    above_pictures = {folder for file in files if file.is_picture() for folder in file.path.parent.parents}
    result = [item for item in found if item not in archives]
    for file, suffix in archives.items():
        try:
            if file.path.parent in above_pictures:
                raise StylecoreError("beside folders of pictures, it is taken for a backup; unpack it if it is none")
            if not depth:
                raise StylecoreError(f"it lies more than {MAX_ARCHIVE_DEPTH} archives deep")
            members = unpack(file, scratch, PurePosixPath(str(file.path)[: -len(suffix)]))
            result += _with_inner_archives(members, scratch, depth - 1)
        except StylecoreError as error:
            result.append(Failure(file.name, str(error).rstrip(".")))
    return result


def check_source(kind: DatasetKind, source: str | None) -> None:
    if source is None and kind.default_source is None:
        raise StylecoreError("This kind of dataset has no official download. Give a folder, archive or URL.")
    if source == "":
        raise StylecoreError("The source is an empty text. Give a folder, archive or URL, or leave it out.")
    if source and not is_url(source) and not user_path(source).exists():
        raise StylecoreError(f"The source {source} does not exist.")


def _local(path: Path, workspace: Workspace, scratch: Path) -> list[SourceFile | Failure]:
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
