"""Scoring runs on a dataset's split, in every direction, beside the identity baseline."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from stylecore.console import say
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.images import Picture, write_png
from stylecore.memory import reusing_memory
from stylecore.metrics import DEFAULT_METRICS, fetch_weights, find_metrics, iou
from stylecore.metrics.protocols import find_protocol
from stylecore.metrics.runner import Score, described, summarise
from stylecore.parallel import in_shards, spread
from stylecore.reports.schema import IDENTITY, UNSEEN
from stylecore.reports.store import Report
from stylecore.samples import MAX_SIZE, MIN_SIZE, SPLITS, Frame
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.stages import outputs
from stylecore.stages.marks import generated_mark
from stylecore.stages.measuring import Direction, Stored, Subject, measure
from stylecore.stages.parsing import parser_sheet, score_parser
from stylecore.stages.pictures import real_set
from stylecore.stages.runs import model_path
from stylecore.stages.scoring import to_report
from stylecore.storage import fingerprint, locked
from stylecore.workspace import PathLike, Workspace


@dataclass(frozen=True)
class Evaluation:
    summary: pd.DataFrame
    """The run's rows and the identity baseline's."""
    outputs: Path
    sheet: Path


def evaluate(
    run: PathLike,
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | Sequence[str] | None = None,
    protocol: str = "default",
    size: int | None = None,
    aspect: float | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Evaluation:
    """Scores a run, by default on the dataset version and at the size that it was trained for.

    Figures that the workspace already holds are not computed or stored again. A parser gets IoU per class.
    """
    options: dict[str, Any] = {"dataset": dataset, "split": split, "metrics": metrics, "protocol": protocol}
    return evaluate_all([run], **options, size=size, aspect=aspect, workspace=workspace, device=device)[0]


@reusing_memory()
def evaluate_all(
    runs: Sequence[PathLike],
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | Sequence[str] | None = None,
    protocol: str = "default",
    size: int | None = None,
    aspect: float | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> list[Evaluation]:
    """As `evaluate` for each run, but what runs on the same pictures have in common is done once."""
    space, chosen = Workspace.at(workspace), find_metrics(metrics, protocol)
    pick_device(device)
    jobs = [_Job.of(Stored(model_path(run, space), device), dataset, split, size, aspect, space) for run in runs]
    passes: dict[str, tuple[Direction, dict[str, _Entry]]] = {}
    wanted: list[list[_Entry]] = []
    for job in jobs:
        model = job.stored.model
        if model.needs == "classes" and metrics is not None:
            raise StylecoreError(f"{model.card.run} is a parser, which is scored by IoU alone. Leave the metrics out.")
        diverse = metrics is None and model.card.spec.config.get("evaluated_styles", 1) > 1
        names = [*DEFAULT_METRICS, "lpips_diversity"] if diverse else list(chosen)
        own, baselines = list[_Entry](), list[_Entry]()
        for direction in job.directions:
            inputs = _inputs(direction)
            entries = passes.setdefault(inputs, (direction, {}))[1]
            baseline = {"evaluation": fingerprint(IDENTITY, job.shared, inputs), "run": IDENTITY, "method": IDENTITY}
            subjects = [Subject([], job.stored, job.folder, mode) for mode in model.card.spec.kind.modes or [None]]
            for found, entry in (
                (own, _Entry(job.columns, subjects)),
                (baselines, _Entry(job.shared | baseline, [Subject([])])),
            ):
                found.append(entries.setdefault(entry.columns["evaluation"], entry))
                found[-1].metrics = list(dict.fromkeys([*found[-1].metrics, *names]))
        wanted.append(own + baselines)
    if passes:
        fetch_weights(chosen)
    for direction, entries in passes.values():
        _score(direction, list(entries.values()), split, protocol, space, device)
    return [
        job.result(pa.concat_tables(entry.summary for entry in entries), job.sheet) if entries else job.parsing()
        for job, entries in zip(jobs, wanted, strict=True)
    ]


def _inputs(direction: Direction) -> str:
    keys = [row.key for row in direction.rows]
    return fingerprint(direction.dataset.reference, str(direction.frame), direction.source, direction.target, keys)


@dataclass
class _Entry:
    """One evaluation's part in one direction."""

    columns: Mapping[str, Any]
    subjects: Sequence[Subject]
    metrics: Sequence[str] = ()
    summary: pa.Table | None = None


def _score(
    direction: Direction, entries: Sequence[_Entry], split: str, protocol: str, workspace: Workspace, device: str | None
) -> None:
    """Fills each entry's summary, computing and storing the rows that are missing."""
    data, source, target, splits = (
        direction.dataset,
        direction.source,
        direction.target,
        find_protocol(protocol).real_splits,
    )
    label = f"{target}, {'all splits' if splits == SPLITS else ' and '.join(splits)}"
    real = real_set(data, data.rows(target, splits), label, direction.frame, workspace, device)
    seen = len(data.rows(source, [split])) - len(direction)
    metrics = find_metrics([name for entry in entries for name in entry.metrics], protocol)
    remark = f"{UNSEEN}{seen} pictures seen in training" if seen else ""
    protocols = {name: described(metric, direction.frame, real) + remark for name, metric in metrics.items()}
    with ExitStack() as locks:
        reports, due = {}, list[tuple[_Entry, Subject]]()
        for entry in sorted(entries, key=lambda entry: entry.columns["evaluation"]):
            evaluation = entry.columns["evaluation"]
            locks.enter_context(
                locked(workspace.lock(f"evaluation-{evaluation}"), f"the scores of {entry.columns['run']}")
            )
            reports[evaluation] = Report.load(workspace.reports, evaluation)
            have = reports[evaluation].positions()
            if missing := [name for name in entry.metrics if (source, target, name, protocols[name]) not in have]:
                due += [(entry, replace(subject, metrics=missing)) for subject in entry.subjects]
        work = partial(measure, [subject for _, subject in due], protocol, device)
        shards = [replace(direction, rows=rows) for rows in in_shards(direction.rows)] if due else []
        for (entry, subject), *parts in zip(due, *spread(work, shards, f"Scoring {source} to {target}"), strict=True):
            for variant in parts[0]:
                scores = summarise([part[variant] for part in parts], {n: metrics[n] for n in subject.metrics}, real)
                place = {"source_domain": source, "target_domain": target, "mode": subject.mode, "variant": variant}
                columns = {**entry.columns, **place, "outputs_per_input": subject.outputs_per_input}
                reports[entry.columns["evaluation"]] += to_report(scores, protocols, columns)
        for entry in entries:
            report = reports[entry.columns["evaluation"]]
            if any(entry is other for other, _ in due):
                report.save(workspace.reports, entry.columns["evaluation"])
            have = report.positions()
            entry.summary = report.summary.take(
                [at for n in entry.metrics for at in have[source, target, n, protocols[n]]]
            )


@dataclass(frozen=True)
class _Job:
    stored: Stored
    dataset: Dataset
    split: str
    frame: Frame
    workspace: Workspace

    @classmethod
    def of(
        cls, stored: Stored, dataset: str | None, split: str, size: int | None, aspect: float | None, space: Workspace
    ) -> "_Job":
        card = stored.model.card
        if not (reference := dataset or card.spec.dataset_reference):
            raise StylecoreError(f"{card.run} was imported, so it has no dataset of its own. Name one with --dataset.")
        own = card.spec.settings().frame
        frame = Frame(own.width if size is None else size, own.aspect if aspect is None else aspect)
        if not all(MIN_SIZE <= side <= MAX_SIZE for side in (frame.width, frame.width * frame.aspect)):
            raise StylecoreError(f"Width and height must be from {MIN_SIZE} to {MAX_SIZE} pixels.")
        return cls(stored, Dataset.open(space, reference), split, frame, space)

    @cached_property
    def directions(self) -> list[Direction]:
        model, data, directions = self.stored.model, self.dataset, []
        for source, target in model.directions:
            rows = [row for row in data.required_rows(source, self.split) if row.pixel_sha256 not in self._seen]
            if not rows:
                raise StylecoreError(
                    f"{model.card.run} has seen every {self.split} picture of {source} in {data.name}."
                )
            if model.card.spec.kind.modes:
                data.required_rows(target, self.split)
            directions.append(Direction(data, self.frame, source, target, rows, data.rows(target, [self.split])))
        return directions

    @property
    def shared(self) -> dict[str, Any]:
        names = {"experiment": self.stored.model.card.experiment, "dataset": self.dataset.name}
        return names | {"dataset_version": self.dataset.version, "split": self.split, "size": str(self.frame)}

    @cached_property
    def columns(self) -> dict[str, Any]:
        model = self.stored.model
        card, spec, inputs = model.card, model.card.spec, sorted(map(_inputs, self.directions))
        evaluation = fingerprint(outputs.REVISION, model.fingerprint, self.shared, inputs)
        columns = {"evaluation": evaluation, "run": card.run, "method": spec.method, "preset": spec.preset}
        return self.shared | columns | {"recipe": spec.settings().recipe, "seed": spec.seed, "step": card.step}

    @property
    def folder(self) -> Path:
        return self.workspace.run(self.columns["run"]).evaluation(self.split, self.columns["evaluation"])

    def result(self, summary: pa.Table, draw: Callable[[], Picture]) -> Evaluation:
        if not (sheet := self.folder / "sheet.png").exists():
            write_png(sheet, draw(), generated_mark(self.columns["run"]))
        return Evaluation(summary.to_pandas(), self.folder, sheet)

    def sheet(self) -> Picture:
        lines, model = [], self.stored.model
        for whole in self.directions[:SHEET_COLUMNS]:
            direction = replace(whole, rows=whole.rows[:SHEET_COLUMNS])
            lines.append((f"{whole.source} (input)", [pairs[None].source for pairs in direction.pairs(Subject([]))]))
            for mode in model.card.spec.kind.modes or [None]:
                if mode == "reference":
                    guides = (next(iter(direction.guides(model, mode, row).values())) for row in direction.rows)
                    lines.append((f"{whole.target} (reference)", [guide.references[0].load() for guide in guides]))
                made = direction.pairs(Subject([], self.stored, self.folder, mode))
                label = f"{whole.source} to {whole.target}" + (f", by {mode}" if mode else "")
                lines.append((label, [list(pairs.values())[-1].output for pairs in made]))
        return contact_sheet(lines)

    def parsing(self) -> Evaluation:
        parser, evaluation = self.stored.model.translator, self.columns["evaluation"]
        rows = [row for row in self.dataset.labelled_rows(self.split) if row.pixel_sha256 not in self._seen]
        if not rows:
            raise StylecoreError(f"{self.dataset.name} has no label maps in {self.split} that are new to the parser.")
        report = Report.load(self.workspace.reports, evaluation)
        if not len(report.summary):
            for name, estimate in score_parser(parser, self.dataset, rows).items():
                columns = self.columns | {"target_domain": name}
                report += to_report({iou.NAME: Score(estimate)}, {iou.NAME: iou.PROTOCOL}, columns)
            report.save(self.workspace.reports, evaluation)
        return self.result(report.summary, lambda: parser_sheet(parser, self.dataset, rows, self.frame))

    @cached_property
    def _seen(self) -> set[str]:
        """Pictures that the run learnt from or was chosen on. Another dataset may hold them in its `test`."""
        used, card = {"test": ["train", "val"], "val": ["train"]}.get(self.split, []), self.stored.model.card
        seen: set[str] = set()
        for spec in (card.spec, *card.ancestors) if card.step else ():
            if used and spec.dataset_reference and spec.dataset_version != self.dataset.version:
                try:
                    own = Dataset.open(self.workspace, spec.dataset_reference)
                    seen.update(
                        row.pixel_sha256
                        for row in own.catalogue
                        if row.split in used and (set(row.domains) & set(spec.domains) or not spec.domains)
                    )
                except StylecoreError:
                    say(f"{spec.dataset} is not here, so {self.dataset.name} cannot be checked for its pictures.")
        return seen
