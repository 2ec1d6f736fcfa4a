"""A workspace as a reviewer sees it. A file that cannot be read is named, and the rest is still shown."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd
import pyarrow as pa

from stylecore.config import SAY_HOW
from stylecore.errors import StylecoreError, unknown
from stylecore.images import Picture, read_picture
from stylecore.reports.outings import Outing
from stylecore.reports.schema import GATES, IMAGES, INFLUENCES, SUMMARY
from stylecore.storage import fingerprint, is_locked, read_json, read_table
from stylecore.workspace import Workspace, lineage

T = TypeVar("T")
MEASUREMENT = ["source_domain", "target_domain", "mode", "variant", "metric", "protocol"]


@dataclass(frozen=True)
class RunView:
    name: str
    experiment: str | None
    status: str
    error: str | None
    step: int
    steps: int
    seconds: float
    created_at: pd.Timestamp
    settings: Mapping[str, Any]
    """Flat: the method, its data and its config."""

    @classmethod
    def read(cls, workspace: Workspace, name: str) -> Self:
        record = read_json(workspace.run(name).record)
        status, spec = str(record["status"]), dict(record["spec"])
        if status == "unfinished":
            status = "running" if is_locked(workspace.lock(f"run-{name}")) else "stopped"
        config = spec.pop("config")
        settings = {**spec, "domains": ", ".join(spec["domains"]), **config}
        counts = int(record["step"]), int(record["steps"]), float(record["seconds"])
        created_at = pd.Timestamp(record["created_at"]).tz_convert("UTC")
        return cls(name, record["experiment"], status, record["error"], *counts, created_at, settings)

    @property
    def recipe(self) -> str:
        """Equal for runs that differ in their seed alone."""
        parent = re.sub(r"-s\d+$", "", lineage(self.settings["started_from"] or ""))
        shared = {key: value for key, value in self.settings.items() if key not in ("seed", *SAY_HOW)}
        return fingerprint(shared | {"started_from": parent})


@lru_cache(maxsize=8192)
def _remembered(path: Path, changed: int, size: int, schema: pa.Schema) -> pa.Table:
    return _conformed(read_table(path), schema)


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    absent = {field.name: pa.nulls(len(table), field.type) for field in schema}
    return pa.table(absent | {name: table[name] for name in table.column_names if name in absent}).cast(schema)


class Library:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.problems: dict[str, str] = {}
        """Why each file that was passed over could not be read."""
        self._figures = lru_cache(16)(self._read_figures)

    def attempt(self, path: Path, read: Callable[[], T]) -> T | None:
        try:
            return read()
        except FileNotFoundError:
            return None
        except (StylecoreError, OSError, pa.ArrowException, LookupError, TypeError, ValueError) as error:
            reason = str(error).replace(str(path), "it") if isinstance(error, StylecoreError) else "it is damaged"
            self.problems[str(path.relative_to(self.workspace.root))] = reason
            return None

    def require_whole(self, folder: str = "") -> None:
        """For a decision, which must not rest on a part of the records."""
        for path, reason in self.problems.items():
            if path.startswith(folder):
                raise StylecoreError(f"{self.workspace.root / path} cannot be read: {reason}")

    def table(self, path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame | None:
        return self.attempt(path, lambda: read_table(path, columns).to_pandas())

    def picture(self, path: Path) -> Picture | None:
        return self.attempt(path, lambda: read_picture(path)) if path.exists() else None

    def _folder(self, name: str, schema: pa.Schema) -> pd.DataFrame:
        def read(path: Path) -> pa.Table:
            status = path.stat()
            return _remembered(path, status.st_mtime_ns, status.st_size, schema)

        paths = sorted((self.workspace.reports / name).glob("[!.]*.parquet"))
        tables = [table for path in paths if (table := self.attempt(path, partial(read, path))) is not None]
        rows = pa.concat_tables([schema.empty_table(), *tables]).combine_chunks().to_pandas()
        # Empty text for what does not apply, so that rows can be grouped and compared by any column.
        texts = {field.name: "" for field in schema if field.type == pa.string()}
        return rows.fillna(texts).sort_values("created_at", kind="stable", ignore_index=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Oldest first."""
        return self._folder("summary", SUMMARY)

    @cached_property
    def gates(self) -> pd.DataFrame:
        """Without the verdicts on a deleted run whose name another has taken."""
        rows = self._folder("gates", GATES)
        made = (self.runs[name].created_at if name in self.runs else None for name in rows["run"])
        return rows.loc[[start is None or start <= at for start, at in zip(made, rows["created_at"], strict=True)]]

    @cached_property
    def gate_failures(self) -> set[str]:
        """The runs that failed when they were last judged."""
        last = self.gates[self.gates["created_at"] == self.gates.groupby("run")["created_at"].transform("max")]
        return set(last.loc[~last["passed"], "run"])

    @cached_property
    def outings(self) -> dict[str, Outing]:
        """By experiment."""
        paths = sorted(self.workspace.reports.glob("experiments/[!.]*.json"))
        return {path.stem: found for path in paths if (found := self.attempt(path, partial(Outing.read, path)))}

    def check_experiment(self, name: str | None) -> None:
        known = {view.experiment for view in self.runs.values() if view.experiment} | set(self.outings)
        if name is not None and name not in known:
            raise unknown("experiment", name, known)

    @cached_property
    def runs(self) -> dict[str, RunView]:
        """Newest first."""
        space = self.workspace
        records = (space.root / "runs" / name / "run.json" for name in space.run_names())
        views = (self.attempt(path, partial(RunView.read, space, path.parent.name)) for path in records)
        return {view.name: view for view in sorted(filter(None, views), key=lambda v: v.created_at, reverse=True)}

    def best_run(self, experiment: str) -> str | None:
        """The last one that passed the experiment's gates and was promoted, and has not been deleted."""
        promoted = self.gates[(self.gates["experiment"] == experiment) & self.gates["promoted"]]
        return next((name for name in promoted["run"][::-1] if self.workspace.run(name).record.exists()), None)

    def per_picture(self, row: Mapping[Any, Any]) -> dict[str, "pd.Series[float]"]:
        """What lies behind a summary row, by key: the `value` of each input, or each `input` and `real` influence."""
        key = tuple(row[column] for column in MEASUREMENT)
        return self._figures(row["evaluation"], "images").get(key) or self._figures(
            row["evaluation"], "influences"
        ).get(key, {})

    def _read_figures(self, evaluation: str, name: str) -> dict[tuple[str, ...], dict[str, "pd.Series[float]"]]:
        path, sides = self.workspace.reports / name / f"{evaluation}.parquet", ["side"] * (name == "influences")
        found: dict[tuple[str, ...], dict[str, pd.Series[float]]] = {}
        schema = IMAGES if name == "images" else INFLUENCES
        columns = [*MEASUREMENT, *sides]
        table = self.attempt(path, lambda: read_table(path, [*columns, "key", "value"]))
        lists = [("key", "list"), ("value", "list")]
        for group in (
            (table or schema.empty_table())
            .group_by(columns, use_threads=False)
            .aggregate(lists)
            .to_pandas()
            .to_dict("records")
        ):
            key = tuple("" if pd.isna(group[column]) else group[column] for column in MEASUREMENT)
            found.setdefault(key, {})[group.get("side", "value")] = pd.Series(
                group["value_list"], group["key_list"], float
            )
        return found
