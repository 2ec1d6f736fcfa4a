"""Which runs an experiment needs now, given those that the workspace has."""

import time
from dataclasses import dataclass, replace
from typing import Any

from stylecore.datasets.reader import Dataset
from stylecore.errors import StylecoreError
from stylecore.methods.spec import RunSpec
from stylecore.stages.experiment import Experiment, PlannedRun
from stylecore.stages.runs import Run
from stylecore.stages.train import plan, train
from stylecore.storage import fingerprint
from stylecore.training.method import Method
from stylecore.workspace import Workspace, lineage

LEAST_FOR_REGRESSION = 10


@dataclass(frozen=True)
class Order:
    planned: PlannedRun
    dataset: str
    start_from: str | None
    forerunner: str | None
    """The finished run before it, which is scored on the same pictures to show what has changed."""


def _apart_from(spec: RunSpec, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in spec.deciding().items() if key not in keys}


def orders(experiment: Experiment, dataset: Dataset, workspace: Workspace) -> list[Order]:
    """A run whose name is taken by one with other settings or data gets a suffix, so both are kept."""
    result, names = [], workspace.run_names()
    for planned in experiment.runs():
        method = planned.method
        spec = plan(method.name, dataset, planned.domains, method.preset, planned.seed, method.settings)
        for domain in planned.domains:
            for split in ("test", "val") if experiment.gates else ("test",):
                dataset.required_rows(domain, split)
        for gate in (gate for gate in experiment.gates if gate.no_regression):
            for source in (domain for domain in planned.domains if domain != gate.to):
                if (count := len(dataset.rows(source, ["val"]))) < LEAST_FOR_REGRESSION:
                    raise StylecoreError(
                        f"no_regression would pass almost any run on the {count} val pictures of {source}; "
                        f"it needs {LEAST_FOR_REGRESSION}. Add pictures, or use min or max."
                    )
        line = [Run.read(workspace.run(name)) for name in names if lineage(name) == planned.name]
        line.sort(key=lambda run: run.created_at)
        loose = ("dataset_version", "started_from")
        alike = [run for run in line if _apart_from(run.spec, *loose) == _apart_from(spec, *loose)]
        same = [run for run in alike if run.spec.dataset_version == dataset.version]
        # With a budget and new pictures at every tick, no run would ever end if each gave way to the next.
        paused = [run for run in alike[-1:] if run.status == "unfinished" and experiment.schedule.budget_minutes]
        existing = next(iter(same or paused), None)
        before = [run for run in line[: line.index(existing) if existing else None] if run.status == "finished"]
        before = [run for run in before if run.spec.domains == spec.domains]
        if existing:
            name, data, start = existing.name, existing.spec.dataset_reference, existing.spec.started_from
        else:
            warm = experiment.schedule.start_from_last and issubclass(spec.kind, Method)
            name = f"{planned.name}-{fingerprint(spec.deciding())[:6]}" if line else planned.name
            data, start = None, next((run.name for run in reversed(before) if warm and run in alike), None)
        result.append(
            Order(replace(planned, name=name), data or dataset.reference, start, before[-1].name if before else None)
        )
    return result


def carry_out(order: Order, *, experiment: str, deadline: float | None, workspace: str, device: str | None) -> Run:
    """The time left is taken when the work starts, which may be long after it was handed out."""
    planned, method = order.planned, order.planned.method
    return train(
        method.name,
        dataset=order.dataset,
        domains=planned.domains,
        name=planned.name,
        preset=method.preset,
        seed=planned.seed,
        start_from=order.start_from,
        settings=method.settings,
        minutes=None if deadline is None else (deadline - time.time()) / 60,
        experiment=experiment,
        workspace=workspace,
        device=device,
    )
