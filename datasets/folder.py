"""Users' own folders: a subfolder per domain, or `trainA`/`trainB`, with optional splits and masks."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from stylecore.console import printable
from stylecore.datasets.layout import SPLIT_WORDS, DatasetKind, Entry, Listing, Mask, lettered_folder
from stylecore.files import Failure, SourceFile
from stylecore.samples import Split

_MASK_FOLDER = re.compile(r"(?:(.+)[ _-](?:masks?|seg)|masks?)", re.IGNORECASE)
_MASK_FILE = re.compile(r"(.+)[._-]mask", re.IGNORECASE)
_PICTURE_FOLDERS = ("images", "imgs")
UNNAMED_DOMAIN = "pictures"

Place = tuple[tuple[str, ...], str]
"""A picture's folders and stem, which its mask shares."""


def scan(files: Sequence[SourceFile]) -> Listing:
    pictures, masks, strays = _separate_masks([file for file in files if file.is_picture()])
    paths = [_read_folders(place[0]) for _, place in pictures]
    lettered = any(path.letter for path in paths)
    depth = _domain_depth([path.names for path in paths], lettered=lettered)

    items: list[Entry | Failure] = list(strays)
    for (file, place), path in zip(pictures, paths, strict=True):
        if path.letter or depth is None:
            domain = path.letter if lettered else UNNAMED_DOMAIN
        else:
            domain = path.names[depth] if len(path.names) > depth else None
        if domain is None:
            items.append(Failure(file.name, "it is in no domain's folder"))
        elif len(found := masks.get(place, [])) > 1:
            items.append(Failure(file.name, f"it has several masks ({', '.join(mask.name for mask in found)})"))
        else:
            items.append(Entry(file, (_domain_name(domain),), path.split, Mask(found[0]) if found else None))
    return Listing(_require_masks(items))


def _domain_depth(paths: Sequence[tuple[str, ...]], *, lettered: bool) -> int | None:
    """The level whose folders name the domains: the first with several. Those above it are packaging."""
    if lettered or not any(paths):
        return None
    levels = range(max(map(len, paths)))
    several = (depth for depth in levels if len({path[depth] for path in paths if len(path) > depth}) > 1)
    # With one chain of folders, the domain is the one that holds most of the pictures.
    return next(several, statistics.mode(len(path) for path in paths if path) - 1)


@dataclass(frozen=True)
class _Folders:
    names: tuple[str, ...]
    split: Split | None
    letter: str | None


def _read_folders(folders: Sequence[str]) -> _Folders:
    names: list[str] = []
    split: Split | None = None
    for folder in folders:
        if lettered := lettered_folder(folder):
            return _Folders((), *lettered)
        if folder.lower() in SPLIT_WORDS:
            split = SPLIT_WORDS[folder.lower()]
        else:
            names.append(folder)
    return _Folders(tuple(names), split, None)


def _domain_name(folder: str) -> str:
    """A name that `--domains A,B` can spell."""
    return " ".join(printable(folder).replace(",", " ").replace("\\", "_").split()) or "_"


def _separate_masks(
    files: Sequence[SourceFile],
) -> tuple[list[tuple[SourceFile, Place]], dict[Place, list[SourceFile]], list[Failure]]:
    """Pictures, masks by their picture's place, and masks that have no picture."""

    def place(folders: Sequence[str], stem: str) -> Place:
        return tuple(name for name in folders if name and name.lower() not in _PICTURE_FOLDERS), stem

    own = {file: place(file.path.parent.parts, file.path.stem) for file in files}
    places = set(own.values())
    masks: dict[Place, list[SourceFile]] = defaultdict(list)
    unmatched: dict[SourceFile, tuple[str, ...]] = {}
    for file, (folders, stem) in own.items():
        stems = [match[1], stem] if (match := _MASK_FILE.fullmatch(stem)) else [stem]
        homes = [folders] + [
            (*folders[:depth], match[1] or "", *folders[depth + 1 :])
            for depth, name in enumerate(folders)
            if (match := _MASK_FOLDER.fullmatch(name))
        ]
        owners = (place(home, name) for home in reversed(homes) for name in stems)
        if owner := next((other for other in owners if other != own[file] and other in places), None):
            masks[owner].append(file)
        elif len(homes) > 1:
            unmatched[file] = folders
    # A folder such as `carnival_masks` holds masks only if some of its files belong to pictures.
    matched = {file for found in masks.values() for file in found}
    mask_folders = {own[file][0] for file in matched} - {owner[0] for owner in masks}
    strays = {file for file, folders in unmatched.items() if folders in mask_folders}
    pictures = [(file, at) for file, at in own.items() if file not in matched and file not in strays]
    return (pictures, masks, [Failure(file.name, "it is a mask with no picture of that name") for file in strays])


def _require_masks(items: Sequence[Entry | Failure]) -> list[Entry | Failure]:
    """Where a domain's split has masks, a picture without one is a mistake."""
    masked = {(item.domains, item.split) for item in items if isinstance(item, Entry) and item.mask}
    return [
        Failure(item.file.name, "its mask is missing, though other pictures of its domain have one")
        if isinstance(item, Entry) and not item.mask and (item.domains, item.split) in masked
        else item
        for item in items
    ]


FOLDER = DatasetKind("your own pictures: a subfolder per domain, or trainA and trainB", scan)
