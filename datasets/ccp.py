"""Clothing Co-Parsing (Yang, Luo and Lin, 2014): street photos with label maps or picture-level tags."""

import io
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stylecore.datasets.layout import DatasetKind, Download, Entry, Listing, Mask
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import Failure, SourceFile
from stylecore.garments import NOT_GARMENTS, domains_of
from stylecore.images import LabelMap, read_bytes


def scan(files: Sequence[SourceFile]) -> Listing:
    lists = [file for file in files if file.path.name.lower() == "label_list.mat"]
    if len(lists) != 1:
        raise StylecoreError(f"CCP has one label_list.mat beside its photos, but this source has {len(lists)}.")
    try:
        names = [str(name[0]) for name in _variable(read_bytes(lists[0].location), "label_list").ravel()]
    except BadFileError as error:
        raise StylecoreError(f"Cannot use {lists[0].name}: {error}.") from error

    def within(folder: str) -> list[SourceFile]:
        return [file for file in files if file.path.parent.name.lower() == folder]

    maps, tags = (
        {file.path.stem: file for file in within(folder) if file.path.suffix.lower() == ".mat"}
        for folder in ("pixel-level", "image-level")
    )

    def entry(photo: SourceFile) -> Entry | Failure:
        stem = photo.path.stem
        if photo.path.parent.name.lower() != "photos":
            return Failure(photo.name, "it is not in the folder photos")
        if stem not in maps and stem not in tags:
            return Entry(photo, needs_mask=True)
        mask = Mask(maps[stem], partial(read_label_map, names), partial(_domains, names)) if stem in maps else None
        try:
            labels = _labels(read_bytes(tags[stem].location), "tags", names).ravel() if stem in tags else ()
        except BadFileError as error:
            return Failure(photo.name, f"its tags, {tags[stem].name}, cannot be used: {error}")
        return Entry(photo, mask=mask, tags=tuple(names[label] for label in labels if label))

    return Listing([entry(file) for file in files if file.is_picture()], names)


def _variable(data: bytes, name: str) -> NDArray[Any]:
    from scipy.io import loadmat

    file: Any = io.BytesIO(data)  # SciPy takes open files, though its type stubs do not.
    try:
        return np.asarray(loadmat(file, variable_names=[name])[name])
    except Exception as error:  # The parser reports damage with many exception types.
        raise BadFileError(f"it is not a MATLAB file with the variable {name}") from error


def _labels(data: bytes, variable: str, names: Sequence[str]) -> LabelMap:
    labels = _variable(data, variable)
    if labels.ndim != 2 or labels.dtype.kind not in "uif" or not np.isin(labels, range(len(names))).all():
        raise BadFileError(f"it holds values that are not labels from 0 to {len(names) - 1}")
    return labels.astype(np.uint8, order="C")


def read_label_map(names: Sequence[str], data: bytes) -> LabelMap:
    return _labels(data, "groundtruth", names)


def _domains(names: Sequence[str], labels: LabelMap) -> tuple[str, ...]:
    """From the label map and never from tags, so that methods with and without masks see the same photos."""
    present = {names[label] for label in np.flatnonzero(np.bincount(labels.ravel())).tolist()} - NOT_GARMENTS
    return tuple(sorted({domain for name in present for domain in domains_of(name)}))


CCP = DatasetKind(
    scan,
    terms="Clothing Co-Parsing was collected and labelled by Yang, Luo and Lin (CVPR 2014). "
    "Apache-2.0. The photos show real people.",
    default_source=Download(
        ("https://github.com/bearpaw/clothing-co-parsing/archive/fe34fb77721a9973fbae92c05f7f12b664d10110.zip",),
        sha256=None,
        content="1b953e3a17f5d8012fab1aa5c0546a86249bdc30fc5ace1c160ecf4dcb876b64",
    ),
)
