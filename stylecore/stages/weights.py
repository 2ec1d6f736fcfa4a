"""Fetching pretrained weights ahead of time."""

import shutil
from pathlib import Path

from stylecore.pretrained import ALL_WEIGHTS
from stylecore.storage import atomic
from stylecore.workspace import PathLike, user_path


def weights(out: PathLike | None = None) -> dict[str, Path]:
    """Fetches and checks all weights. With `out`, copies them to a folder that `STYLECORE_WEIGHTS` can name."""
    paths = {}
    for model in ALL_WEIGHTS:
        if out is None:
            paths[model.hub_name] = model.path()
        else:
            paths[model.hub_name] = user_path(out) / model.file_name
            with atomic(paths[model.hub_name]) as temporary:
                shutil.copyfile(model.from_hub(), temporary)
    return paths
