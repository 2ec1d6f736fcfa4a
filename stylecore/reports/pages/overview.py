"""The morning's page: what ran, what got better or worse, and what the failures look like."""

from collections.abc import Iterator

import pandas as pd

from stylecore.reports.blocks import Block, Heading, Table, Text, margin, number
from stylecore.reports.boards import Board, boards, headline, method_of
from stylecore.reports.bootstrap import Row, difference
from stylecore.reports.comparison import shown
from stylecore.reports.library import Library
from stylecore.reports.pages.gallery import gallery
from stylecore.reports.pages.history import gate_table
from stylecore.reports.pages.run import status
from stylecore.reports.schema import IDENTITY
from stylecore.workspace import lineage

_RECENT = 8


def nothing_yet(library: Library) -> Iterator[Block]:
    if not library.workspace.dataset_names():
        yield Text("This workspace is empty. Run `stylecore demo`, or `stylecore ingest folder PICTURES --name NAME`.")
    elif not library.runs:
        yield Text("There are no runs yet. Run `stylecore train METHOD --dataset NAME --domains A,B --name RUN`.")
    else:
        yield Text(
            "There are no scores for this page yet. Run `stylecore evaluate RUN` or `stylecore run EXPERIMENT.toml`."
        )


def problems(library: Library) -> Iterator[Block]:
    """After a page's other blocks, since making them finds these."""
    if library.problems:
        yield Heading("Files that could not be read", 3)
        yield Table([], [[Text(path, "bad"), Text(reason)] for path, reason in library.problems.items()])


def overview(library: Library, experiment: str | None = None) -> Iterator[Block]:
    runs = [view for view in library.runs.values() if experiment in (None, view.experiment)]
    for name, outing in library.outings.items():
        if outing.failures and experiment in (None, name):
            yield Heading(f"{name} has been failing since {outing.since:%Y-%m-%d %H:%M} UTC")
            yield from (Text(failure, "bad") for failure in outing.failures)
    if not runs:
        yield from nothing_yet(library)
        return
    counts = pd.Series([run.status for run in runs]).value_counts()
    troubled = [run for run in runs[_RECENT:] if run.status in ("failed", "running")][:_RECENT]
    recent = [*runs[:_RECENT], *troubled]
    gates = library.gates[library.gates["run"].isin([run.name for run in recent])]
    tested = library.summary[library.summary["split"] == "test"]
    lines, failures = [], list[tuple[Board, str]]()
    for run in recent:
        first = [
            Text(run.name, detail=f"{run.settings['method']} on {run.settings['dataset'] or 'imported weights'}"),
            Text(f"{run.created_at:%Y-%m-%d}", detail=f"{run.created_at:%H:%M} UTC"),
            Text("gate failed", "bad") if run.name in library.gate_failures else status(run),
        ]
        board = next(iter(boards(tested[tested["run"] == run.name])), None)
        if board:
            rows = board.rows(tested)
            rows = rows[rows["metric"] == headline(rows[rows["run"] == run.name])]
            own = rows[rows["run"] == run.name].to_dict("records")[0]
            first += _against(library, board, own, rows[rows["protocol"].map(method_of) == method_of(own["protocol"])])
            failures.append((board, own["entrant"]))
        lines.append(first + [Text("")] * (6 - len(first)))
    yield Heading("What ran")
    yield Text(", ".join(f"{count} {state}" for state, count in counts.items()) + ". The newest come first.")
    yield Table(
        list(map(Text, ("run", "started", "status", "score on test", "against identity", "against earlier runs"))),
        lines,
    )
    if len(gates):
        yield Heading("Gates", 3)
        yield gate_table(gates)
    for board, entrant in failures[:2]:
        yield Heading(f"Worst pictures of {entrant}: {board.direction}", 3)
        yield from gallery(library, board, [entrant])


def _against(library: Library, board: Board, own: Row, rows: pd.DataFrame) -> list[Text]:
    """Its score, and the verdicts against the baseline and against its forerunner, or else the best earlier run."""
    score = f"{own['metric']} {number(own['value'])} {margin(own['value'], own['ci_low'], own['ci_high'])}"
    baseline = rows[rows["run"] == IDENTITY].to_dict("records")[-1:]
    started = library.runs[own["run"]].created_at
    earlier = rows[rows["run"].isin([name for name, run in library.runs.items() if run.created_at < started])]
    forerunners = earlier.loc[[_line(name) == _line(own["entrant"]) for name in earlier["entrant"]]]
    rivals = (
        forerunners.tail(1) if len(forerunners) else earlier.sort_values("value", ascending=not own["higher_is_better"])
    )
    cells = [Text(score, detail=board.direction), shown(difference(library, [own], baseline)) if baseline else Text("")]
    if not len(rivals):
        return [*cells, Text("none on these pictures", "quiet")]
    rival = rivals.to_dict("records")[0]
    verdict = shown(difference(library, [own], [rival]))
    return [*cells, Text(verdict.text, verdict.tone, f"{verdict.detail} against {rival['entrant']}")]


def _line(entrant: str) -> tuple[str, str]:
    run, _, way = entrant.partition(" (")
    return lineage(run), way
