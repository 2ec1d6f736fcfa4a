"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stylecore.errors import StylecoreError

Workspace = Annotated[
    Path | None, Option(help="Where datasets, runs and reports live. Default: $STYLECORE_WORKSPACE, else ./workspace.")
]
Device = Annotated[str | None, Option(help="cpu, cuda or cuda:N. Default: the best there is.")]
Metrics = Annotated[str | None, Option(help="Separated by commas. Default: ssim,psnr,lpips,is,fid,kid.")]
Run = Annotated[str, Argument(help="A run's name, EXPERIMENT@best, or the path of a model.safetensors.")]
Runs = Annotated[list[str], Argument(metavar="RUN...", help="One or more runs.")]
Parser = Annotated[str | None, Option(help="A parser's run, which gives masks to pictures that have none.")]
Protocol = Annotated[str, Option(help="default, alex, stargan-v2 or tf2015: which networks and real pictures.")]
Settings = Annotated[list[str] | None, Option("--set", help="A setting, as key=value. Repeatable.")]


def given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


def settings_of(texts: list[str] | None) -> dict[str, str]:
    return {key.replace("-", "_"): value.strip("\"'") for key, value in assignments("--set", texts).items()}


def assignments(flag: str, texts: list[str] | None) -> dict[str, str]:
    """The values of a repeatable NAME=VALUE option."""
    values: dict[str, str] = {}
    for text in texts or []:
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise StylecoreError(f"{flag} takes NAME=VALUE, not {text!r}.")
        if name in values:
            raise StylecoreError(f"{flag} is given twice for {name}.")
        values[name] = value
    return values
