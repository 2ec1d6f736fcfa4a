"""Commands that train and use models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import stylecore
from stylecore.cli import garments
from stylecore.cli.options import Device, Parser, Run, Settings, Workspace, assignments, given, settings_of
from stylecore.cli.scores import evaluate
from stylecore.console import is_first_process


def train(
    method: Annotated[str, Argument(help="Such as cyclegan; `stylecore list` has them all.")],
    dataset: Annotated[str, Option(help="An ingested dataset: NAME or NAME@VERSION.")],
    name: Annotated[str, Option(help="The run's name. An existing run is resumed.")],
    domains: Annotated[str, Option(help="The domains to translate between, as A,B. A parser has none.")] = "",
    preset: Annotated[str, Option(help="tiny, small or paper.")] = "small",
    steps: Annotated[int | None, Option(help="Default: the preset's.")] = None,
    seed: int = 0,
    start_from: Annotated[str | None, Option("--from", help="Start from this run's weights.")] = None,
    settings: Settings = None,
    minutes: Annotated[float | None, Option(min=0, help="Stop at a checkpoint after this time.")] = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Train a method on a dataset. The same command again resumes."""
    run = stylecore.train(
        method,
        dataset=dataset,
        domains=domains,
        name=name,
        preset=preset,
        steps=steps,
        seed=seed,
        start_from=start_from,
        settings=settings_of(settings),
        minutes=minutes,
        workspace=workspace,
        device=device,
    )
    if not run.spec.domains and run.status == "finished" and is_first_process():
        evaluate([name], workspace=workspace, device=device)


def translate(
    run: Run,
    source: Annotated[str, Argument(metavar="INPUT", help="A picture, a folder or a dataset's name.")],
    to: Annotated[str, Option(help="The target domain.")],
    out: Annotated[Path, Option(help="The folder for the outputs.")],
    split: Annotated[str | None, Option(help="Take INPUT as a dataset, and translate this split.")] = None,
    reference: Annotated[
        list[Path] | None, Option(help="A picture, or a folder, whose style to take. Repeatable.")
    ] = None,
    seed: Annotated[int, Option(help="Draws the styles, where there is no reference.")] = 0,
    styles: Annotated[int, Option(help="How many styles to draw.")] = 1,
    truncation: Annotated[float, Option(help="Below 1, styles are nearer the domain's mean.")] = 1,
    interpolate: Annotated[int | None, Option(help="This many steps between two references or drawn styles.")] = None,
    mask: garments.Mask = None,
    parser: Parser = None,
    patterns: garments.Patterns = None,
    blend: garments.Blend = None,
    scale: garments.Scale = None,
    angle: garments.Angle = None,
    opacity: garments.Opacity = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Translate pictures, each at its own size.

    If any input fails, the rest are still written and the exit status is 1.
    """
    outcome = stylecore.translate(
        run,
        source,
        to=to,
        out=out,
        split=split,
        reference=reference or (),
        seed=seed,
        styles=styles,
        truncation=truncation,
        interpolate=interpolate,
        mask=mask,
        parser=parser,
        patterns=assignments("--pattern", patterns),
        fabric=given(blend=blend, scale=scale, angle=angle, opacity=opacity),
        workspace=workspace,
        device=device,
    )
    if outcome.failures:
        raise Exit(1)
