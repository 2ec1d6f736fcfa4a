"""The pipeline: an experiment from its source to its reports."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from prefect import Task, flow
from prefect.task_runners import TaskRunner

from stylecore import leases
from stylecore.console import say
from stylecore.datasets.reader import Dataset
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.flows.cluster import check_cluster, connected
from stylecore.flows.lanes import side_by_side
from stylecore.flows.server import start_server
from stylecore.methods import find_method
from stylecore.metrics import fetch_weights, find_metrics
from stylecore.reports.blocks import Block, Text
from stylecore.reports.outings import Outing
from stylecore.reports.table import joined, summary_tables
from stylecore.stages.alerts import alert
from stylecore.stages.clean import prune
from stylecore.stages.evaluate import Evaluation, evaluate
from stylecore.stages.experiment import Experiment
from stylecore.stages.gates import judge
from stylecore.stages.ingest import ingest
from stylecore.stages.lookbook import lookbook
from stylecore.stages.outputs import Outcome
from stylecore.stages.planning import Order, carry_out, orders
from stylecore.stages.review import report
from stylecore.stages.runs import Run
from stylecore.storage import is_free, locked
from stylecore.tasks.artifacts import publish
from stylecore.tasks.stages import Supervision, stage_task
from stylecore.workspace import PathLike, Workspace

Stop = Callable[[], bool] | None
DEMO = Experiment.checked(
    {
        "name": "demo",
        "metrics": ["ssim", "psnr", "lpips", "is", "kid"],
        "dataset": {"kind": "demo", "domains": ["photo", "sketch"]},
        "methods": [{"name": "cyclegan", "steps": 800, "validate_every": 400}],
    }
)


@dataclass
class Results:
    reports: Path
    evaluations: dict[str, Evaluation] = field(default_factory=dict)
    """By run."""
    lookbooks: list[Outcome] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    """Runs that the time budget stopped. The next time goes on with them."""
    failures: list[str] = field(default_factory=list)
    page: Path | None = None

    @property
    def summary(self) -> pd.DataFrame:
        return joined([evaluation.summary for evaluation in self.evaluations.values()])

    def blocks(self) -> Iterator[Block]:
        yield from summary_tables(self.summary) if self.evaluations else ()
        yield from (Text(f"{name} is out of time, and goes on at the next run.") for name in self.unfinished)


class ExperimentError(StylecoreError):
    """Some runs or gates failed. `results` holds all that did not."""

    def __init__(self, results: Results) -> None:
        super().__init__(results)
        self.results = results

    def __str__(self) -> str:
        return " ".join(self.results.failures)


@flow(persist_result=False)
def pipeline(
    experiment: Experiment | PathLike,
    *,
    workspace: PathLike | None = None,
    device: str | None = None,
    cluster: str | None = None,
) -> Results:
    """Ingests, trains and evaluates every method with every seed, applies the gates, and writes the report.

    Finished work is not repeated. If a run or a gate fails, the rest is done and ExperimentError is raised.
    """
    plan, space = _checked(experiment), Workspace.at(workspace)
    try:
        with (
            locked(_lock(space, plan), f"the experiment {plan.name}"),
            connected(cluster, space, device, plan.schedule.stall_minutes) if cluster else nullcontext() as runner,
        ):
            results = _Pipeline(plan, space, device, runner).run()
        if results.failures:
            raise ExperimentError(results)
    except Exception as error:
        if not isinstance(error, ExperimentError):
            with suppress(StylecoreError, OSError):
                Outing(failures=(str(error),)).save(space, plan.name)
                report(space.page(plan.name), experiment=plan.name, workspace=space.root)
        if plan.schedule.webhook:
            alert(plan.schedule.webhook, plan.name, str(error))
        raise
    return results


def _lock(workspace: Workspace, plan: Experiment) -> Path:
    return workspace.lock(f"experiment-{plan.name}")


class _Pipeline:
    def __init__(self, plan: Experiment, space: Workspace, device: str | None, runner: TaskRunner[Any] | None) -> None:
        self.plan, self.space, self.device, self.runner = plan, space, device, runner
        self.results, self.place = Results(space.reports), {"workspace": str(space.root), "device": device}
        self.deadline = plan.schedule.budget_minutes and time.time() + 60 * plan.schedule.budget_minutes

    def run(self) -> Results:
        plan, results, section = self.plan, self.results, self.plan.dataset
        stage_task(fetch_weights, "weights", lease=False)(find_metrics(plan.all_metrics, plan.protocol))
        options = section.model_dump(include={"max_size", "add", "parser"}) | self.place
        ingesting = self._task(ingest, f"ingest {section.kind}", lease=section.parser is not None)
        dataset: Dataset = ingesting(section.kind, section.source, name=plan.dataset_name, **options)
        due = orders(plan, dataset, self.space)
        if plan.fuse:  # First, so that a mistake in this section shows before hours of training.
            self._lookbook(None, "", self.space.lookbook(plan.name))
        self._train_and_score(due, dataset)
        names = [order.planned.name for order in due]
        results.evaluations = {name: results.evaluations[name] for name in names if name in results.evaluations}
        if plan.gates and results.evaluations:
            with self._noting("The gates"):
                judging = self._task(judge, "gates")
                verdicts = judging(
                    plan, list(results.evaluations), dataset.reference, workspace=self.space, device=self.device
                )
                for row in verdicts[~verdicts["passed"]].to_dict("records"):
                    results.failures.append(f"{row['run']} failed the gate {row['gate']}: {row['detail']}.")
        Outing(runs=tuple(names), failures=tuple(results.failures)).save(self.space, plan.name)
        if plan.schedule.keep_runs:
            with self._noting("Freeing old runs"):
                prune(plan.name, plan.schedule.keep_runs, self.space)
        if set(names) & set(self.space.run_names()):
            with self._noting("The report"):
                writing = stage_task(report, "report", lease=False)
                results.page = writing(self.space.page(plan.name), experiment=plan.name, workspace=self.space.root)
        publish(plan.name, [*(Text(failure, "bad") for failure in results.failures), *results.blocks()])
        return results

    def _task(self, stage: Callable[..., Any], name: str, stop: Stop = None, *, lease: bool = True) -> Task[..., Any]:
        if self.runner:  # The stage only hands out shards, and the workers hold the GPUs.
            return stage_task(stage, name, lease=False)
        return stage_task(stage, name, Supervision(self.plan.schedule.stall_minutes, stop), lease=lease)

    @contextmanager
    def _noting(self, what: str) -> Iterator[None]:
        """One part's failure does not cost the others their results."""
        try:
            yield
        except Exception as error:
            known = isinstance(error, StylecoreError | OSError)
            self.results.failures.append(f"{what} failed: {error if known else repr(error)}")
            say(self.results.failures[-1])

    def _train_and_score(self, due: Sequence[Order], dataset: Dataset) -> None:
        arguments = {"experiment": self.plan.name, "deadline": self.deadline, **self.place}

        def here(order: Order, stop: Stop = None) -> None:
            training: Callable[..., Any] = self._task(carry_out, f"train {order.planned.name}", stop)
            self._score(order, dataset, partial(training, order, **arguments), stop)

        if self.runner:
            # The workers stop training when this process lets go of the experiment, however it ends.
            supervision = Supervision(self.plan.schedule.stall_minutes, partial(is_free, _lock(self.space, self.plan)))
            tasks = [stage_task(carry_out, f"train {order.planned.name}", supervision) for order in due]
            futures = [self.runner.submit(task, {"order": o, **arguments}) for task, o in zip(tasks, due, strict=True)]
            for future in futures:
                future.wait()
            for order, future in zip(due, futures, strict=True):
                self._score(order, dataset, future.result, None)
        elif (lanes := min(len(leases.gpus(self.device)), len(due))) > 1:
            side_by_side(here, due, lanes)
        else:
            for order in due:
                here(order)

    def _score(self, order: Order, dataset: Dataset, trained: Callable[[], Run], stop: Stop) -> None:
        plan, planned = self.plan, order.planned
        with self._noting(planned.name):
            if trained().status != "finished":
                self.results.unfinished.append(planned.name)
                return
            scoring = self._task(evaluate, f"evaluate {planned.name}", stop)
            options = plan.scoring | {"dataset": dataset.reference, "metrics": plan.metrics, **self.place}
            self.results.evaluations[planned.name] = scoring(planned.name, **options)
            try:
                scoring(order.forerunner, **options) if order.forerunner else None
            except StylecoreError as error:
                say(f"The earlier run {order.forerunner} is not compared: {error}")
            if plan.fuse and find_method(planned.method.name).needs == "garments":
                self._lookbook(
                    planned.name, planned.domains[1], self.space.run(planned.name).outputs / "lookbook", stop
                )

    def _lookbook(self, run: str | None, target: str, out: Path, stop: Stop = None) -> None:
        outcome = self._task(lookbook, "lookbook", stop)(
            self.plan.fuse, run, target, out, self.space.root, device=self.device
        )
        self.results.lookbooks.append(outcome)
        self.results.failures += [f"The lookbook lacks {f.source_path}: {f.reason}." for f in outcome.failures]


def _checked(experiment: Experiment | PathLike) -> Experiment:
    if not isinstance(experiment, Experiment):
        return Experiment.load(experiment)
    experiment.check()
    return experiment


def run(
    experiment: Experiment | PathLike,
    *,
    workspace: PathLike | None = None,
    device: str | None = None,
    cluster: str | None = None,
) -> Results:
    """Runs the `pipeline` flow, but reports mistakes before Prefect's server has to start."""
    _checked(experiment)
    check_cluster(cluster) if cluster else pick_device(device)
    start_server()
    return pipeline(experiment, workspace=workspace, device=device, cluster=cluster)


def demo(*, workspace: PathLike | None = None, device: str | None = None) -> Results:
    """Runs the pipeline on a synthetic photo-to-sketch dataset."""
    return run(DEMO, workspace=workspace, device=device)
