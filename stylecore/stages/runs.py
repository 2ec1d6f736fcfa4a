"""A run's record, `run.json`, and finding a run's model."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from stylecore.config import Config
from stylecore.console import say
from stylecore.errors import StylecoreError, unknown
from stylecore.methods.spec import ModelCard, RunSpec
from stylecore.storage import read_json, write_json
from stylecore.workspace import PathLike, RunFolder, Workspace, user_path


class Run(Config):
    name: str
    experiment: str | None
    status: Literal["unfinished", "finished", "failed"] = "unfinished"
    error: str | None = None
    step: int = 0
    steps: int
    model_step: int = 0
    """The step whose weights are in `model.safetensors`."""
    validation_score: float | None = None
    """Of that step: mean KID over the directions, or for a parser, 1 - mean IoU."""
    seconds: float = 0
    device: str
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    spec: RunSpec
    ancestors: tuple[RunSpec, ...] = ()
    terms: str = ""

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls.checked(read_json(folder.record))

    def card(self, step: int, *, one_way: bool = False) -> ModelCard:
        shared = {key: getattr(self, key) for key in ("experiment", "spec", "ancestors", "terms")}
        return ModelCard(run=self.name, step=step, one_way=one_way, **shared)

    def saved(self, folder: RunFolder, **changes: Any) -> Self:
        run = self.model_copy(update=changes)
        write_json(folder.record, run.model_dump(mode="json"))
        return run


def resolved(name: str, workspace: Workspace) -> str:
    """The run that `EXPERIMENT@best` stands for; any other name as it is."""
    experiment, _, mark = name.rpartition("@")
    if mark != "best" or not experiment or user_path(name).exists():
        return name
    from stylecore.reports.library import Library  # pandas is slow to import.

    if (best := (library := Library(workspace)).best_run(experiment)) is None:
        raise StylecoreError(f"No run of the experiment {experiment} has passed its gates yet.")
    library.require_whole("reports/gates")
    return best


def model_path(run: PathLike, workspace: Workspace) -> Path:
    """Of a run in the workspace, or the one in a run's folder, or a `.safetensors` file."""
    name, path = resolved(str(run), workspace), user_path(run)
    if name in workspace.run_names():
        path = workspace.run(name).model
        if not path.exists():
            raise StylecoreError(f"The run {name} has no model yet. Run its training command again.")
        if (record := Run.read(workspace.run(name))).status != "finished":
            say(f"The run {name} is not finished: it has done {record.step} of {record.steps} steps.")
    elif path.is_dir():
        path = RunFolder(path).model
    if not path.is_file():
        raise unknown("run", name, workspace.run_names())
    return path
