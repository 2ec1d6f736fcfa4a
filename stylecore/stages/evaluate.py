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
from stylecore.images import write_png
from stylecore.methods.identity import IDENTITY, identity
from stylecore.methods.model_file import Model
from stylecore.metrics import fetch_weights, find_metrics
from stylecore.metrics.base import Metric
from stylecore.metrics.runner import Pair, RealSet, protocol, score_pairs
from stylecore.parallel import ordered_map
from stylecore.reports.store import Report
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.stages import outputs
from stylecore.stages.pictures import at_size, real_set
from stylecore.stages.runs import load_model
from stylecore.stages.scoring import to_report
from stylecore.storage import fingerprint, locked
from stylecore.workspace import PathLike, Workspace

MIN_SIZE, MAX_SIZE = 16, 4096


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
    remark: str


def evaluate(
    run: PathLike,
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | Sequence[str] | None = None,
    size: int | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Evaluation:
    """Scores a run, by default on the dataset version and at the size that it was trained for.

    Figures that the workspace already holds are not computed or stored again.
    """
    space, chosen_device, chosen = Workspace.at(workspace), pick_device(device), find_metrics(metrics)
    model = load_model(run, space, chosen_device)
    card, spec = model.card, model.card.spec
    data = Dataset.open(space, dataset or f"{spec.dataset}@{spec.dataset_version}")
    size = spec.settings().size if size is None else size
    if not MIN_SIZE <= size <= MAX_SIZE:
        raise StylecoreError(f"The size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}.")
    seen = _seen_elsewhere(model, data, split, space)
    directions = []
    for source, target in permutations(spec.domains, 2):
        held = data.required_rows(source, split)
        rows = [row for row in held if row.pixel_sha256 not in seen]
        if not rows:
            raise StylecoreError(f"{card.run} has seen every {split} picture of {source} in {data.name}.")
        remark = f"; without {len(held) - len(rows)} pictures seen in training" if rows != held else ""
        real = real_set(data, data.rows(target), f"{target}, all splits", size, space, chosen_device)
        directions.append(_Direction(source, target, rows, real, remark))
    fetch_weights(chosen)

    shared = {"experiment": card.experiment, "dataset": data.name, "dataset_version": data.version, "split": split}
    subject = (shared, size, sorted((d.source, d.target, [row.key for row in d.rows]) for d in directions))
    evaluation = fingerprint(outputs.REVISION, model.fingerprint, subject)
    folder = space.run(card.run).outputs / f"{split}-{evaluation}"
    own = {
        "evaluation": evaluation,
        "run": card.run,
        "method": spec.method,
        "preset": spec.preset,
        "recipe": spec.settings().recipe,
        "seed": spec.seed,
        "step": card.step,
    }
    baseline = {"evaluation": fingerprint(IDENTITY, subject), "run": IDENTITY, "method": IDENTITY}

    translated = partial(_translated, model, data, size, folder)
    summaries = [
        _scored(shared | context, pairs, directions, chosen, size, space, chosen_device)
        for context, pairs in ((own, translated), (baseline, partial(_untouched, data, size)))
    ]
    sheet = folder / "sheet.png"
    if not sheet.exists():
        lines = []
        for direction in directions:
            pairs = list(translated(direction, direction.rows[:SHEET_COLUMNS]))
            lines.append((f"{direction.source} (input)", [pair.source for pair in pairs]))
            lines.append((f"{direction.source} to {direction.target}", [pair.output for pair in pairs]))
        write_png(sheet, contact_sheet(lines), outputs.generated_mark(card.run))
    return Evaluation(pa.concat_tables(summaries).to_pandas(), folder, sheet)


def _seen_elsewhere(model: Model, dataset: Dataset, split: str, workspace: Workspace) -> set[str]:
    """Pictures that the run learnt from or was chosen on. Another dataset may hold them in its `test`."""
    used = {"test": ["train", "val"], "val": ["train"]}.get(split, [])
    seen: set[str] = set()
    for spec in (model.card.spec, *model.card.ancestors):
        if used and spec.dataset_version != dataset.version:
            try:
                own = Dataset.open(workspace, f"{spec.dataset}@{spec.dataset_version}")
                seen.update(row.pixel_sha256 for domain in spec.domains for row in own.rows(domain, used))
            except StylecoreError:
                say(f"{spec.dataset} is not here, so {dataset.name} cannot be checked for its training pictures.")
    return seen


def _translated(
    model: Model, dataset: Dataset, size: int, folder: Path, direction: _Direction, rows: Sequence[Row]
) -> Iterator[Pair]:
    folder /= f"{direction.source}-to-{direction.target}"
    requests = [
        outputs.Request(row.source_path, partial(at_size, dataset, row, size), folder / f"{row.key}.png")
        for row in rows
    ]
    for row, item in zip(rows, outputs.translate_all(model, requests, direction.target), strict=True):
        if isinstance(item, Failure):
            raise StylecoreError(f"Could not translate {item.source_path}: {item.reason}.")
        yield Pair(row.key, row.source_path, item.source, item.output)


def _untouched(dataset: Dataset, size: int, direction: _Direction, rows: Sequence[Row]) -> Iterator[Pair]:
    for row, picture in zip(rows, ordered_map(lambda row: at_size(dataset, row, size), rows), strict=True):
        yield Pair(row.key, row.source_path, picture, identity([picture], direction.target)[0])


def _scored(
    context: Mapping[str, Any],
    pairs: Callable[[_Direction, Sequence[Row]], Iterator[Pair]],
    directions: Sequence[_Direction],
    metrics: Mapping[str, Metric],
    size: int,
    workspace: Workspace,
    device: torch.device,
) -> pa.Table:
    """The summary rows that were asked for, computing and storing those that are missing."""
    evaluation = context["evaluation"]
    wanted: list[tuple[str, ...]] = []
    with locked(workspace.lock(f"evaluation-{evaluation}"), f"the scores of {context['run']}"):
        report = Report.load(workspace.reports, evaluation)
        for direction in directions:
            source, target, rows = direction.source, direction.target, direction.rows
            protocols = {name: protocol(m, size, direction.real) + direction.remark for name, m in metrics.items()}
            keys = {name: (source, target, name, protocols[name]) for name in metrics}
            wanted += keys.values()
            if missing := {name: metrics[name] for name, key in keys.items() if key not in report.positions()}:
                label = f"Scoring {context['run']}, {source} to {target}"
                scores = score_pairs(track(pairs(direction, rows), label, len(rows)), missing, direction.real, device)
                report += to_report(scores, protocols, {**context, "source_domain": source, "target_domain": target})
                report.save(workspace.reports, evaluation)
    positions = report.positions()
    return report.summary.take([positions[key] for key in wanted])
