"""The rows of an evaluation, as tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from stylecore.reports.blocks import Block, Heading, Table, Text, margin, number
from stylecore.reports.boards import with_entrants


def joined(summaries: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Every run's rows, then the baseline's that they share, once."""
    measurement = ["evaluation", "source_domain", "target_domain", "mode", "variant", "metric"]
    return pd.concat(summaries).drop_duplicates(measurement, keep="last", ignore_index=True)


def summary_tables(summary: pd.DataFrame) -> Iterator[Block]:
    """For each direction, a table with a line a run and a column a metric, then its notes."""
    texts = ("source_domain", "target_domain", "mode", "variant", "recipe", "size", "note")
    summary = with_entrants(summary.astype(dict.fromkeys(texts, "str")).fillna(dict.fromkeys(texts, "")))
    parsing = summary["metric"].eq("iou").all()
    if parsing:  # A parser has a line for each class instead.
        summary = summary.assign(entrant=summary["target_domain"], target_domain="", recipe="")
    for (source, target, _), rows in summary.groupby(["source_domain", "target_domain", "size"], sort=False):
        yield Heading(f"{source} to {target}: " * bool(source) + f"{rows['count'].max()} pictures, ± 95% interval", 3)
        better = dict(zip(rows["metric"], rows["higher_is_better"], strict=True))
        notes: dict[tuple[str, str], list[str]] = defaultdict(list)
        lines = []
        for name, scores in rows.groupby("entrant", sort=False):
            cells, first = dict.fromkeys(better, Text("")), scores.iloc[0]
            for row in scores.to_dict("records"):
                cells[row["metric"]] = Text(
                    number(row["value"]), detail=margin(row["value"], row["ci_low"], row["ci_high"])
                )
                if row["note"] and row["value"] != math.inf:
                    notes[row["metric"], row["note"]].append(str(name))
            about = f"{first['recipe']} recipe, step {first['step']:.0f}" if first["recipe"] else ""
            lines.append([Text(str(name), detail=about), *cells.values()])
        heads = (Text(f"{metric} {'↑' if higher else '↓'}") for metric, higher in better.items())
        yield Table([Text("class" if parsing else "run"), *heads], lines)
        for (metric, note), runs in notes.items():
            yield Text(f"{metric}{'' if len(runs) == len(lines) else ' of ' + ', '.join(runs)}: {note}", "quiet")
