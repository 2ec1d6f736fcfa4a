"""Laying patterns on garments, and the options that `translate` shares for that."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import stylecore
from stylecore.cli.options import Device, Parser, Workspace, assignments, given

Patterns = Annotated[
    list[str] | None,
    Option("--pattern", help="REGION=PICTURE or REGION=FOLDER; the region is upper, lower or a garment. Repeatable."),
]
Mask = Annotated[Path | None, Option(help="A black-and-white picture or a CCP label map, or a folder of them.")]
Blend = Annotated[str | None, Option(help="cloth (default), or paper for the paper's flat blend.")]
Scale = Annotated[float | None, Option(help="A tile's width as a share of the photo's height. Default: 0.2.")]
Angle = Annotated[float | None, Option(help="The pattern's angle, in degrees anticlockwise.")]
Opacity = Annotated[float | None, Option(help="From 0 to 1. Default: 1 for cloth, 0.7 for paper.")]


def fuse(
    photo: Annotated[Path, Argument(help="A photo, or a folder of them.")],
    out: Annotated[Path, Option(help="A .png file for one result, else a folder.")],
    patterns: Patterns = None,
    mask: Mask = None,
    parser: Parser = None,
    blend: Blend = None,
    scale: Scale = None,
    angle: Angle = None,
    opacity: Opacity = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Lay fabric patterns on the garments in photos."""
    outcome = stylecore.fuse(
        photo,
        patterns=assignments("--pattern", patterns),
        out=out,
        mask=mask,
        parser=parser,
        fabric=given(blend=blend, scale=scale, angle=angle, opacity=opacity),
        workspace=workspace,
        device=device,
    )
    if outcome.failures:
        raise Exit(1)
