"""What a kind of dataset provides: a way to tell its files' domains, splits and masks."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stylecore.files import Failure, SourceFile
from stylecore.images import LabelMap
from stylecore.labels import decode_labels
from stylecore.samples import Split

# Where a mask came from, as the index records it.
FROM_SOURCE, ADDED, MODEL_LABELLED = "source", "added", "model-labelled"


@dataclass(frozen=True)
class Mask:
    file: SourceFile
    decode: Callable[[bytes], LabelMap] = decode_labels
    domains: Callable[[LabelMap], tuple[str, ...]] | None = None
    """For datasets whose domains are read off their label maps."""
    origin: str = FROM_SOURCE


@dataclass(frozen=True)
class Entry:
    """One picture file, and what its source says about it."""

    file: SourceFile
    domains: tuple[str, ...] = ()
    split: Split | None = None
    mask: Mask | None = None
    tags: tuple[str, ...] = ()
    needs_mask: bool = False


@dataclass(frozen=True)
class Listing:
    items: Sequence[Entry | Failure]
    label_names: Sequence[str] = ()
    """What each value in the label maps stands for."""


@dataclass(frozen=True)
class Download:
    urls: tuple[str, ...]
    sha256: str | None
    """Of the archive, where that is stable."""
    content: str | None = None
    """Of the unpacked files' names and bytes, for archives that their host builds anew."""


@dataclass(frozen=True)
class DatasetKind:
    scan: Callable[[Sequence[SourceFile]], Listing]
    terms: str = ""
    default_source: Download | Callable[[Path], None] | None = None
    """The official download, or a function that makes the files in a given folder."""


SPLIT_WORDS: dict[str, Split] = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "eval": "val",
    "test": "test",
    "testing": "test",
}
_LETTERED = re.compile(rf"({'|'.join(SPLIT_WORDS)})[ _-]?([ab])", re.IGNORECASE)


def lettered_folder(name: str) -> tuple[Split, str] | None:
    """`trainA` as ("train", "A"), however it is spelt."""
    match = _LETTERED.fullmatch(name)
    return (SPLIT_WORDS[match[1].lower()], match[2].upper()) if match else None
