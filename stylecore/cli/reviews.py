"""Commands that show results."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import stylecore
from stylecore.cli.display import show, show_blocks
from stylecore.cli.options import Workspace
from stylecore.errors import StylecoreError

Format = Literal["terminal", "markdown", "csv", "latex"]
_SUFFIXES: dict[str, Format] = {".md": "markdown", ".csv": "csv", ".tex": "latex"}


def compare(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Evaluated runs, or an experiment for all of its.")],
    dataset: Annotated[str | None, Option(help="Default: the latest that all were scored on.")] = None,
    split: str = "test",
    metrics: Annotated[str, Option(help="Separated by commas. Default: all that the runs share.")] = "",
    form: Annotated[Format, Option("--format")] = "terminal",
    out: Annotated[Path | None, Option(help="Write to this .md, .csv or .tex file.")] = None,
    workspace: Workspace = None,
) -> None:
    """Say which runs are better, and whether that is more than noise."""
    from stylecore.stages.review import as_text

    if out and form == "terminal":
        if out.suffix.lower() not in _SUFFIXES:
            raise StylecoreError(f"{out} must end in .md, .csv or .tex, or --format must be given.")
        form = _SUFFIXES[out.suffix.lower()]
    comparison = stylecore.compare(runs, dataset=dataset, split=split, metrics=metrics, workspace=workspace)
    if form == "terminal":
        show_blocks(comparison.blocks())
    elif out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(as_text(comparison, form), encoding="utf-8")
    else:
        sys.stdout.write(as_text(comparison, form))


def report(
    out: Annotated[Path, Option(help="The .html file to write.")],
    experiment: Annotated[str | None, Option(help="Only this experiment's runs.")] = None,
    workspace: Workspace = None,
) -> None:
    """Write tables, charts and pictures to one HTML file that works offline."""
    show(f"Report: {stylecore.report(out, experiment=experiment, workspace=workspace)}")


def dashboard(port: Annotated[int, Option(min=1, max=65535)] = 8501, workspace: Workspace = None) -> None:
    """Review runs, scores and datasets in a browser. It listens on this machine alone."""
    stylecore.dashboard(port=port, workspace=workspace)
