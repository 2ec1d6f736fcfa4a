"""Finding users' files, and naming what is made from them."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from stylecore.console import printable, say
from stylecore.errors import StylecoreError

_SUFFIXES = (
    ".jpg .jpeg .jpe .jfif .mpo .png .apng .webp .tif .tiff .bmp .dib .gif .avif .heic .heif .hif "
    ".jp2 .j2k .jpx .ppm .pgm .pbm .pnm "
    # These cannot be read, but are pictures to their owners: they are rejected by name, not passed over.
    ".jxl .psd .svg .exr .tga .dng .cr2 .cr3 .nef .arw .raf .orf .rw2"
)
PICTURE_SUFFIXES = frozenset(_SUFFIXES.split())
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")
_CONTAINER_BRANDS = (b"WEBP", b"heic", b"heix", b"avif")
_LITTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found", "__pycache__"})
_MAX_NAME_BYTES = 240


@dataclass(frozen=True)
class SourceFile:
    path: PurePosixPath
    """The name that the user knows it by, relative to the source."""
    location: Path

    @property
    def name(self) -> str:
        return printable(str(self.path))

    def is_picture(self) -> bool:
        """By its suffix in any case, or else by its first bytes: downloads often lose their suffix."""
        if self.path.suffix.lower() in PICTURE_SUFFIXES:
            return True
        if not (self.location.is_file() and os.access(self.location, os.R_OK)):
            return True  # A dead link or a closed folder may hide pictures, so it must be named.
        with self.location.open("rb") as file:
            start = file.read(12)
        return start.startswith(_SIGNATURES) or start[8:] in _CONTAINER_BRANDS


@dataclass(frozen=True)
class Failure:
    source_path: str
    reason: str


def report_failures(verb: str, failures: Iterable[Failure]) -> None:
    for failure in failures:
        say(f"{verb} {failure.source_path}: {failure.reason}.")


def is_litter(name: str, *, folder: bool) -> bool:
    """What systems and programs leave in folders. A picture's own name may start with a dot."""
    if name.lower() in _LITTER or name.startswith(("._", ".trashed-", ".pending-")):
        return True
    return name.startswith(".") and (folder or PurePosixPath(name).suffix.lower() not in PICTURE_SUFFIXES)


def without_suffix(path: PurePosixPath) -> PurePosixPath:
    return path.with_suffix("") if path.suffix.lower() in PICTURE_SUFFIXES else path


def relative_path(name: str) -> PurePosixPath:
    """One spelling of a path on every system: macOS stores accents apart from their letters."""
    return PurePosixPath(unicodedata.normalize("NFC", name))


def walk(root: Path, *, skip: Iterable[Path] = ()) -> list[SourceFile]:
    """The files below `root` in a fixed order, following links, without litter or the folders in `skip`."""

    def below(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        for path in folder.iterdir():
            if is_litter(path.name, folder=path.is_dir()):
                continue
            if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
                yield path
            elif (real := path.resolve()) not in above:
                yield from below(path, above | {real})

    paths = below(root, frozenset(path.resolve() for path in (root, *skip)))
    files = (SourceFile(relative_path(path.relative_to(root).as_posix()), path) for path in paths)
    return sorted(files, key=lambda file: (str(file.path), str(file.location)))


def find_pictures(source: Path, *, skip: Iterable[Path] = ()) -> list[SourceFile]:
    """One file, or the pictures below a folder."""
    if not source.exists():
        raise StylecoreError(f"{source} does not exist.")
    if not source.is_dir():
        return [SourceFile(relative_path(source.name), source)]
    pictures = [file for file in walk(source, skip=skip) if file.is_picture()]
    if not pictures:
        raise StylecoreError(f"There are no pictures in {source}.")
    return pictures


def distinct_stems(paths: Iterable[PurePosixPath]) -> list[str]:
    """Each path without its suffix, unless two would then be alike (`a.jpg`, `a.png`): those keep theirs.

    The results also differ on a file system that ignores case.
    """
    paths = list(paths)
    stems = list(map(without_suffix, paths))
    counts, taken, result = Counter(stems), Counter[str](), []
    for path, stem in zip(paths, stems, strict=True):
        chosen = stem if counts[stem] == 1 else path
        name = base = str(chosen.with_name(os.fsdecode(_shortened(os.fsencode(chosen.name)))))
        while taken[name.casefold()]:
            taken[base.casefold()] += 1
            name = f"{base}~{taken[base.casefold()]}"
        taken[name.casefold()] += 1
        result.append(name)
    return result


def _shortened(name: bytes) -> bytes:
    """Leaves room for a suffix within the file system's 255 bytes."""
    return name if len(name) <= _MAX_NAME_BYTES else name[:_MAX_NAME_BYTES].decode(errors="ignore").encode()
