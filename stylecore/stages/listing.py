"""What a workspace holds, and what stylecore offers."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from stylecore.console import say
from stylecore.datasets import DATASETS
from stylecore.datasets.manifest import Manifest, find_version
from stylecore.errors import StylecoreError
from stylecore.methods import METHODS
from stylecore.metrics import METRICS
from stylecore.stages.runs import Run
from stylecore.workspace import PathLike, Workspace

if TYPE_CHECKING:
    from stylecore.datasets.reader import Dataset

T = TypeVar("T")


@dataclass(frozen=True)
class Contents:
    versions: list[tuple[str, Path, Manifest]]
    """Each dataset's name, with its current version's folder and manifest."""
    runs: list[Run]
    kinds: dict[str, str]
    methods: dict[str, str]
    metrics: dict[str, str]

    @property
    def datasets(self) -> list["Dataset"]:
        from stylecore.datasets.reader import Dataset  # NumPy and Pillow are too slow to import for `list`.

        return [Dataset(*version) for version in self.versions]


def contents(workspace: PathLike | None = None) -> Contents:
    space = Workspace.at(workspace)
    return Contents(
        list(_readable(space.dataset_names(), lambda name: find_version(space, name))),
        list(_readable(space.run_names(), lambda name: Run.read(space.run(name)))),
        DATASETS.summaries,
        METHODS.summaries,
        METRICS.summaries,
    )


def _readable(names: Iterable[str], read: Callable[[str], T]) -> Iterator[T]:
    for name in names:
        try:
            yield read(name)
        except StylecoreError as error:
            say(f"Cannot list {name}: {error}")
