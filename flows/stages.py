"""One flow for each stage, with the parameters of the stage's function."""

from collections.abc import Sequence
from typing import Any

from prefect import flow

from stylecore.datasets.reader import Dataset
from stylecore.stages.evaluate import Evaluation
from stylecore.stages.runs import Run
from stylecore.tasks.stages import evaluate_task, ingest_task, train_task
from stylecore.workspace import PathLike


@flow(persist_result=False)
def ingest(
    kind: str,
    source: PathLike | None = None,
    *,
    name: str | None = None,
    max_size: int | None = None,
    add: PathLike | None = None,
    parser: PathLike | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Dataset:
    """Ingests a source into shards."""
    return ingest_task(
        kind, source, name=name, max_size=max_size, add=add, parser=parser, workspace=workspace, device=device
    )


@flow(persist_result=False)
def train(
    method: str,
    *,
    dataset: str,
    domains: str | Sequence[str] = (),
    name: str,
    preset: str = "small",
    steps: int | None = None,
    seed: int = 0,
    start_from: str | None = None,
    settings: dict[str, Any] | None = None,
    experiment: str | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Run:
    """Trains a run, or resumes it."""
    return train_task(
        method,
        dataset=dataset,
        domains=domains,
        name=name,
        preset=preset,
        steps=steps,
        seed=seed,
        start_from=start_from,
        settings=settings,
        experiment=experiment,
        workspace=workspace,
        device=device,
    )


@flow(persist_result=False)
def evaluate(
    run: PathLike,
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | list[str] | None = None,
    size: int | None = None,
    aspect: float | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Evaluation:
    """Translates and scores a dataset's split."""
    return evaluate_task(
        run, dataset=dataset, split=split, metrics=metrics, size=size, aspect=aspect, workspace=workspace, device=device
    )
