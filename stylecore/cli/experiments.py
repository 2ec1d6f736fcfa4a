"""Commands that go through the Prefect flows."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import stylecore
from stylecore.cli.display import show, show_blocks
from stylecore.cli.options import Device, Workspace

if TYPE_CHECKING:
    from stylecore.flows.experiments import Results

File = Annotated[Path, Argument(help="An experiment file, in TOML.")]
Cluster = Annotated[str | None, Option(help="A Dask scheduler's address. The workspace must be on a shared disk.")]


def demo(workspace: Workspace = None, device: Device = None) -> None:
    """Run the whole pipeline on a small synthetic dataset."""
    _quieten_prefect()
    results = stylecore.demo(workspace=workspace, device=device)
    show(f"Try it on your own: stylecore translate {next(iter(results.evaluations))} PHOTO --to sketch --out sketches")
    _show(results)


def run(experiment: File, cluster: Cluster = None, workspace: Workspace = None, device: Device = None) -> None:
    """Ingest, train and score every method and seed of an experiment."""
    _quieten_prefect()
    from stylecore.flows import ExperimentError

    try:
        _show(stylecore.run(experiment, workspace=workspace, device=device, cluster=cluster))
    except ExperimentError as error:
        _show(error.results)
        raise


def serve(
    experiment: File,
    cron: Annotated[str | None, Option(help='Such as "0 2 * * *". Default: the file\'s.')] = None,
    timezone: Annotated[str | None, Option(help="Default: this machine's.")] = None,
    port: Annotated[int, Option(min=1, max=65535, help="For the server, if PREFECT_API_URL names none.")] = 4200,
    cluster: Cluster = None,
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Run an experiment on a schedule, until stopped."""
    stylecore.serve(
        experiment, cron=cron, timezone=timezone, port=port, workspace=workspace, device=device, cluster=cluster
    )


def _quieten_prefect() -> None:
    """It would print each error's traceback three times. Its server still gets the whole log."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def _show(results: "Results") -> None:
    show_blocks(results.blocks())
    show(f"Parquet reports: {results.reports}")
    for name, evaluation in results.evaluations.items():
        show(f"Pictures of {name}, before and after: {evaluation.sheet}")
    for sheet in (sheet for outcome in results.lookbooks for sheet in outcome.sheets):
        show(f"Contact sheet: {sheet}")
    if results.page:
        show(f"Open the report: {results.page}")
