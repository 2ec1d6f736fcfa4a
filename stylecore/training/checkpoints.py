"""A bounded number of atomic checkpoints, each with all that resuming needs."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from stylecore.console import say
from stylecore.errors import StylecoreError
from stylecore.storage import FORMAT_VERSION, atomic, check_format, remove_partial_files


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.pt"), reverse=True)


def save_checkpoint(folder: Path, step: int, content: dict[str, Any], keep: int) -> None:
    path = folder / f"step-{step:09}.pt"
    with atomic(path) as temporary, temporary.open("wb") as file:
        torch.save({"format_version": FORMAT_VERSION, **content}, file)
    for old in [other for other in _newest_first(folder) if other <= path][keep:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, or None if the run has none yet."""
    remove_partial_files(folder)
    paths = _newest_first(folder)
    for path in paths:
        try:
            with zipfile.ZipFile(path) as archive:
                if member := archive.testzip():  # torch.load skips the checksums.
                    raise zipfile.BadZipFile(f"the checksum of {member} differs")
            content: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except (zipfile.BadZipFile, pickle.UnpicklingError, RuntimeError, EOFError) as error:
            say(f"Passing over {path}, which is damaged ({str(error).splitlines()[0]}).")
        else:
            check_format(content.pop("format_version", None), path)
            return content
    if paths:
        raise StylecoreError(f"Every checkpoint in {folder} is damaged. Delete that folder to train from the start.")
    return None
