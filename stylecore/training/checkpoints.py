"""A bounded number of atomic checkpoints, each with all that resuming needs."""

import io
from pathlib import Path
from typing import Any

import torch

from stylecore.console import say
from stylecore.errors import StylecoreError
from stylecore.storage import FORMAT_VERSION, atomic, check_format, remove_partial_files, sha256

_CHECKSUM_LENGTH = 64


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.pt"), reverse=True)


def save_checkpoint(folder: Path, step: int, content: dict[str, Any], keep: int) -> None:
    """The file ends in its own checksum, as the zip archive's comment. torch.load checks none."""
    path, buffer = folder / f"step-{step:09}.pt", io.BytesIO()
    torch.save({"format_version": FORMAT_VERSION, **content}, buffer)
    body = buffer.getbuffer()
    body[-2:] = _CHECKSUM_LENGTH.to_bytes(2, "little")
    with atomic(path) as temporary, temporary.open("wb") as file:
        file.writelines([body, sha256(body).encode()])
    for old in [other for other in _newest_first(folder) if other <= path][keep:]:
        old.unlink()


def load_checkpoint(folder: Path) -> dict[str, Any] | None:
    """The newest checkpoint that is whole, or None if the run has none yet."""
    remove_partial_files(folder)
    paths = _newest_first(folder)
    for path in paths:
        data = path.read_bytes()
        if sha256(memoryview(data)[:-_CHECKSUM_LENGTH]).encode() == data[-_CHECKSUM_LENGTH:]:
            content: dict[str, Any] = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            check_format(content.pop("format_version", None), path)
            return content
        say(f"Passing over {path}, which is damaged: its checksum differs.")
    if paths:
        raise StylecoreError(f"Every checkpoint in {folder} is damaged. Delete that folder to train from the start.")
    return None
