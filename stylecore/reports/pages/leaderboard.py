"""Every run on one board, best first."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from stylecore.reports import charts
from stylecore.reports.blocks import Block, Heading, Table, Text, margin, metric_head, number
from stylecore.reports.boards import Board, headline
from stylecore.reports.comparison import about
from stylecore.reports.library import Library
from stylecore.reports.schema import IDENTITY

_CHARTED = 20


def columns_of(rows: pd.DataFrame) -> pd.DataFrame:
    """Adds `column`: the metric, numbered where it has several protocols, the one with the most runs first."""
    runs = rows.groupby(["metric", "protocol"])["run"].nunique().sort_values(ascending=False, kind="stable")
    places = runs.groupby("metric").cumcount()
    names = {key: f"{key[0]} ({at + 1})" if at else key[0] for key, at in zip(places.index, places, strict=True)}
    return rows.assign(column=[names[key] for key in zip(rows["metric"], rows["protocol"], strict=True)])


def ranked(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows of one column, best first."""
    own = rows[rows["column"] == column]
    return own.sort_values("value", ascending=not own["higher_is_better"].iloc[0], kind="stable")


def leaderboard(library: Library, board: Board, column: str | None = None) -> Iterator[Block]:
    rows = columns_of(board.rows(library.summary))
    order = ranked(rows, column or headline(rows))
    cells = {(row["entrant"], row["column"]): row for row in rows.to_dict("records")}
    heads = {row["column"]: row for row in cells.values()}
    signed = (rows["value"] * np.where(rows["higher_is_better"], 1, -1))[rows["run"] != IDENTITY]
    rivals = signed.groupby(rows["column"])
    best = set(
        rows.loc[
            signed.index[(signed == rivals.transform("max")) & (rivals.transform("count") > 1)], ["entrant", "column"]
        ].itertuples(index=False)
    )

    def cell(entrant: str, name: str) -> Text:
        if (row := cells.get((entrant, name))) is None:
            return Text("")
        detail = margin(row["value"], row["ci_low"], row["ci_high"])
        return Text(number(row["value"]), "strong" if (entrant, name) in best else "", detail)

    firsts = {row["entrant"]: row for row in cells.values()}
    lines = [
        [Text(name, "quiet" if name == IDENTITY else "", about([firsts[name]])), *(cell(name, c) for c in heads)]
        for name in dict.fromkeys([*order["entrant"], *firsts])
    ]
    yield Heading(board.direction)
    yield Text(
        f"{rows['count'].max()} pictures from {board.test_set}, with 95% intervals. The best come first.",
        "quiet",
    )
    yield Table([Text("run"), *(metric_head(name, row["higher_is_better"]) for name, row in heads.items())], lines)
    for name, row in heads.items():
        if (rows["metric"] == row["metric"]).sum() > (rows["column"] == name).sum():
            yield Text(f"{name} is ranked apart, as it has its own protocol: {row['protocol']}.", "quiet")
        if math.isnan(row["value"]):
            yield Text(f"{name}: {row['note']}.", "quiet")
    if len(finite := order[np.isfinite(order["value"])]):
        yield charts.ranking(finite[(np.arange(len(finite)) < _CHARTED) | (finite["run"] == IDENTITY)])
    if {"kid", "lpips"} <= heads.keys():
        faithful = rows.loc[rows["column"] == "lpips", ["entrant", "value"]].rename(columns={"value": "lpips"})
        points = ranked(rows, "kid")[["entrant", "value", "ci_low", "ci_high"]].rename(columns={"value": "kid"})
        if len(points := points.merge(faithful).dropna(subset=["kid", "lpips"])):
            yield Heading("Realism against faithfulness", 3)
            yield charts.trade_off(points)
