"""Users' own folders: a subfolder per domain, or `trainA`/`trainB`, with optional splits and masks."""

import os
import re
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from stylecore.console import printable
from stylecore.datasets.layout import SPLIT_WORDS, DatasetKind, Entry, Listing, Mask, lettered_folder
from stylecore.datasets.masks import PICTURE_FOLDERS, sort_masks
from stylecore.files import Failure, SourceFile
from stylecore.samples import Split

UNNAMED_DOMAIN = "pictures"
_WORD = "|".join(SPLIT_WORDS)
_JOINED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(?P<split>{_WORD})[ _-](?P<name>.+)", rf"(?P<name>.+)[ _-](?P<split>{_WORD})")
]

_Folder = tuple[str, ...]


def scan(files: Sequence[SourceFile]) -> Listing:
    found = sort_masks([file for file in files if file.is_picture()])
    folders = {file.path.parent.parts for file in found.pictures}
    meanings = _split_folders(folders)
    readings = {folder: _read(folder, meanings) for folder in folders}
    domains = _domains([readings[file.path.parent.parts] for file in found.pictures])

    items: list[Entry | Failure] = [Failure(f.name, "it is a mask with no picture of that name") for f in found.strays]
    for file, masks in found.pictures.items():
        reading = readings[file.path.parent.parts]
        if reading not in domains:
            items.append(Failure(file.name, "it is in no domain's folder"))
        elif len(masks) > 1:
            items.append(Failure(file.name, f"it has several masks ({', '.join(mask.name for mask in masks)})"))
        else:
            items.append(Entry(file, (_spellable(domains[reading]),), reading.split, Mask(masks[0]) if masks else None))
    return Listing(_require_masks(items))


@dataclass(frozen=True)
class _Reading:
    """A picture's folders, with what they say of its split taken out."""

    names: tuple[str, ...]
    split: Split | None
    letter: str | None = None


def _split_folders(folders: Collection[_Folder]) -> dict[_Folder, tuple[Split, str | None]]:
    """The folders that name a split, each with the domain that its name also holds (`train_photo`), if any."""
    children: dict[_Folder, set[str]] = defaultdict(set)
    for folder in folders:
        for depth, name in enumerate(folder):
            children[folder[:depth]].add(name)
    meanings: dict[_Folder, tuple[Split, str | None]] = {}
    for parent, names in children.items():
        words = {name: SPLIT_WORDS[name.lower()] for name in names if name.lower() in SPLIT_WORDS}
        # Beside `car` and `plane`, a lone `train` with no subfolders is a domain.
        if len(words) > 1 or len(names) == 1 or any((*parent, name) in children for name in words):
            meanings |= {(*parent, name): (split, None) for name, split in words.items()}
        # So is `train_station`, unless there is a `test_station` too.
        for pattern in _JOINED:
            joined = [match for name in names if (match := pattern.fullmatch(name))]
            if len({match["name"] for match in joined}) < len(joined):
                meanings |= {(*parent, m[0]): (SPLIT_WORDS[m["split"].lower()], m["name"]) for m in joined}
    return meanings


def _read(folder: _Folder, meanings: Mapping[_Folder, tuple[Split, str | None]]) -> _Reading:
    names: list[str | None] = []
    split: Split | None = None
    for depth, name in enumerate(folder):
        if lettered := lettered_folder(name):
            return _Reading(tuple(filter(None, names)), *lettered)
        split, rest = meanings.get(folder[: depth + 1], (split, name))
        names.append(rest)
    return _Reading(tuple(filter(None, names)), split)


def _domains(readings: Sequence[_Reading]) -> dict[_Reading, str]:
    """The domain of each reading that has one. Folders that all pictures share are packaging."""
    distinct = set(readings)
    if lettered := {reading: reading.letter for reading in distinct if reading.letter}:
        # The A of horse2zebra is not the A of apple2orange.
        shared = len(os.path.commonprefix([reading.names for reading in lettered]))  # noqa: RUF071 (tuples)
        return {reading: "_".join([*reading.names[shared:], letter]) for reading, letter in lettered.items()}
    paths = {reading.names for reading in distinct}
    if not any(paths):
        return dict.fromkeys(distinct, UNNAMED_DOMAIN)
    for depth in range(max(map(len, paths))):
        if len({path[depth] for path in paths if len(path) > depth}) > 1:
            break
    else:
        # One chain of folders: the domain is the one that holds most of the pictures.
        path = statistics.mode(reading.names for reading in readings if reading.names)
        depth = max(0, len(path) - 1 - (path[-1].lower() in PICTURE_FOLDERS))
    return {reading: reading.names[depth] for reading in distinct if len(reading.names) > depth}


def _spellable(folder: str) -> str:
    """A name that `--domains A,B` can spell."""
    return " ".join(printable(folder).replace(",", " ").replace("\\", "_").split()) or "_"


def _require_masks(items: Sequence[Entry | Failure]) -> list[Entry | Failure]:
    """Where a domain's split has masks, a picture without one is a mistake."""
    masked = {(item.domains, item.split) for item in items if isinstance(item, Entry) and item.mask}
    return [
        replace(item, needs_mask=True) if isinstance(item, Entry) and (item.domains, item.split) in masked else item
        for item in items
    ]


FOLDER = DatasetKind(scan)
