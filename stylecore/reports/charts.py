"""The charts. Users' names appear in them as data alone, never as fields or expressions."""

import json
from typing import Any

import altair as alt
import numpy as np
import pandas as pd

from stylecore.reports.blocks import Chart
from stylecore.reports.schema import IDENTITY

_BLUE, _GREY, _RED = "#2f6fb0", "#777777", "#c62828"
_POINTS_PER_CURVE, _LABELLED_POINTS = 200, 12
_FREE = alt.Scale(zero=False, padding=14)


def _chart(chart: Any, rows: pd.DataFrame) -> Chart:
    values = json.loads(rows.to_json(orient="records", date_format="iso"))
    # Checking against Vega-Lite's schema takes longer than all the rest of a page.
    spec = chart.configure_axis(labelLimit=320).configure_legend(labelLimit=320).to_dict(validate=False)
    spec.pop("datasets", None)
    return Chart(spec | {"data": {"values": values}})


def _base() -> alt.Chart:
    return alt.Chart(alt.NamedData("rows"))


def _title(row: Any) -> str:
    return f"{row['metric']} ({'higher' if row['higher_is_better'] else 'lower'} is better)"


def _baseline_colour() -> Any:
    return alt.when(alt.datum.entrant == IDENTITY).then(alt.value(_GREY)).otherwise(alt.value(_BLUE))


def ranking(rows: pd.DataFrame) -> Chart:
    """One metric's values and intervals, in the rows' order."""
    base = _base().encode(y=alt.Y("entrant:N", sort=None, title=None), color=_baseline_colour())
    across = alt.X("value:Q", title=_title(rows.iloc[0]), scale=_FREE)
    layers = base.mark_point(filled=True, size=70, opacity=1).encode(across, tooltip=["entrant:N", "value:Q"])
    layers += base.mark_rule().encode(x="ci_low:Q", x2="ci_high:Q")
    return _chart(layers.properties(width=520, height=alt.Step(22)), rows[["entrant", "value", "ci_low", "ci_high"]])


def trade_off(points: pd.DataFrame) -> Chart:
    """`points` has each entrant's `kid` with its interval, and its `lpips`, best KID first."""
    named = (np.arange(len(points)) < _LABELLED_POINTS) | (points["entrant"] == IDENTITY)
    points = points.assign(label=points["entrant"].where(named, "").replace(IDENTITY, "identity: changes nothing"))
    base = _base().encode(
        x=alt.X("lpips:Q", title="LPIPS to the input (left is more faithful)", scale=alt.Scale(padding=14)),
        y=alt.Y("kid:Q", title="KID (lower is more realistic)", scale=_FREE),
        color=_baseline_colour(),
    )
    shape = alt.when(alt.datum.entrant == IDENTITY).then(alt.value("diamond")).otherwise(alt.value("circle"))
    layers = base.mark_point(filled=True, size=110, opacity=1).encode(
        shape=shape, tooltip=["entrant:N", "kid:Q", "lpips:Q"]
    )
    layers += base.mark_rule(opacity=0.5).encode(y="ci_low:Q", y2="ci_high:Q")
    layers += base.mark_text(align="left", dx=9, limit=300).encode(text="label:N")
    return _chart(layers.properties(width=520, height=320), points)


def over_time(rows: pd.DataFrame) -> Chart:
    """One metric by `created_at`, with a line for each `line`, and a cross where a gate `failed`."""
    time = alt.X("created_at:T", title="UTC", scale=alt.Scale(type="utc", padding=14))
    base = _base().encode(time, alt.Y("value:Q", title=_title(rows.iloc[0]), scale=_FREE))
    colour = alt.Color("line:N", title=None)
    layers = base.mark_line(point=True).encode(colour, tooltip=["run:N", "value:Q", "dataset_version:N"])
    layers += base.mark_rule(opacity=0.5).encode(colour, y="ci_low:Q", y2="ci_high:Q")
    failed = base.transform_filter(alt.datum.failed)
    layers += failed.mark_point(shape="cross", angle=45, size=220, filled=True, color=_RED, opacity=1)
    layers += failed.mark_text(text="gate failed", color=_RED, dy=-16)
    columns = ["created_at", "line", "run", "dataset_version", "value", "ci_low", "ci_high", "failed"]
    return _chart(layers.properties(width=620, height=200), rows[columns])


def curves(table: pd.DataFrame) -> Chart:
    """A panel for each term of a table with a `step`. What follows the slash in a term's name is a line in it."""
    means = table.groupby(np.arange(len(table)) * _POINTS_PER_CURVE // max(len(table), 1)).mean()
    rows = means.melt("step", var_name="name")
    rows[["term", "part"]] = rows.pop("name").str.partition("/")[[0, 2]]
    chart = (
        _base()
        .mark_line(point=len(table) < 20, strokeWidth=1.5)
        .encode(
            alt.X("step:Q"),
            alt.Y("value:Q", title=None, scale=alt.Scale(zero=False)),
            alt.Color("part:N", title=None, legend=alt.Legend(orient="top") if rows["part"].any() else None),
            alt.Facet("term:N", columns=3, title=None),
        )
    )
    return _chart(chart.properties(width=250, height=130).resolve_scale(y="independent"), rows)
