"""The inputs of `translate` and `fuse`, with their masks from files, a dataset or a parser."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

import torch

from stylecore.datasets.ccp import read_label_map
from stylecore.datasets.labelling import Labeller
from stylecore.datasets.layout import MODEL_LABELLED
from stylecore.datasets.masks import mask_owner, sort_masks
from stylecore.datasets.reader import Dataset, Row
from stylecore.errors import BadFileError, NothingToDoError, StylecoreError, unknown
from stylecore.files import SourceFile, find_pictures, walk, without_suffix
from stylecore.garments import CCP_LABELS, PARSER_GARMENTS, instances, is_shown, label_values
from stylecore.images import LabelMap, Picture, read_bytes, read_picture
from stylecore.labels import checked_labels, decode_labels
from stylecore.samples import Sample
from stylecore.stages.marks import is_ours
from stylecore.stages.models import load_model
from stylecore.workspace import PathLike, Workspace, user_path


@dataclass(frozen=True)
class Photo:
    sample: Sample
    label_names: Sequence[str] = ()
    """Empty for a black-and-white mask, which shows whichever garment is asked for."""
    mask_origin: str = ""

    def garment(self, name: str) -> LabelMap:
        if self.sample.labels is None:
            raise BadFileError("it has no mask; give one with --mask, or use --parser")
        found = instances(self.sample.labels, self.label_names, name)
        if not found.any() or (
            self.mask_origin.startswith(MODEL_LABELLED) and not is_shown(self.sample.labels, self.label_names, name)
        ):
            raise NothingToDoError(f"it shows no {name}" + " garment" * (name in ("upper", "lower")))
        return found


@dataclass(frozen=True)
class Input:
    path: PurePosixPath
    name: str
    load: Callable[[], Photo]


def load_parser(run: PathLike, workspace: Workspace, device: torch.device, garments: Sequence[str] = ()) -> Labeller:
    model = load_model(run, workspace, device)
    if model.needs != "classes":
        raise StylecoreError(f"{model.card.run} is not a parser. Train one with `stylecore train parser`.")
    for name in garments:
        label_values(name, CCP_LABELS)
        if name not in PARSER_GARMENTS:
            raise unknown("garment for a parser", name, PARSER_GARMENTS)
    lock = threading.Lock()  # Pictures are read in threads, and the network already uses every core.

    def label(picture: Picture) -> LabelMap:
        with lock:
            return model.translator([Sample("", picture)], "")[0].mask

    return Labeller(f"{MODEL_LABELLED} by {model.card.run} ({model.fingerprint})", label)


def from_dataset(dataset: Dataset, rows: Sequence[Row], *, masks: bool) -> list[Input]:
    def load(row: Row) -> Photo:
        return Photo(dataset.sample(row, labels=masks), dataset.manifest.label_names, row.mask_origin or "")

    ordered = sorted(rows, key=lambda row: row.source_path)
    return [Input(PurePosixPath(row.source_path), row.source_path, partial(load, row)) for row in ordered]


def require_apart(source: Path, out: Path) -> None:
    beside = out.resolve() == (source if source.is_dir() else source.parent).resolve()
    if beside and (source.is_dir() or source.suffix.lower() == ".png"):
        raise StylecoreError(f"Outputs in {out} would replace or mix with the inputs. Choose another folder.")


def from_files(
    source: Path,
    out: Path,
    workspace: Workspace,
    *,
    masks: bool,
    mask: PathLike | None = None,
    parser: Labeller | None = None,
) -> list[Input]:
    """A photo's mask is the one in `mask`, else the one beside it in `source`, else the parser's."""
    if out.is_dir() and out.resolve().is_relative_to(source.resolve()):
        # An output folder inside the input is not searched for inputs, so it must hold none.
        for file in walk(out):
            if file.is_picture() and not is_ours(file.location):
                raise StylecoreError(f"{out} holds inputs, such as {file.name}. Choose another folder for the outputs.")
    given = None if mask is None else user_path(mask)
    files = find_pictures(source, skip=[out, *workspace.folders, *([given] if given else [])])
    found = sort_masks(files).pictures if masks else {file: [] for file in files}
    if given:
        found |= _given_masks(list(found), given)
    return [Input(file.path, file.name, partial(_load, file, own, parser)) for file, own in found.items()]


def _given_masks(photos: Sequence[SourceFile], place: Path) -> dict[SourceFile, list[SourceFile]]:
    if place.is_file() and len(photos) == 1:
        return {photos[0]: [SourceFile(PurePosixPath(place.name), place)]}
    if not place.is_dir():
        problem = "is one file, but there are several photos; give a folder" if place.exists() else "does not exist"
        raise StylecoreError(f"The mask {place} {problem}.")
    masks: dict[PurePosixPath, list[SourceFile]] = {}
    for file in walk(place):
        if file.path.suffix.lower() == ".mat" or file.is_picture():
            masks.setdefault(mask_owner(file.path), []).append(file)
    return {photo: own for photo in photos if (own := masks.get(without_suffix(photo.path)))}


def _load(file: SourceFile, masks: Sequence[SourceFile], parser: Labeller | None) -> Photo:
    sample = Sample(file.name, read_picture(file.location))
    if not masks:
        if parser is None:
            return Photo(sample)
        return Photo(replace(sample, labels=parser.label(sample.picture)), CCP_LABELS, parser.origin)
    if len(masks) > 1:
        raise BadFileError(f"it has several masks ({', '.join(mask.name for mask in masks)})")
    decode = partial(read_label_map, CCP_LABELS) if masks[0].path.suffix.lower() == ".mat" else decode_labels
    labels = checked_labels(masks[0].name, lambda: decode(read_bytes(masks[0].location)), sample.picture)
    # 1 or one bright grey on black is a plain mask. Anything else is CCP's labels.
    top = labels.max()
    is_map = decode is not decode_labels or labels[labels > 0].min() < top or 1 < top < len(CCP_LABELS)
    if is_map and labels.max() >= len(CCP_LABELS):
        raise BadFileError(f"its mask, {masks[0].name}, is neither black and white nor a CCP label map")
    return Photo(replace(sample, labels=labels), CCP_LABELS if is_map else (), "given")
