"""Commands that go through the Prefect flows."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit

import stylecore
from stylecore.cli.display import show, show_summary
from stylecore.cli.options import Device, Workspace

if TYPE_CHECKING:
    from stylecore.flows.experiments import Results


def demo(workspace: Workspace = None, device: Device = None) -> None:
    """Run the whole pipeline on a small synthetic dataset."""
    _quieten_prefect()
    results = stylecore.demo(workspace=workspace, device=device)
    _show(results)
    show(f"Try it on your own: stylecore translate {next(iter(results.evaluations))} PHOTO --to sketch --out sketches")


def run(
    experiment: Annotated[Path, Argument(help="An experiment file, in TOML.")],
    workspace: Workspace = None,
    device: Device = None,
) -> None:
    """Ingest, train and score every method and seed of an experiment."""
    _quieten_prefect()
    _show(stylecore.run(experiment, workspace=workspace, device=device))


def _quieten_prefect() -> None:
    """It would print each error's traceback three times. Its server still gets the whole log."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


def _show(results: "Results") -> None:
    show_summary(results.summary)
    show(f"Parquet reports: {results.reports}")
    for name, evaluation in results.evaluations.items():
        show(f"Pictures of {name}, before and after: {evaluation.sheet}")
    for sheet in (sheet for outcome in results.lookbooks for sheet in outcome.sheets):
        show(f"Contact sheet: {sheet}")
    if any(outcome.failures for outcome in results.lookbooks):
        raise Exit(1)
