"""The pipeline: an experiment from its source to its reports."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from prefect import flow

from stylecore.devices import pick_device
from stylecore.flows.server import start_server
from stylecore.flows.stages import evaluate, ingest, train
from stylecore.methods import find_method
from stylecore.metrics import find_metrics
from stylecore.stages.evaluate import Evaluation
from stylecore.stages.experiment import Experiment
from stylecore.stages.outputs import Outcome
from stylecore.tasks.stages import lookbook_task, weights_task
from stylecore.workspace import PathLike, Workspace

DEMO = Experiment.checked(
    {
        "name": "demo",
        "metrics": ["ssim", "psnr", "lpips", "is", "kid"],
        "dataset": {"kind": "demo", "domains": ["photo", "sketch"]},
        "methods": [{"name": "cyclegan", "steps": 800, "validate_every": 400}],
    }
)


@dataclass(frozen=True)
class Results:
    evaluations: dict[str, Evaluation]
    """By run."""
    reports: Path
    lookbooks: list[Outcome]

    @property
    def summary(self) -> pd.DataFrame:
        """Every run's rows, then the identity baseline's, once."""
        rows = pd.concat(evaluation.summary for evaluation in self.evaluations.values())
        measurement = ["evaluation", "source_domain", "target_domain", "variant", "metric"]
        return rows.drop_duplicates(measurement, keep="last", ignore_index=True)


@flow(persist_result=False)
def pipeline(
    experiment: Experiment | PathLike, *, workspace: PathLike | None = None, device: str | None = None
) -> Results:
    """Ingests, then trains and evaluates every method with every seed. Finished work is not repeated."""
    plan, space = _checked(experiment), Workspace.at(workspace)
    weights_task(find_metrics(plan.metrics))
    section = plan.dataset
    dataset = ingest(
        section.kind,
        section.source,
        name=plan.dataset_name,
        max_size=section.max_size,
        add=section.add,
        parser=section.parser,
        workspace=space.root,
        device=device,
    )
    evaluations = {}
    runs, lookbooks = plan.runs(dataset, space), []
    if plan.fuse:  # First, so that a mistake in this section shows before hours of training.
        lookbooks.append(lookbook_task(plan.fuse, None, "", space.lookbook(plan.name), space.root, device))
    for planned in runs:
        train(
            planned.method.name,
            dataset=dataset.reference,
            domains=list(planned.domains),
            name=planned.name,
            preset=planned.method.preset,
            seed=planned.seed,
            settings=planned.method.settings,
            experiment=plan.name,
            workspace=space.root,
            device=device,
        )
        evaluations[planned.name] = evaluate(
            planned.name,
            metrics=list(plan.metrics),
            size=plan.frame.width,
            aspect=plan.frame.aspect,
            workspace=space.root,
            device=device,
        )
        if plan.fuse and find_method(planned.method.name).needs == "garments":
            out = space.run(planned.name).outputs / "lookbook"
            lookbooks.append(lookbook_task(plan.fuse, planned.name, planned.domains[1], out, space.root, device))
    return Results(evaluations, space.reports, lookbooks)


def _checked(experiment: Experiment | PathLike) -> Experiment:
    if not isinstance(experiment, Experiment):
        return Experiment.load(experiment)
    experiment.check()
    return experiment


def run(experiment: Experiment | PathLike, *, workspace: PathLike | None = None, device: str | None = None) -> Results:
    """Runs the `pipeline` flow, but reports mistakes before Prefect's server has to start."""
    _checked(experiment)
    pick_device(device)
    start_server()
    return pipeline(experiment, workspace=workspace, device=device)


def demo(*, workspace: PathLike | None = None, device: str | None = None) -> Results:
    """Runs the pipeline on a synthetic photo-to-sketch dataset."""
    return run(DEMO, workspace=workspace, device=device)
