"""Fetching pretrained weights ahead of time."""

import shutil
from pathlib import Path

from stylecore.console import say
from stylecore.errors import StylecoreError
from stylecore.pretrained import FURTHER_WEIGHTS, USUAL_WEIGHTS
from stylecore.storage import atomic
from stylecore.workspace import PathLike, user_path


def weights(out: PathLike | None = None) -> dict[str, Path]:
    """Fetches and checks all weights. With `out`, copies them to a folder that `STYLECORE_WEIGHTS` can name.

    Those that only Gatys or another protocol needs are named if they cannot be had, and the rest goes on.
    """
    paths = {}
    for model in (*USUAL_WEIGHTS, *FURTHER_WEIGHTS):
        try:
            path = model.path() if out is None else model.downloaded()
        except StylecoreError:
            if model in USUAL_WEIGHTS:
                raise
            say(f"Left out {model.name}, which cannot be had here.")
            continue
        paths[model.name] = path if out is None else user_path(out) / model.file_name
        if out is not None:
            with atomic(paths[model.name]) as temporary:
                shutil.copyfile(path, temporary)
    return paths
