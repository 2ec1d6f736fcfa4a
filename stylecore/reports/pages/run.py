"""One run: how it stands, how it is set, and how it learnt."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from stylecore.console import duration
from stylecore.reports import charts
from stylecore.reports.blocks import Block, Heading, Pictures, Table, Text, Tone
from stylecore.reports.library import Library, RunView
from stylecore.reports.table import summary_tables

_TONES: dict[str, Tone] = {"finished": "good", "failed": "bad", "running": "strong"}
_SETTINGS_ACROSS = 3


def status(run: RunView) -> Text:
    detail = f"step {run.step} of {run.steps}, {duration(run.seconds)}" if run.steps else "no training"
    return Text(run.status, _TONES.get(run.status, ""), run.error or detail)


def progress(library: Library, run: RunView) -> Iterator[Block]:
    """The part that changes while a run trains."""
    folder = library.workspace.run(run.name)
    yield Heading(f"Run {run.name}")
    yield status(run)
    if run.status == "stopped":
        yield Text("The command that started it goes on from its last checkpoint.", "quiet")
    losses, validation = library.table(folder.losses), library.table(folder.validation)
    if losses is not None and len(losses) and "step" in losses:
        targets = {f"/{at}": f"/to {domain}" for at, domain in enumerate(run.settings["domains"].split(", "))}
        named = {name: name[:-2] + targets[name[-2:]] for name in losses.columns if name[-2:] in targets}
        skipped = min(len(losses) // 50, 50)  # The first steps' losses would flatten the rest of each curve.
        yield Heading(f"Losses, after step {skipped}" if skipped else "Losses", 3)
        yield charts.curves(losses.iloc[skipped:].rename(columns=named))
    if validation is not None and (table := _by_step(validation)) is not None:
        yield Heading("Validation", 3)
        yield charts.curves(table)


def _by_step(validation: pd.DataFrame) -> pd.DataFrame | None:
    for value, part in (("kid", "target_domain"), ("iou", "class")):
        if {"step", value, part} <= set(validation) and validation[value].notna().any():
            return validation.pivot_table(value, "step", part).add_prefix(f"{value}/").reset_index()
    return None


def previews(library: Library, run: RunView) -> dict[int, Path]:
    paths = sorted(library.workspace.run(run.name).previews.glob("step-*.png"))
    return {int(path.stem[5:]): path for path in paths if path.stem[5:].isdecimal()}


def preview(library: Library, run: RunView, step: int | None = None) -> Iterator[Block]:
    if paths := previews(library, run):
        step = step if step in paths else max(paths)
        yield Pictures([], [[(library.picture(paths[step]), f"Preview at step {step}")]], 900)


def differences(run: RunView, other: RunView) -> Iterator[Block]:
    keys = [key for key in {**run.settings, **other.settings} if run.settings.get(key) != other.settings.get(key)]
    lines = [[Text(key), *(Text(str(own.settings.get(key, "-"))) for own in (run, other))] for key in keys]
    yield Heading(f"Differences from {other.name}", 3)
    yield Table([Text("setting"), Text(run.name), Text(other.name)], lines) if lines else Text("There are none.")


def settings(run: RunView) -> Iterator[Block]:
    cells = [
        cell
        for key, value in run.settings.items()
        if value is not None
        for cell in (Text(key, "quiet"), Text(str(value)))
    ]
    across = 2 * _SETTINGS_ACROSS
    yield Heading("Settings", 3)
    yield Table([], [cells[start : start + across] for start in range(0, len(cells), across)])


def scores(library: Library, run: RunView) -> Iterator[Block]:
    """Of its latest evaluation on `test`."""
    rows = library.summary[(library.summary["run"] == run.name) & (library.summary["split"] == "test")]
    if len(rows):
        yield from summary_tables(rows[rows["evaluation"] == rows["evaluation"].iloc[-1]])
