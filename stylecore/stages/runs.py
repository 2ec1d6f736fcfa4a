"""A run's record, `run.json`, and finding a run's model."""

from datetime import UTC, datetime
from typing import Any, Literal, Self

import torch
from pydantic import Field

from stylecore.config import Config
from stylecore.console import say
from stylecore.errors import StylecoreError, unknown
from stylecore.methods.model_file import Model, RunSpec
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

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        return cls.checked(read_json(folder.record))

    def saved(self, folder: RunFolder, **changes: Any) -> Self:
        run = self.model_copy(update=changes)
        write_json(folder.record, run.model_dump(mode="json"))
        return run


def load_model(run: PathLike, workspace: Workspace, device: torch.device) -> Model:
    """The model of a run in the workspace, or the one in a run's folder or a `.safetensors` file."""
    name, path = str(run), user_path(run)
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
    return Model.load(path, device)
