"""What a workspace holds, and what stylecore offers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from stylecore.console import say
from stylecore.datasets.reader import Dataset
from stylecore.errors import StylecoreError
from stylecore.methods import METHODS
from stylecore.metrics import METRICS
from stylecore.stages.runs import Run
from stylecore.workspace import PathLike, Workspace

T = TypeVar("T")


@dataclass(frozen=True)
class Contents:
    datasets: list[Dataset]
    runs: list[Run]
    methods: dict[str, str]
    metrics: dict[str, str]


def contents(workspace: PathLike | None = None) -> Contents:
    space = Workspace.at(workspace)
    return Contents(
        list(_readable(space.dataset_names(), lambda name: Dataset.open(space, name))),
        list(_readable(space.run_names(), lambda name: Run.read(space.run(name)))),
        METHODS.summaries,
        METRICS.summaries,
    )


def _readable(names: Iterable[str], read: Callable[[str], T]) -> Iterator[T]:
    for name in names:
        try:
            yield read(name)
        except StylecoreError as error:
            say(f"Cannot list {name}: {error}")
