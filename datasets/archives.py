"""Unpacking zip and tar files. Members are written under numbers, so their names can lead nowhere."""

import gzip
import lzma
import re
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from stylecore.console import printable, progress
from stylecore.errors import StylecoreError
from stylecore.files import Failure, SourceFile, is_litter, relative_path
from stylecore.images import MAX_FILE_BYTES

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tbz2", ".tar.bz2", ".txz", ".tar.xz")
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to, beyond the size of one largest file."""
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for what is not a file of the archive's own, such as a link."""


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 names without setting the flag that says so."""
    with suppress(UnicodeError):
        return info.filename if info.flag_bits & 0x800 else info.filename.encode("cp437").decode()
    return info.filename


def _zip_members(path: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if info.flag_bits & 1:
                raise StylecoreError(f"{path.name} needs a password. Unpack it and ingest the folder.")
            if not info.filename.endswith(("/", "\\")):
                link = stat.S_ISLNK(info.external_attr >> 16)
                yield _Member(_zip_name(info), info.file_size, None if link else partial(archive.open, info))


def _tar_members(path: Path) -> Iterator[_Member]:
    with tarfile.open(path) as archive:
        sizes: dict[str, int] = {}
        for info in archive:
            if info.isfile() or (info.islnk() and info.linkname in sizes):
                sizes[info.name] = info.size if info.isfile() else sizes[info.linkname]
                yield _Member(info.name, sizes[info.name], partial(archive.extractfile, info))
            elif not info.isdir():
                yield _Member(info.name, 0, None)
        # tarfile takes a cut or a damaged header for the end. A whole tar ends in a block of zeros.
        assert archive.fileobj is not None
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("it stops before its end marker")
        while archive.fileobj.read(1 << 20):  # The compression's own checksum comes last.
            pass


def unpack(archive: SourceFile, scratch: Path, under: PurePosixPath) -> list[SourceFile | Failure]:
    """Every member but litter, as a file in `scratch` whose path starts with `under`, or as a failure."""
    location = archive.location
    with location.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    folder = Path(tempfile.mkdtemp(dir=scratch))
    allowance = MAX_FILE_BYTES + MAX_EXPANSION * location.stat().st_size
    results: list[SourceFile | Failure] = []
    try:
        if not (is_zip or tarfile.is_tarfile(location)):
            raise StylecoreError(f"{archive.name} is not a folder, a zip file or a tar file.")
        with progress(f"Unpacking {archive.name}", None) as advance:
            for member in _zip_members(location) if is_zip else _tar_members(location):
                allowance -= member.size
                advance(1)
                if allowance < 0:
                    raise StylecoreError(
                        f"{archive.name} unpacks to over {MAX_EXPANSION} times its size. "
                        "If that is right, unpack it and ingest the folder."
                    )
                if result := _extract(member, folder / str(len(results)), under):
                    results.append(result)
    except (*_DAMAGE, NotImplementedError) as error:
        raise StylecoreError(
            f"{archive.name} is damaged, cut short or packed in an unsupported way ({error}). "
            "Fetch it again, or unpack it and ingest the folder."
        ) from error
    return results


def _extract(member: _Member, target: Path, under: PurePosixPath) -> SourceFile | Failure | None:
    path = relative_path(member.name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match(r"[A-Za-z]:/", str(path)):
        return Failure(printable(member.name), "its path leads outside the archive")
    if (
        not path.parts
        or any(is_litter(name, folder=True) for name in path.parent.parts)
        or is_litter(path.name, folder=False)
    ):
        return None
    file = SourceFile(under / path, target)
    if not (member.open and (stream := member.open())):
        return Failure(file.name, "it is a link or a device, not a file in the archive")
    try:
        with stream, target.open("wb") as output:
            shutil.copyfileobj(stream, output)
    except (zipfile.BadZipFile, zlib.error) as error:
        if not isinstance(stream, zipfile.ZipExtFile):
            raise  # A tar is one stream: nothing after the damage can be trusted.
        return Failure(file.name, f"it is damaged in the archive ({error})")
    return file
