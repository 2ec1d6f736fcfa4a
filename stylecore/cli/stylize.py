"""The command for Gatys's method."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import stylecore
from stylecore.cli.options import Device, Settings, given, settings_of
from stylecore.errors import StylecoreError


def stylize(
    content: Annotated[Path, Argument(help="A picture, or a folder of them.")],
    style: Annotated[list[Path], Argument(help="One or more style pictures.")],
    out: Annotated[Path, Option(help="A .png file for one result, else a folder.")],
    weights: Annotated[str | None, Option(help="One for each style, such as 2,1. Default: equal.")] = None,
    size: Annotated[int | None, Option(help="The output's longer side. Default: the content's.")] = None,
    steps: Annotated[int | None, Option(help="Evaluations of the loss. Default: 170; published: 300.")] = None,
    backbone: Annotated[str, Option(help="vgg19 or vgg16.")] = "vgg19",
    layers: Annotated[str | None, Option(help="tutorial (default), or paper for larger strokes.")] = None,
    start: Annotated[str | None, Option(help="content (default), noise or white.")] = None,
    keep_colours: Annotated[bool, Option("--keep-colours", "--keep-colors", help="Those of the content.")] = False,
    mask: Annotated[Path | None, Option(help="White where the picture may change; or a folder of masks.")] = None,
    seed: Annotated[int | None, Option(help="Of the noise to start from.")] = None,
    settings: Settings = None,
    workspace: Annotated[Path | None, Option(hidden=True)] = None,  # Scripts pass it to every command.
    device: Device = None,
) -> None:
    """Give pictures the style of others, with no training. The same command again does what is left."""
    try:
        shares = None if weights is None else [float(weight) for weight in weights.split(",")]
    except ValueError:
        raise StylecoreError(f"--weights takes numbers with commas between them, not {weights!r}.") from None
    chosen = given(layers=layers, start=start, keep_colours=keep_colours, noise_seed=seed) | settings_of(settings)
    outcome = stylecore.stylize(
        content,
        style,
        out=out,
        weights=shares,
        size=size,
        mask=mask,
        steps=steps,
        backbone=backbone,
        settings=chosen,
        device=device,
    )
    if outcome.failures:
        raise Exit(1)
