"""Commands that score pictures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stylecore
from stylecore.cli.display import show, show_summary
from stylecore.cli.options import Device, Metrics, Protocol, Runs, Workspace


def evaluate(
    runs: Runs,
    dataset: Annotated[str | None, Option(help="Default: the version that the run was trained on.")] = None,
    split: Annotated[str, Option(help="train, val or test.")] = "test",
    metrics: Metrics = None,
    protocol: Protocol = "default",
    size: Annotated[int | None, Option(help="Score at this width, in pixels. Default: the model's.")] = None,
    aspect: Annotated[float | None, Option(help="Height over width. Default: the model's.")] = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Score runs in every direction, beside the identity baseline."""
    results = stylecore.evaluate_all(
        runs,
        dataset=dataset,
        split=split,
        metrics=metrics,
        protocol=protocol,
        size=size,
        aspect=aspect,
        workspace=workspace,
        device=device,
    )
    show_summary(*(result.summary for result in results))
    for result in results:
        show(f"Before and after: {result.sheet}")
        show(f"All pictures: {result.outputs}")


def score(
    inputs: Annotated[Path, Argument(help="The folder of original pictures.")],
    outputs: Annotated[Path, Argument(help="The folder of their translations, under the same names.")],
    out: Annotated[Path, Option(help="The Parquet file to write.")],
    real: Annotated[Path | None, Option(help="Real pictures of the target domain, for fid and kid.")] = None,
    metrics: Metrics = None,
    protocol: Protocol = "default",
    workspace: Annotated[Path | None, Option(hidden=True)] = None,  # Scripts pass it to every command.
    device: Device = None,
) -> None:
    """Score any folder of outputs against its inputs."""
    show_summary(
        stylecore.score(inputs, outputs, out=out, real=real, metrics=metrics, protocol=protocol, device=device).summary
    )
