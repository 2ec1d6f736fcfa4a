"""One task on a GPU at a time, by an operating-system lock that dies with its process."""

import getpass
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from stylecore.console import say
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError

_POLL_SECONDS = 0.5


def gpus(device: str | None) -> dict[str, str]:
    """Those that `device` allows, each with an identity that is the same whatever CUDA_VISIBLE_DEVICES says."""
    if (chosen := pick_device(device)).type != "cuda":
        return {}
    numbers = range(torch.cuda.device_count()) if chosen.index is None else [chosen.index]
    return {f"cuda:{number}": str(torch.cuda.get_device_properties(number).uuid) for number in numbers}


@contextmanager
def leased(device: str | None, stop: Callable[[], bool] | None = None) -> Iterator[str]:
    """Waits for a free GPU among those that `device` allows, and yields its name. The CPU is not leased."""
    folder = Path(tempfile.gettempdir(), f"stylecore-gpus-{getpass.getuser()}")
    locks = {name: FileLock(folder / f"{identity}.lock", timeout=0) for name, identity in gpus(device).items()}
    if not locks:
        yield "cpu"
        return
    if (name := _acquired(locks)) is None:
        say("Waiting for a free GPU.")
        while (name := _acquired(locks)) is None:
            if stop and stop():
                raise StylecoreError("It was stopped while it waited for a GPU.")
            time.sleep(_POLL_SECONDS)
    try:
        yield name
    finally:
        torch.cuda.empty_cache()
        locks[name].release()


def _acquired(locks: dict[str, FileLock]) -> str | None:
    for name, lock in locks.items():
        with suppress(Timeout):
            lock.acquire()
            return name
    return None
