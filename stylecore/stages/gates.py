"""Judging an experiment's new runs on `val`, and promoting the best that passes."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import pandas as pd
import pyarrow as pa

from stylecore.console import say
from stylecore.metrics import METRICS
from stylecore.reports.blocks import number
from stylecore.reports.bootstrap import Row, difference
from stylecore.reports.comparison import shown
from stylecore.reports.library import Library
from stylecore.reports.schema import GATES, IDENTITY
from stylecore.stages.evaluate import evaluate_all
from stylecore.stages.experiment import Experiment, Gate
from stylecore.storage import fingerprint, write_table
from stylecore.workspace import Workspace


def judge(
    plan: Experiment, runs: Sequence[str], dataset: str, *, workspace: Workspace, device: str | None
) -> pd.DataFrame:
    """The verdicts on `runs`. A run is judged once by the same gates, so a repeated experiment repeats its verdict."""
    library, gates = Library(workspace), fingerprint([gate.model_dump() for gate in plan.gates], plan.scoring, dataset)

    def verdicts(library: Library) -> pd.DataFrame:
        rows = library.gates
        library.require_whole("reports/gates")
        return rows[(rows["experiment"] == plan.name) & (rows["gates"] == gates) & rows["run"].isin(runs)]

    known = verdicts(library)
    judged = set(known["run"])
    if not (new := [run for run in runs if run not in judged]):
        return known
    best = library.best_run(plan.name)
    rivals = [best] if best and best not in new and (best in runs or any(g.no_regression for g in plan.gates)) else []
    options: dict[str, Any] = plan.scoring | {
        "metrics": [gate.metric for gate in plan.gates],
        "split": "val",
        "dataset": dataset,
    }
    evaluations = evaluate_all([*new, *rivals], **options, workspace=workspace.root, device=device)
    scored = {run: _own_rows(result.summary) for run, result in zip([*new, *rivals], evaluations, strict=True)}
    rival = scored.get(best or "")
    checks = {run: [_check(library, g, scored[run], None if run == best else rival) for g in plan.gates] for run in new}
    passing = [run for run in new if all(passed for passed, _ in checks[run])]
    # A best run that the experiment still uses, and that passes these gates too, keeps its place unless it is beaten.
    holding = [
        run for run in rivals if run in runs and all(_check(library, g, scored[run], None)[0] for g in plan.gates)
    ]
    winner = max([*holding, *passing], key=lambda run: _merit(plan.gates[0], scored[run]), default=None)
    shared = {"experiment": plan.name, "gates": gates, "created_at": datetime.now(UTC)}
    rows = [
        shared | {"run": run, "gate": str(gate), "passed": passed, "detail": detail, "promoted": run == winner}
        for run in new
        for gate, (passed, detail) in zip(plan.gates, checks[run], strict=True)
    ]
    # One file holds verdicts and promotion, so that a kill cannot part them.
    path = workspace.reports / "gates" / f"{fingerprint(plan.name, gates, new)}.parquet"
    write_table(path, pa.Table.from_pylist(rows, GATES))
    if winner in new:
        say(f"{winner} passed the gates, and is now {plan.name}@best.")
    return verdicts(Library(workspace))


def _own_rows(summary: pd.DataFrame) -> list[Row]:
    rows = summary[summary["run"] != IDENTITY].to_dict("records")
    return [row | {key: "" for key in ("mode", "variant") if pd.isna(row[key])} for row in rows]


def _gated(gate: Gate, rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row["metric"] == gate.metric.lower() and gate.to in (None, row["target_domain"])]


def _merit(gate: Gate, rows: Sequence[Row]) -> float:
    values = [row["value"] for row in _gated(gate, rows)]
    return sum(values) / len(values) * (1 if METRICS[gate.metric.lower()].higher_is_better else -1)


def _check(library: Library, gate: Gate, rows: Sequence[Row], rival: Sequence[Row] | None) -> tuple[bool, str]:
    """Every direction, mode and variant must pass. A figure that cannot be had fails."""
    results = []
    for row in _gated(gate, rows):
        label = f"{row['source_domain']} to {row['target_domain']} {row['mode']}{row['variant']}".strip()
        value = row["value"]
        passed = (gate.min is None or value >= gate.min) and (gate.max is None or value <= gate.max)
        detail = f"{label}: {row['note'] if math.isnan(value) else number(value)}"
        if gate.no_regression and (other := _counterpart(row, rival or ())):
            found = difference(library, [row], [other])
            passed &= found.verdict in ("better", "no clear difference")
            detail += f", {found.verdict} against {other['run']} ({shown(found).detail})"
        results.append((passed and not math.isnan(value), detail))
    return all(passed for passed, _ in results), "; ".join(detail for _, detail in results)


def _counterpart(row: Row, rows: Sequence[Row]) -> Mapping[Any, Any] | None:
    """The same measurement of another run; in the same mode or variant, if it has that."""
    alike = [other for other in rows if all(other[k] == row[k] for k in ("source_domain", "target_domain", "metric"))]
    return max(
        alike, key=lambda other: (other["mode"], other["variant"]) == (row["mode"], row["variant"]), default=None
    )
