"""The stages as tasks. They pass names and paths, and skip finished work themselves, so Prefect caches nothing."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

from stylecore import leases
from stylecore.stages.isolation import isolated
from stylecore.tasks.retries import RETRY_DELAYS_SECONDS, should_retry

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Supervision:
    """With any of these, a stage runs in a process of its own."""

    stall_minutes: float | None = None
    stop: Callable[[], bool] | None = None


def stage_task(
    stage: Callable[P, R], name: str, supervision: Supervision | None = None, *, lease: bool = True
) -> Task[P, R]:
    """With `lease`, the task holds one of the GPUs that its `device` allows, and the stage is given that one."""

    @wraps(stage)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        arguments: dict[str, Any] = kwargs
        with (
            leases.leased(arguments.get("device"), supervision.stop if supervision else None)
            if lease
            else nullcontext() as device
        ):
            arguments |= {"device": device} if lease else {}
            work = partial(stage, *args, **arguments)
            if supervision is None or supervision == Supervision():
                return work()
            return isolated(work, supervision.stall_minutes, supervision.stop)

    retrying: dict[str, Any] = {"retry_delay_seconds": RETRY_DELAYS_SECONDS, "retry_condition_fn": should_retry}
    retrying["retries"] = len(RETRY_DELAYS_SECONDS)
    label = name.replace("{", "{{").replace("}", "}}")
    return task(task_run_name=label, cache_policy=NO_CACHE, persist_result=False, **retrying)(run)
