"""Laying patterns on photos' garments: every combination, and a contact sheet."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any

from stylecore.cloth import Fabric, Garment
from stylecore.console import printable, track
from stylecore.devices import pick_device
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import SourceFile, distinct_stems, find_pictures
from stylecore.garments import CCP_LABELS, Region, label_values
from stylecore.images import Picture, read_picture
from stylecore.parallel import ordered_map
from stylecore.sheets import Sheets, thumbnail
from stylecore.stages.marks import generated_mark, write_output, write_pages
from stylecore.stages.outputs import Outcome, failure
from stylecore.stages.photos import Input, Photo, from_files, load_parser
from stylecore.storage import fingerprint
from stylecore.workspace import FINAL, PathLike, Workspace, user_path

MAX_COMBINATIONS = 10_000
_MAX_NAME_BYTES = 240


@dataclass(frozen=True)
class Outfit:
    """A picture that is ready for patterns."""

    picture: Picture
    regions: Mapping[str, Region]
    extras: Mapping[str, Picture]
    """Further files to save, by suffix."""


def fuse(
    photos: PathLike,
    *,
    patterns: Mapping[str, PathLike],
    out: PathLike,
    mask: PathLike | None = None,
    parser: PathLike | None = None,
    fabric: Mapping[str, Any] | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Outcome:
    """Lays a pattern on each named region. Photos and patterns may be files or folders.

    One result goes to `out` if that ends in .png. Otherwise `out` is a folder for all, with a contact sheet.
    `fabric` may set `blend`, `scale`, `angle` and `opacity`.
    """
    space, place = Workspace.at(workspace), user_path(out)
    wardrobe = Wardrobe(patterns, fabric)
    labeller = None if parser is None else load_parser(parser, space, pick_device(device), wardrobe.regions)
    inputs = from_files(user_path(photos), place, space, masks=True, mask=mask, parser=labeller)

    def prepare(photo: Photo) -> Outfit:
        return Outfit(photo.sample.picture, regions_of(photo, wardrobe.regions, taken=0), {})

    return wardrobe.dress(inputs, prepare, place, generated_mark(None))


def regions_of(photo: Photo, names: Sequence[str], *, taken: int) -> dict[str, Region]:
    """`taken` counts the garments that the photo's mask already stands for."""
    if photo.sample.labels is not None and not photo.label_names and len(names) + taken > 1:
        raise BadFileError("its black-and-white mask shows one garment; several need a label map or --parser")
    return {name: photo.garment(name) > 0 for name in names}


class Wardrobe:
    """The patterns for each region, checked before any photo is touched."""

    def __init__(self, patterns: Mapping[str, PathLike], fabric: Mapping[str, Any] | None) -> None:
        if not patterns:
            raise StylecoreError("Give at least one pattern, as REGION=PICTURE.")
        self.fabric, self.regions = Fabric.checked(fabric or {}), [name.strip().lower() for name in patterns]
        self.choices: list[list[tuple[str, SourceFile]]] = []
        for name, place in zip(self.regions, patterns.values(), strict=True):
            label_values(name, CCP_LABELS)
            files = find_pictures(user_path(place))
            stems = distinct_stems(PurePosixPath("-".join(file.path.parts)) for file in files)
            self.choices.append(list(zip(stems, files, strict=True)))
        self.count = math.prod(map(len, self.choices))
        if self.count > MAX_COMBINATIONS:
            raise StylecoreError(f"These patterns make {self.count} combinations; the limit is {MAX_COMBINATIONS}.")
        self._read = lru_cache(32)(read_picture)
        for _, file in (choice for choices in self.choices for choice in choices):
            try:
                self._read(file.location)
            except BadFileError as error:
                raise StylecoreError(f"The pattern {file.location} cannot be used: {error}.") from error

    def dress(
        self, inputs: Sequence[Input], prepare: Callable[[Photo], Outfit], out: Path, mark: Mapping[str, str]
    ) -> Outcome:
        single = out.suffix.lower() == FINAL and not out.is_dir()
        if single and len(inputs) * self.count > 1:
            raise StylecoreError(f"There will be {len(inputs) * self.count} pictures, so {out} must be a folder.")
        if not single and (out.is_file() or out.suffix.lower() in (".jpg", ".jpeg")):
            raise StylecoreError(f"{out} must be a folder or a .png file: JPEG would change every pixel.")
        outcome, sheets = Outcome(), Sheets()
        stems = distinct_stems(item.path for item in inputs)
        for item, stem in track(zip(inputs, stems, strict=True), "Laying patterns", len(inputs)):
            try:
                photo = item.load()
                outfit, text = prepare(photo), {**mark, "stylecore:mask": photo.mask_origin}
                base = out.with_suffix("") if single else out / stem
                for suffix, picture in outfit.extras.items():
                    write_output(base.with_name(base.name + suffix), picture, text)
                garments = [Garment(outfit.picture, outfit.regions[name], self.fabric) for name in self.regions]
                make = partial(self._make, outfit.picture, garments, out if single else None, base, text)
                cells = [thumbnail(photo.sample.picture)]
                for path, cell in ordered_map(make, product(*self.choices), ahead=1):
                    outcome.outputs.append(path)
                    cells.append(cell)
                if not single:
                    write_pages(sheets.add(item.name, cells), out / "contact-sheet", outcome.sheets, mark)
            except BadFileError as error:
                outcome.add(failure(item.name, error))
        write_pages(sheets.finish(), out / "contact-sheet", outcome.sheets, mark)
        outcome.report(len(inputs), out)
        return outcome

    def _make(
        self,
        picture: Picture,
        garments: Sequence[Garment],
        path: Path | None,
        base: Path,
        text: Mapping[str, str],
        combination: Sequence[tuple[str, SourceFile]],
    ) -> tuple[Path, Picture]:
        canvas = picture.copy()
        for garment, (_, file) in zip(garments, combination, strict=True):
            garment.dress(canvas, self._read(file.location))
        parts = [f"{name}={stem}" for name, (stem, _) in zip(self.regions, combination, strict=True)]
        name = "__".join([base.name, *parts])
        if len(printable(name).encode()) > _MAX_NAME_BYTES:
            name = f"{base.name[:50]}__{fingerprint(name)}"
        path = path or base.with_name(name + FINAL)
        write_output(path, canvas, {**text, "stylecore:patterns": printable(", ".join(parts))})
        return path, thumbnail(canvas)
