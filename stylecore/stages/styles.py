"""From a user's choice of references, seed and count to the styles of a translation, and their grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Self

import numpy as np
from pydantic import Field

from stylecore.config import Config
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import distinct_stems, find_pictures
from stylecore.guides import Guide, Latent, Reference
from stylecore.images import Picture, pixel_sha256, read_picture
from stylecore.sheets import thumbnail
from stylecore.workspace import FINAL, PathLike, user_path

MAX_STYLES = 1000


class Choice(Config):
    seed: int = Field(0, ge=0, lt=2**63)
    styles: int = Field(1, ge=1, le=MAX_STYLES)
    truncation: float = Field(1, ge=0, le=2)
    interpolate: int | None = Field(None, ge=2, le=MAX_STYLES)


def reference_file(path: Path) -> tuple[Reference, Picture]:
    """Checked now, and read again when it is used. Also a thumbnail."""
    try:
        picture = read_picture(path)
    except BadFileError as error:
        raise StylecoreError(f"The style picture {path} cannot be used: {error}.") from error
    return Reference(pixel_sha256(picture), partial(read_picture, path)), thumbnail(picture)


@dataclass(frozen=True)
class Styles:
    guides: dict[str, Guide]
    """By the suffix of their outputs."""
    heads: list[Picture | None]
    """What stands above each one's column in a grid."""

    @classmethod
    def chosen(cls, references: Sequence[PathLike], choice: Choice) -> Self:
        files = [file for place in references for file in find_pictures(user_path(place))]
        if files and (choice.styles > 1 or choice.seed):
            raise StylecoreError(
                "A reference decides the style by itself. Leave out --styles and --seed, or the reference."
            )
        if len(files) > MAX_STYLES:
            raise StylecoreError(f"There are {len(files)} references; the limit is {MAX_STYLES}.")
        parts: Sequence[Latent | Reference]
        heads: Sequence[Picture | None]
        if files:
            parts, heads = zip(*(reference_file(file.location) for file in files), strict=True)
            names = distinct_stems(PurePosixPath("-".join(file.path.parts)[-36:]) for file in files)
        else:
            count = max(choice.styles, 2) if choice.interpolate else choice.styles
            parts, heads = [Latent(choice.seed, number) for number in range(count)], [None] * count
            names = [f"style-{number:0{len(str(count))}}" for number in range(1, count + 1)]
        guides = [Guide.of(part, choice.truncation) for part in parts]
        if steps := choice.interpolate:
            if len(parts) != 2:
                raise StylecoreError(f"An interpolation runs between two styles, but there are {len(parts)}.")
            shares = np.linspace(0, 1, steps).tolist()
            guides = [Guide(((parts[0], 1 - share), (parts[1], share)), choice.truncation) for share in shares]
            names = [f"step-{number:0{len(str(steps))}}" for number in range(1, steps + 1)]
            heads = [heads[0], *[None] * (steps - 2), heads[1]]
        suffixes = [f"__{name}{FINAL}" for name in names] if len(guides) > 1 else [FINAL]
        return cls(dict(zip(suffixes, guides, strict=True)), list(heads))
