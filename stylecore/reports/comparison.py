"""Runs against each other and against the identity baseline."""

import math
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from stylecore.errors import StylecoreError, unknown
from stylecore.reports.blocks import Block, Heading, Table, Text, Tone, margin, metric_head, number
from stylecore.reports.boards import Board, boards, method_of
from stylecore.reports.bootstrap import Difference, Row, difference
from stylecore.reports.library import Library
from stylecore.reports.schema import IDENTITY

_ALL_PAIRS_UP_TO = 6
_TONES: dict[str, Tone] = {"better": "good", "worse": "bad"}


def shown(found: Difference) -> Text:
    figures = found.note or f"{number(found.value, '+')} {margin(found.value, found.ci_low, found.ci_high)}".strip()
    return Text(found.verdict, _TONES.get(found.verdict, "quiet"), figures)


@dataclass(frozen=True)
class Standing:
    """The comparison on one board."""

    board: Board
    entrants: dict[str, dict[str, list[Row]]]
    """By metric, a summary row for each seed."""
    differences: dict[tuple[str, str], dict[str, Difference]]
    notes: list[str]

    @classmethod
    def of(cls, library: Library, board: Board, runs: Sequence[str], metrics: Sequence[str] = ()) -> "Standing":
        """`metrics` must all be comparable. Without them, those that are not are left out, with a note."""
        rows = board.rows(library.summary)
        rows = rows[rows["run"].isin([*runs, IDENTITY])].assign(method_of=rows["protocol"].map(method_of))
        names, notes = _entrant_names(library, runs), []
        entrants: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
        forms: dict[str, dict[str, None]] = defaultdict(dict)
        for metric in metrics or dict.fromkeys(rows["metric"]):
            own = rows[rows["metric"] == metric]
            shared = [text for text, group in own.groupby("method_of", sort=False) if set(runs) <= set(group["run"])]
            if lacking := [run for run in runs if run not in set(own["run"])]:
                notes += [f"{metric} is not compared: {', '.join(lacking)} was not scored by it."] * (
                    len(lacking) < len(runs) or bool(metrics)
                )
            elif not shared:
                notes.append(
                    f"{metric} is not compared: the protocols differ ({' | '.join(own['method_of'].unique())})."
                )
            else:
                chosen = own[own["method_of"] == shared[-1]].sort_values("count", kind="stable")
                order = {run: at for at, run in enumerate([*runs, IDENTITY])}
                for row in sorted(
                    chosen.drop_duplicates("entrant", keep="last").to_dict("records"), key=lambda r: order[r["run"]]
                ):
                    name, form = names.get(row["run"], IDENTITY), row["entrant"].removeprefix(row["run"])
                    entrants[name + form][metric].append(row)
                    forms[name][form] = None
        if (metrics and notes) or not entrants:
            raise StylecoreError(f"{' '.join(notes)} Evaluate the runs with the same --metrics and --protocol.")
        differences = {
            (first, second): {
                metric: difference(library, own, entrants[second][metric])
                for metric, own in entrants[first].items()
                if metric in entrants[second]
            }
            for first, second in _pairs(forms)
        }
        return cls(board, entrants, differences, notes)

    def scores(self) -> Table:
        def cell(seeds: Sequence[Row]) -> Text:
            values, first = [row["value"] for row in seeds], seeds[0]
            if len(seeds) > 1 and math.isfinite(sum(values)):
                return Text(number(float(np.mean(values))), detail=f"sd {number(float(np.std(values, ddof=1)))}")
            return Text(number(first["value"]), detail=margin(first["value"], first["ci_low"], first["ci_high"]))

        heads = self._heads()
        lines = [
            [
                Text(name, detail=about(next(iter(own.values())))),
                *(cell(own[m]) if m in own else Text("") for m in heads),
            ]
            for name, own in self.entrants.items()
        ]
        return Table([Text("run"), *heads.values()], lines)

    def verdicts(self) -> Iterator[Block]:
        heads = self._heads()
        lines = [
            [
                Text(
                    first, detail=f"against {second}, on {max((d.count for d in found.values()), default=0)} pictures"
                ),
                *(shown(found[metric]) if metric in found else Text("") for metric in heads),
            ]
            for (first, second), found in self.differences.items()
        ]
        yield Table([Text("run"), *heads.values()], lines)
        yield from (Text(note, "quiet") for note in self.notes)

    def _heads(self) -> dict[str, Text]:
        first = next(iter(self.entrants.values()))
        return {metric: metric_head(metric, rows[0]["higher_is_better"]) for metric, rows in first.items()}


def _pairs(forms: Mapping[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    """`forms` has each entrant's modes or variants. Where two entrants share these, like meets like."""
    for at, (first, own) in enumerate(forms.items()):
        yield from combinations((first + form for form in own), 2)
        for second, theirs in list(forms.items())[at + 1 :]:
            if len(forms) <= _ALL_PAIRS_UP_TO or at == 0 or second == IDENTITY:
                for one, other in product(own, theirs):
                    if one == other or one not in theirs or other not in own:
                        yield first + one, second + other


def about(seeds: Sequence[Row]) -> str:
    row = seeds[0]
    if row["run"] == IDENTITY:
        return "the inputs, untouched"
    length = f", {len(seeds)} seeds" if len(seeds) > 1 else f", step {row['step']:.0f}" if row["step"] > 0 else ""
    return f"{row['method']}, {row['recipe']} recipe{length}"


def _entrant_names(library: Library, runs: Sequence[str]) -> dict[str, str]:
    """Runs that differ in their seed alone are one entrant, named by what their names share."""
    groups: dict[str, dict[object, str]] = defaultdict(dict)
    for run in runs:
        view = library.runs.get(run)
        seed = view and view.settings["seed"]
        groups[view.recipe if view and seed not in groups[view.recipe] else run][seed] = run
    names: dict[str, str] = {}
    for members in (list(group.values()) for group in groups.values() if group):
        stem = os.path.commonprefix(members)  # noqa: RUF071 (these are no paths)
        name = members[0] if len(members) == 1 else f"{stem}{{{','.join(run[len(stem) :] for run in members)}}}"
        names |= dict.fromkeys(members, name)
    return names


METHOD = (
    "Each difference is the first run's figure less the other's, on the pictures that both were scored on, with a 95% "
    "paired bootstrap interval. With several seeds, sd is their spread and the interval covers it; with one, it cannot."
)


@dataclass(frozen=True)
class Comparison:
    standings: list[Standing]

    @classmethod
    def of(
        cls, library: Library, runs: Sequence[str], dataset: str | None, split: str, metrics: Sequence[str]
    ) -> "Comparison":
        summary = library.summary
        name, _, version = (dataset or "").partition("@")
        offered = {}
        for run in runs:
            if run not in library.runs and run not in set(summary["run"]):
                raise unknown("run", run, library.runs)
            offered[run] = [
                board
                for board in boards(summary[(summary["run"] == run) & (summary["split"] == split)])
                if name in ("", board.dataset) and version in ("", board.dataset_version)
            ]
            if not offered[run]:
                place = f"{split} of {dataset}" if dataset else split
                raise StylecoreError(
                    f"{run} has no translations scored on {place}. Run `stylecore evaluate {run}` first."
                )
        shared = [board for board in offered[runs[0]] if all(board in own for own in offered.values())]
        if not shared:
            have = "; ".join(f"{run} has {own[0]}" for run, own in offered.items())
            raise StylecoreError(
                f"These runs share no test set, so they cannot be ranked together: {have}. "
                "Evaluate them with the same --dataset and --size."
            )
        return cls([Standing.of(library, b, runs, metrics) for b in shared if b.test_set == shared[0].test_set])

    def blocks(self) -> Iterator[Block]:
        for standing in self.standings:
            yield Heading(str(standing.board))
            yield standing.scores()
            yield from standing.verdicts()
        yield Text(METHOD, "quiet")

    @property
    def differences(self) -> pd.DataFrame:
        """A row for each direction, pair and metric."""
        rows = []
        for standing in self.standings:
            for pair, found in standing.differences.items():
                for metric, one in found.items():
                    row = asdict(standing.board) | {"metric": metric}
                    for side, name in zip(("run", "against"), pair, strict=True):
                        values = pd.Series([seed["value"] for seed in standing.entrants[name][metric]])
                        spread = values.std() if np.isfinite(values).all() else math.nan
                        row |= {
                            side: name,
                            f"{side}_value": values.mean(),
                            f"{side}_seeds": len(values),
                            f"{side}_sd": spread,
                        }
                    protocol = method_of(standing.entrants[pair[0]][metric][0]["protocol"])
                    rows.append(
                        row
                        | {"difference" if k == "value" else k: v for k, v in asdict(one).items()}
                        | {"protocol": protocol}
                    )
        return pd.DataFrame(rows)
