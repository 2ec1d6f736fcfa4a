"""Scoring a run on a dataset's split, in every direction, beside the identity baseline."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from stylecore.console import say, track
from stylecore.datasets.reader import Dataset, Row
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.files import Failure
from stylecore.images import Picture, write_png
from stylecore.methods.identity import IDENTITY, identity
from stylecore.methods.model_file import Model
from stylecore.metrics import fetch_weights, find_metrics, iou
from stylecore.metrics.base import Metric, Pair, Target
from stylecore.metrics.runner import RealSet, Score, protocol, score_pairs
from stylecore.parallel import ordered_map
from stylecore.reports.store import Report
from stylecore.samples import Frame, Sample
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.stages import outputs
from stylecore.stages.parsing import parser_sheet, score_parser
from stylecore.stages.pictures import framed, real_set, target_domain
from stylecore.stages.runs import load_model
from stylecore.stages.scoring import to_report
from stylecore.storage import fingerprint, locked
from stylecore.workspace import PathLike, Workspace

MIN_SIZE, MAX_SIZE = 16, 4096
_GARMENT_VARIANTS = {"raw": outputs.RAW, "composited": outputs.FINAL}


@dataclass(frozen=True)
class Evaluation:
    summary: pd.DataFrame
    """The run's rows and the identity baseline's."""
    outputs: Path
    sheet: Path


@dataclass(frozen=True)
class _Direction:
    source: str
    target: str
    rows: Sequence[Row]
    real: RealSet
    domain: Target
    remark: str


_Pairs = Callable[[_Direction, Sequence[Row]], Iterator[Pair]]


def evaluate(
    run: PathLike,
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | Sequence[str] | None = None,
    size: int | None = None,
    aspect: float | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Evaluation:
    """Scores a run, by default on the dataset version and at the size that it was trained for.

    Figures that the workspace already holds are not computed or stored again. A parser gets IoU per class.
    """
    space, chosen_device, chosen = Workspace.at(workspace), pick_device(device), find_metrics(metrics)
    model = load_model(run, space, chosen_device)
    spec, own = model.card.spec, model.card.spec.settings().frame
    data = Dataset.open(space, dataset or f"{spec.dataset}@{spec.dataset_version}")
    frame = Frame(own.width if size is None else size, own.aspect if aspect is None else aspect)
    if not all(MIN_SIZE <= side <= MAX_SIZE for side in (frame.width, frame.width * frame.aspect)):
        raise StylecoreError(f"Width and height must be from {MIN_SIZE} to {MAX_SIZE} pixels.")
    job = _Job(model, data, split, frame, space, chosen_device)
    if model.needs != "classes":
        return job.translations(chosen)
    if metrics is not None:
        raise StylecoreError(f"{model.card.run} is a parser, which is scored by IoU alone. Leave the metrics out.")
    return job.parsing()


@dataclass(frozen=True)
class _Job:
    model: Model
    dataset: Dataset
    split: str
    frame: Frame
    workspace: Workspace
    device: torch.device

    def translations(self, metrics: Mapping[str, Metric]) -> Evaluation:
        seen = self._seen_elsewhere()
        directions = [self._direction(*pair, seen) for pair in permutations(self.model.card.spec.domains, 2)]
        fetch_weights(metrics)
        inputs = (str(self.frame), sorted((d.source, d.target, [row.key for row in d.rows]) for d in directions))
        own, folder = self._own(inputs)
        baseline = {"evaluation": fingerprint(IDENTITY, self._shared, inputs), "run": IDENTITY, "method": IDENTITY}
        suffixes = _GARMENT_VARIANTS if self.model.needs == "garments" else {None: outputs.FINAL}
        variants: dict[str | None, _Pairs] = {v: partial(self._translated, folder, end) for v, end in suffixes.items()}
        summaries = [
            self._scored(own, variants, directions, metrics),
            self._scored(self._shared | baseline, {None: self._untouched}, directions, metrics),
        ]

        def sheet() -> Picture:
            lines = []
            for direction in directions:
                pairs = list(self._translated(folder, outputs.FINAL, direction, direction.rows[:SHEET_COLUMNS]))
                lines.append((f"{direction.source} (input)", [pair.source for pair in pairs]))
                lines.append((f"{direction.source} to {direction.target}", [pair.output for pair in pairs]))
            return contact_sheet(lines)

        return self._result(pa.concat_tables(summaries), folder, sheet)

    def parsing(self) -> Evaluation:
        seen, parser = self._seen_elsewhere(), self.model.translator
        rows = [row for row in self.dataset.labelled_rows(self.split) if row.pixel_sha256 not in seen]
        if not rows:
            raise StylecoreError(f"{self.dataset.name} has no label maps in {self.split} that are new to the parser.")
        own, folder = self._own([row.key for row in rows])
        report = Report.load(self.workspace.reports, own["evaluation"])
        if not len(report.summary):
            for name, estimate in score_parser(parser, self.dataset, rows).items():
                report += to_report(
                    {iou.NAME: Score(estimate)}, {iou.NAME: iou.PROTOCOL}, own | {"target_domain": name}
                )
            report.save(self.workspace.reports, own["evaluation"])
        return self._result(report.summary, folder, lambda: parser_sheet(parser, self.dataset, rows, self.frame))

    @property
    def _shared(self) -> dict[str, Any]:
        names = {"experiment": self.model.card.experiment, "dataset": self.dataset.name}
        return names | {"dataset_version": self.dataset.version, "split": self.split}

    def _own(self, inputs: object) -> tuple[dict[str, Any], Path]:
        """The columns of the run's rows, and the folder for its pictures."""
        card, spec = self.model.card, self.model.card.spec
        evaluation = fingerprint(outputs.REVISION, self.model.fingerprint, self._shared, inputs)
        columns = {"evaluation": evaluation, "run": card.run, "method": spec.method, "preset": spec.preset}
        columns |= {"recipe": spec.settings().recipe}
        folder = self.workspace.run(card.run).outputs / f"{self.split}-{evaluation}"
        return self._shared | columns | {"seed": spec.seed, "step": card.step}, folder

    def _result(self, summary: pa.Table, folder: Path, draw: Callable[[], Picture]) -> Evaluation:
        if not (sheet := folder / "sheet.png").exists():
            write_png(sheet, draw(), outputs.generated_mark(self.model.card.run))
        return Evaluation(summary.to_pandas(), folder, sheet)

    def _seen_elsewhere(self) -> set[str]:
        """Pictures that the run learnt from or was chosen on. Another dataset may hold them in its `test`."""
        used = {"test": ["train", "val"], "val": ["train"]}.get(self.split, [])
        seen: set[str] = set()
        for spec in (self.model.card.spec, *self.model.card.ancestors):
            if used and spec.dataset_version != self.dataset.version:
                try:
                    own = Dataset.open(self.workspace, f"{spec.dataset}@{spec.dataset_version}")
                    groups = [own.rows(domain, used) for domain in spec.domains] or map(own.labelled_rows, used)
                    seen.update(row.pixel_sha256 for rows in groups for row in rows)
                except StylecoreError:
                    say(f"{spec.dataset} is not here, so {self.dataset.name} cannot be checked for its pictures.")
        return seen

    def _direction(self, source: str, target: str, seen: set[str]) -> _Direction:
        data = self.dataset
        held = data.required_rows(source, self.split)
        rows = [row for row in held if row.pixel_sha256 not in seen]
        if not rows:
            raise StylecoreError(
                f"{self.model.card.run} has seen every {self.split} picture of {source} in {data.name}."
            )
        remark = f"; without {len(held) - len(rows)} pictures seen in training" if rows != held else ""
        real = real_set(data, data.rows(target), f"{target}, all splits", self.frame, self.workspace, self.device)
        return _Direction(source, target, rows, real, target_domain(data, target, self.frame), remark)

    def _translated(self, folder: Path, suffix: str, direction: _Direction, rows: Sequence[Row]) -> Iterator[Pair]:
        def load(row: Row) -> tuple[Sample, dict[str, str]]:
            return framed(self.dataset, row, direction.source, self.frame), {}

        folder /= f"{direction.source}-to-{direction.target}"
        requests = [outputs.Request(row.source_path, partial(load, row), folder / row.key) for row in rows]
        for row, item in zip(
            rows, outputs.translate_all(self.model, requests, direction.target, keep_raw=True), strict=True
        ):
            if isinstance(item, Failure):
                raise StylecoreError(f"Could not translate {item.source_path}: {item.reason}.")
            output = Sample(row.key, item.pictures[suffix], labels=item.pictures.get(outputs.MASK))
            yield _pair(row, item.source, output, direction)

    def _untouched(self, direction: _Direction, rows: Sequence[Row]) -> Iterator[Pair]:
        samples = ordered_map(lambda row: framed(self.dataset, row, direction.source, self.frame), rows)
        for row, sample in zip(rows, samples, strict=True):
            yield _pair(row, sample, identity([sample], direction.target)[0], direction)

    def _scored(
        self,
        context: Mapping[str, Any],
        variants: Mapping[str | None, _Pairs],
        directions: Sequence[_Direction],
        metrics: Mapping[str, Metric],
    ) -> pa.Table:
        """The summary rows that were asked for, computing and storing those that are missing."""
        evaluation, folder = context["evaluation"], self.workspace.reports
        wanted: list[tuple[str, ...]] = []
        with locked(self.workspace.lock(f"evaluation-{evaluation}"), f"the scores of {context['run']}"):
            report = Report.load(folder, evaluation)
            for direction in directions:
                source, target, rows = direction.source, direction.target, direction.rows
                protocols = {
                    name: protocol(m, self.frame, direction.real) + direction.remark for name, m in metrics.items()
                }
                keys = {name: (source, target, name, protocols[name]) for name in metrics}
                wanted += keys.values()
                if missing := {name: metrics[name] for name, key in keys.items() if key not in report.positions()}:
                    for variant, pairs in variants.items():
                        stream = track(
                            pairs(direction, rows), f"Scoring {context['run']}, {source} to {target}", len(rows)
                        )
                        columns = {**context, "source_domain": source, "target_domain": target, "variant": variant}
                        report += to_report(
                            score_pairs(stream, missing, direction.real, self.device), protocols, columns
                        )
                    report.save(folder, evaluation)
        positions = report.positions()
        return report.summary.take([position for key in wanted for position in positions[key]])


def _pair(row: Row, source: Sample, output: Sample, direction: _Direction) -> Pair:
    return Pair(
        row.key, row.source_path, source.picture, output.picture, source.labels, output.labels, direction.domain
    )
