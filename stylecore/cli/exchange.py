"""Commands that take models in and out."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import stylecore
from stylecore.cli.options import Run, Workspace


def import_model(
    method: Annotated[str, Argument(help="cyclegan or stargan-v2.")],
    file: Annotated[Path, Argument(help="Such as style_vangogh.pth, latest_net_G_A.pth or 100000_nets_ema.ckpt.")],
    domains: Annotated[str, Option(help="cyclegan: SOURCE,TARGET. stargan-v2: all of them, sorted.")],
    name: Annotated[str, Option(help="The new run's name.")],
    reverse: Annotated[Path | None, Option(help="cyclegan: the other direction's generator.")] = None,
    landmarks: Annotated[Path | None, Option(help="stargan-v2: wing.ckpt, if the checkpoint lacks it.")] = None,
    workspace: Workspace = None,
) -> None:
    """Make a run of the authors' checkpoint. No code in the file is run."""
    stylecore.import_model(
        method, file, domains=domains, name=name, reverse=reverse, landmarks=landmarks, workspace=workspace
    )


def export(
    run: Run,
    out: Annotated[Path, Option(help="The .onnx file to write.")],
    to: Annotated[str | None, Option(help="The target domain. A parser has none.")] = None,
    mode: Annotated[Literal["latent", "reference"], Option(help="What guides a method with styles.")] = "latent",
    workspace: Workspace = None,
) -> None:
    """Write a model as ONNX, with free height and width."""
    stylecore.export(run, to=to, out=out, mode=mode, workspace=workspace)
