"""An experiment's metrics over time, and its gates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from stylecore.reports import charts
from stylecore.reports.blocks import Block, Heading, Table, Text
from stylecore.reports.boards import with_entrants
from stylecore.reports.library import Library
from stylecore.reports.schema import IDENTITY
from stylecore.workspace import lineage

_LATEST_GATES = 20


def tested(library: Library, experiment: str) -> pd.DataFrame:
    rows = library.summary
    return rows[(rows["experiment"] == experiment) & (rows["split"] == "test") & (rows["source_domain"] != "")]


def directions(library: Library, experiment: str) -> list[tuple[str, str]]:
    rows = tested(library, experiment)
    return list(dict.fromkeys(zip(rows["source_domain"], rows["target_domain"], strict=True)))


def gate_table(gates: pd.DataFrame) -> Table:
    lines = [
        [
            Text(f"{row['created_at']:%Y-%m-%d %H:%M}"),
            Text(row["run"], detail="promoted" if row["promoted"] else ""),
            Text(row["gate"]),
            Text("passed" if row["passed"] else "failed", "good" if row["passed"] else "bad", row["detail"]),
        ]
        for row in gates.tail(_LATEST_GATES).to_dict("records")[::-1]
    ]
    return Table(list(map(Text, ("judged (UTC)", "run", "gate, on val", "result"))), lines)


def history(library: Library, experiment: str, direction: tuple[str, str]) -> Iterator[Block]:
    rows, gates = tested(library, experiment), library.gates[library.gates["experiment"] == experiment]
    rows = rows[(rows[["source_domain", "target_domain"]] == list(direction)).all(axis=1) & np.isfinite(rows["value"])]
    # A run is scored again beside its successor. Here it stands once, when it was new.
    first = rows.groupby(["run", "size"])["dataset_version"].transform("first")
    rows = rows[(rows["dataset_version"] == first) | (rows["run"] == IDENTITY)]
    lines = with_entrants(rows.assign(run=rows["run"].map(lineage)))["entrant"]
    rows = rows.assign(line=lines, failed=rows["run"].isin(library.gate_failures))
    yield Heading(f"{experiment} over time: {' to '.join(direction)}")
    if best := library.best_run(experiment):
        yield Text(f"The best run, {experiment}@best, is {best}.")
    if rows["dataset_version"].nunique() > 1:
        yield Text(
            "The dataset changed between runs, and the test pictures with it: read each run against identity.", "quiet"
        )
    # The real set changes with the dataset. Any other change of protocol starts a chart of its own.
    kinds = rows["protocol"].str.replace(r" \(\d+ pictures, \w+\)|; without .*", "", regex=True)
    for _, own in rows.groupby([rows["metric"], kinds], sort=False):
        yield charts.over_time(own)
    if len(gates):
        yield Heading("Gates", 3)
        yield gate_table(gates)
