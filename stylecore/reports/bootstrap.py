"""The difference between two entrants on the pictures that they share, and whether it is more than noise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stylecore.reports.library import Library

Row = Mapping[Any, Any]
Verdict = Literal["better", "worse", "no clear difference", "not comparable"]
_RESAMPLES, _MOST_UNITS = 2000, 250
_BIASED_BY_COUNT = ("fid", "is")


@dataclass(frozen=True)
class Difference:
    verdict: Verdict
    """Of the first entrant."""
    count: int
    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    note: str = ""


def _noise(values: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float64]:
    """Draws of the error of their mean: the bootstrap's, widened as Student's is for few values."""
    if len(values) > 2 * _MOST_UNITS:  # Means of random groups resample as the values do, in bounded time.
        values = np.array([group.mean() for group in np.array_split(random.permutation(values), _MOST_UNITS)])
    count = len(values)
    errors = values[random.integers(count, size=(_RESAMPLES, count))].mean(1) - values.mean()
    # Up to four values have too few distinct resamples, and take Student's distribution itself.
    widening = np.sqrt(count / random.chisquare(count - 1, _RESAMPLES))
    return (
        errors * widening if count > 4 else random.standard_t(count - 1, _RESAMPLES) * values.std(ddof=1) / count**0.5
    )


def difference(library: Library, first: Sequence[Row], second: Sequence[Row]) -> Difference:
    """Each side has a summary row for each of its seeds, all of one metric and protocol.

    The 95% interval covers the choice of inputs, that of real pictures and, where there are several, the seeds.
    """
    rows, split = [*first, *second], len(first)
    if unscored := next((row for row in rows if math.isnan(row["value"])), None):
        return Difference("not comparable", 0, note=unscored["note"])
    figures = [library.per_picture(row) for row in rows]
    if not all(figures):
        return Difference("not comparable", 0, note="its rows per picture are missing or damaged")
    is_set = "value" not in figures[0]
    table = pd.concat(
        [own["input" if is_set else "value"] for own in figures], axis=1, join="inner", sort=True
    ).dropna()
    whole = all(len(table) == row["count"] for row in rows)
    if first[0]["metric"] in _BIASED_BY_COUNT and not (whole and len({row["outputs_per_input"] for row in rows}) == 1):
        return Difference("not comparable", len(table), note="its bias depends on the count, and the counts differ")

    values, sign = table.to_numpy(), 1 if first[0]["higher_is_better"] else -1
    endless = [len(values) > 1 and np.isinf(part).all() for part in np.split(values, [split], 1)]
    if any(endless):  # Outputs that equal their inputs have an infinite PSNR.
        gap = 0 if all(endless) else math.inf if endless[0] else -math.inf
        return Difference(_verdict(sign * gap, sign * gap), len(values), gap, gap, gap)
    values = values[np.isfinite(values).all(1)]
    if len(values) < 2:
        return Difference("not comparable", len(values), note="they share fewer than two pictures")

    means, random = values.mean(0), np.random.default_rng(0)
    weights = np.array([1 / split] * split + [-1 / len(second)] * len(second))
    errors = _noise(values @ weights, random)
    if is_set:
        means += [row["value"] - own["input"].mean() for row, own in zip(rows, figures, strict=True)]
        if "real" in figures[0]:
            errors += _noise(np.stack([own["real"] for own in figures], 1) @ weights, random)
    for seeds in np.split(means, [split]):
        errors += _noise(seeds, random) if len(seeds) > 1 else 0
    value = float(means @ weights)
    margin = float(np.quantile(np.abs(errors), 0.95))
    return Difference(
        _verdict(sign * value - margin, sign * value + margin), len(values), value, value - margin, value + margin
    )


def _verdict(least_gain: float, most_gain: float) -> Verdict:
    return "better" if least_gain > 1e-12 else "worse" if most_gain < -1e-12 else "no clear difference"
