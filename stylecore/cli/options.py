"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Workspace = Annotated[
    Path | None, Option(help="Where datasets, runs and reports live. Default: $STYLECORE_WORKSPACE, else ./workspace.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. Default: the best there is.")]
Metrics = Annotated[str | None, Option(help="Separated by commas. Default: ssim,psnr,lpips,is,fid,kid.")]
Run = Annotated[str, Argument(help="A run's name, or the path of a model.safetensors.")]
