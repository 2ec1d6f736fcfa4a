"""CelebA-HQ, in StarGAN v2's layout or CelebAMask-HQ's. Each attribute that a face has is a domain."""

import re
from collections.abc import Sequence

from stylecore.datasets.layout import SPLIT_WORDS, DatasetKind, Download, Entry, Listing
from stylecore.errors import StylecoreError
from stylecore.files import Failure, SourceFile

_ATTRIBUTE_FILE = "CelebAMask-HQ-attribute-anno"
_PARSING_FOLDER = "celebamask-hq-mask-anno"
_SEXES = ("female", "male")
_VALUES = {"1": True, "+1": True, "-1": False, "0": False}


def scan(files: Sequence[SourceFile]) -> Listing:
    pictures = [file for file in files if _PARSING_FOLDER not in str(file.path).lower() and file.is_picture()]
    by_folder = [_from_folders(file) for file in pictures]
    # StarGAN v2 numbers its files as CelebA does, so an attribute file would describe other faces.
    if any(isinstance(item, Entry) for item in by_folder):
        return Listing(by_folder)
    tables = [file for file in files if file.path.stem.lower() == _ATTRIBUTE_FILE.lower()]
    if len(tables) != 1:
        raise StylecoreError(
            f"CelebA-HQ needs either folders named female and male, or one {_ATTRIBUTE_FILE}.txt; "
            f"this source has no such folders and {len(tables)} such files."
        )
    rows = read_attributes(tables[0])
    return Listing(
        [
            Entry(file, rows[file.path.stem])
            if file.path.stem in rows
            else Failure(file.name, f"it has no row in {tables[0].name}")
            for file in pictures
        ]
    )


def _from_folders(file: SourceFile) -> Entry | Failure:
    folders = [name.lower() for name in reversed(file.path.parent.parts)]
    sex = next((name for name in folders if name in _SEXES), None)
    if sex is None:
        return Failure(file.name, "it is outside the folders female and male")
    return Entry(file, (sex,), next((SPLIT_WORDS[name] for name in folders if name in SPLIT_WORDS), None))


def read_attributes(file: SourceFile) -> dict[str, tuple[str, ...]]:
    """Each face's domains, by its file's stem. The table is a count, a line of names, then a row a face."""
    try:
        text = file.location.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise StylecoreError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from None
    lines = [
        (number, cells)
        for number, line in enumerate(text.splitlines(), 1)
        if (cells := re.findall(r'[^\s,;"]+', line)) and not cells[0].startswith("#")
    ]
    if lines and len(lines[0][1]) == 1 and lines[0][1][0].isdigit():
        del lines[0]
    if len(lines) < 2:
        raise StylecoreError(f"{file.name} needs a line of attribute names and a row for each picture.")
    header = [name.lower() for name in lines[0][1]]
    if any(name in _VALUES or not re.fullmatch(r"[\w-]+", name) for name in header):
        raise StylecoreError(f"{file.name}, line {lines[0][0]}: expected the attributes' names.")
    # A spreadsheet also names the column of files.
    if header[0] in ("image_id", "image", "file", "filename", "file_name", "name", "id"):
        del header[0]

    rows: dict[str, tuple[str, ...]] = {}
    for number, (name, *values) in lines[1:]:
        if len(values) != len(header) or not set(values) <= _VALUES.keys():
            raise StylecoreError(
                f"{file.name}, line {number}: expected a file name and {len(header)} values of 1 or -1, "
                f"one for each name on line {lines[0][0]}."
            )
        present = [attribute for attribute, value in zip(header, values, strict=True) if _VALUES[value]]
        domains = (*present, "female") if "male" in header and "male" not in present else tuple(present)
        if rows.setdefault(name.rsplit(".", 1)[0], domains) != domains:
            raise StylecoreError(f"{file.name}, line {number}: {name} already has a row with other values.")
    return rows


CELEBA_HQ = DatasetKind(
    scan,
    terms="CelebA-HQ (Karras et al. 2018; attributes by Liu et al. 2015) shows real people "
    "and is for non-commercial research only.",
    default_source=Download(
        ("https://www.dropbox.com/s/f7pvjij2xlpff59/celeba_hq.zip?dl=1",),
        "f56b0d8c505aa01ec4792f8ee2fc2ca128e2cc669277438c0b27d5d69b7e4514",
    ),
)
