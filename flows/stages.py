"""One flow for each stage, with the parameters of the stage's function."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import Flow, flow

from stylecore.stages.evaluate import evaluate as evaluate_stage
from stylecore.stages.ingest import ingest as ingest_stage
from stylecore.stages.train import train as train_stage
from stylecore.tasks.stages import stage_task

P = ParamSpec("P")
R = TypeVar("R")


def _flow_of(stage: Callable[P, R]) -> Flow[P, R]:
    # The module is left as it is, so that a deployment's entrypoint finds the flow and not the stage.
    @wraps(stage, assigned=("__name__", "__qualname__", "__doc__", "__annotations__"))
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        lease = stage.__name__ != "ingest" or kwargs.get("parser") is not None
        return stage_task(stage, stage.__name__, lease=lease)(*args, **kwargs)

    return flow(persist_result=False)(run)


ingest = _flow_of(ingest_stage)
train = _flow_of(train_stage)
evaluate = _flow_of(evaluate_stage)
