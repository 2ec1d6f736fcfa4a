"""Commands that train and use models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import stylecore
from stylecore.cli.options import Device, Run, Workspace
from stylecore.errors import StylecoreError


def train(
    method: Annotated[str, Argument(help="cyclegan, shared-cyclegan or wgan.")],
    dataset: Annotated[str, Option(help="An ingested dataset: NAME or NAME@VERSION.")],
    domains: Annotated[str, Option(help="The domains to translate between, as A,B.")],
    name: Annotated[str, Option(help="The run's name. An existing run is resumed.")],
    preset: Annotated[str, Option(help="tiny, small or paper.")] = "small",
    steps: Annotated[int | None, Option(help="Default: the preset's.")] = None,
    seed: int = 0,
    start_from: Annotated[str | None, Option("--from", help="Start from this run's weights.")] = None,
    settings: Annotated[list[str] | None, Option("--set", help="A setting, as key=value. Repeatable.")] = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Train a method on a dataset. The same command again resumes."""
    stylecore.train(
        method,
        dataset=dataset,
        domains=domains,
        name=name,
        preset=preset,
        steps=steps,
        seed=seed,
        start_from=start_from,
        settings=dict(map(_setting, settings or [])),
        workspace=workspace,
        device=device,
    )


def _setting(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise StylecoreError(f"--set takes key=value, not {text!r}.")
    return key.strip().replace("-", "_"), value.strip().strip("\"'")


def translate(
    run: Run,
    source: Annotated[str, Argument(metavar="INPUT", help="A picture, a folder or a dataset's name.")],
    to: Annotated[str, Option(help="The target domain.")],
    out: Annotated[Path, Option(help="The folder for the outputs.")],
    split: Annotated[str | None, Option(help="Take INPUT as a dataset, and translate this split.")] = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Translate pictures, each at its own size.

    If any input fails, the rest are still written and the exit status is 1.
    """
    if stylecore.translate(run, source, to=to, out=out, split=split, workspace=workspace, device=device).failures:
        raise Exit(1)
