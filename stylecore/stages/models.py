"""Finding a run's model."""

import torch

from stylecore.devices import pick_device
from stylecore.methods.model import Model
from stylecore.stages.runs import model_path
from stylecore.workspace import PathLike, Workspace


def load(run: PathLike, *, workspace: PathLike | None = None, device: str | None = None) -> Model:
    """The model in a `.safetensors` file or a run's folder, which need no workspace, or that of a run by name."""
    return load_model(run, Workspace.at(workspace), pick_device(device))


def load_model(run: PathLike, workspace: Workspace, device: torch.device) -> Model:
    return Model.load(model_path(run, workspace), device)
