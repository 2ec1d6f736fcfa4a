"""One flow for each stage, with the parameters of the stage's function."""

from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import Flow, Task, flow

from stylecore.tasks.stages import evaluate_task, ingest_task, train_task

P = ParamSpec("P")
R = TypeVar("R")


def _flow_of(stage: Task[P, R]) -> Flow[P, R]:
    # The module is left as it is, so that a deployment's entrypoint finds the flow and not the stage.
    @wraps(stage.fn, assigned=("__name__", "__qualname__", "__doc__", "__annotations__"))
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        return stage(*args, **kwargs)

    return flow(persist_result=False)(run)


ingest = _flow_of(ingest_task)
train = _flow_of(train_task)
evaluate = _flow_of(evaluate_task)
