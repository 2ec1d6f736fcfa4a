"""Telling the masks in a user's folder from its pictures, by their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from stylecore.datasets.layout import lettered_folder
from stylecore.files import SourceFile, without_suffix

PICTURE_FOLDERS = ("images", "imgs")
_MASK_FOLDER = re.compile(r"(?:(.+)[ _-])?(?:masks?|seg|labels|annotations)", re.IGNORECASE)
_MASK_FILE = re.compile(r"(.+)[._-]mask", re.IGNORECASE)

_Place = tuple[tuple[str, ...], str]
"""A picture's folders and stem, which its mask shares."""


@dataclass(frozen=True)
class Sorted:
    pictures: dict[SourceFile, list[SourceFile]]
    """Each picture with the masks that bear its name."""
    strays: list[SourceFile]
    """Masks that have no picture."""


def _place(folders: Sequence[str], stem: str) -> _Place:
    return tuple(name for name in folders if name and name.lower() not in PICTURE_FOLDERS), stem


def mask_owner(path: PurePosixPath) -> PurePosixPath:
    """The path, without suffix, of the picture that a file in a folder of masks belongs to."""
    stem = without_suffix(path.with_suffix(""))
    return stem.with_name(named[1]) if (named := _MASK_FILE.fullmatch(stem.name)) else stem


def sort_masks(files: Sequence[SourceFile]) -> Sorted:
    # A mask may keep its picture's suffix: x.jpg.png.
    own = {file: _place(file.path.parent.parts, without_suffix(without_suffix(file.path)).name) for file in files}
    places = set(own.values())
    masks: dict[_Place, list[SourceFile]] = defaultdict(list)
    doubtful: dict[SourceFile, bool] = {}
    for file, (folders, stem) in own.items():
        named = _MASK_FILE.fullmatch(stem)
        stems = [named[1], stem] if named else [stem]
        matches = {depth: match for depth, name in enumerate(folders) if (match := _MASK_FOLDER.fullmatch(name))}
        homes = [(*folders[:depth], match[1] or "", *folders[depth + 1 :]) for depth, match in matches.items()]
        owners = (_place(home, name) for home in (*homes, folders) for name in stems)
        if owner := next((other for other in owners if other != own[file] and other in places), None):
            masks[owner].append(file)
        elif named or homes:
            doubtful[file] = any(lettered_folder(match[1] or "") for match in matches.values())
    # `carnival_masks` and `gas_mask.jpg` are pictures, unless masks that do have pictures lie in that folder.
    matched = {file for found in masks.values() for file in found}
    mask_folders = {own[file][0] for file in matched}
    strays = {file for file, certain in doubtful.items() if certain or own[file][0] in mask_folders}
    pictures = {file: masks.get(at, []) for file, at in own.items() if file not in matched and file not in strays}
    return Sorted(pictures, [file for file in files if file in strays])
