"""Summary rows as tables for a terminal."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from stylecore.console import printable


def _number(value: float) -> str:
    return f"{value:.{0 if abs(value) >= 1000 else 1 if abs(value) >= 10 else 3}f}"


def _cell(row: Mapping[Any, Any]) -> str:
    if math.isnan(row["value"]):
        return "-"
    if math.isnan(row["ci_low"]):
        return _number(row["value"])
    return f"{_number(row['value'])}\n±{_number(max(row['ci_high'] - row['value'], row['value'] - row['ci_low']))}"


def summary_tables(summary: pd.DataFrame) -> Iterator[Table | Text]:
    """For each direction, a table with a line a run and a column a metric, then its notes."""
    summary = summary.assign(run=summary["run"] + (" (" + summary["variant"].astype("string") + ")").fillna(""))
    if summary["metric"].eq("iou").all():  # A parser has a line for each class instead.
        summary = summary.assign(run=summary["target_domain"], target_domain=None, recipe=None)
    for (source, target), rows in summary.groupby(["source_domain", "target_domain"], sort=False, dropna=False):
        direction = "" if pd.isna(source) else f"{source} to {target}: "
        yield Text(printable(f"{direction}{rows['count'].max()} pictures, ± 95% interval"), style="bold")
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.add_column("class" if "iou" in set(rows["metric"]) else "run", overflow="fold")
        better = dict(zip(rows["metric"], rows["higher_is_better"], strict=True))
        for metric, higher in better.items():
            table.add_column(f"{metric} {'↑' if higher else '↓'}", justify="right", no_wrap=True)
        notes: dict[tuple[str, str], list[str]] = defaultdict(list)
        for run, scores in rows.groupby("run", sort=False):
            by_metric = {row["metric"]: row for row in scores.to_dict("records")}
            first = scores.iloc[0]
            about = "" if pd.isna(first["recipe"]) else f"\n{first['recipe']} recipe, step {first['step']:.0f}"
            table.add_row(Text(printable(str(run)) + about), *(_cell(by_metric[metric]) for metric in better))
            for metric, row in by_metric.items():
                if row["note"] and row["value"] != math.inf:
                    notes[metric, row["note"]].append(str(run))
        yield table
        for (metric, note), runs in notes.items():
            whose = "" if len(runs) == rows["run"].nunique() else f" of {', '.join(runs)}"
            yield Text(printable(f"  {metric}{whose}: {note}"), style="dim")
        yield Text()
