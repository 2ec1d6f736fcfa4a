"""Choosing a device, and staying within its memory."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import psutil
import torch

from stylecore.errors import BadFileError, StylecoreError

Precision = Literal["auto", "float32", "mixed"]
"""Of training. `mixed` uses bfloat16 wherever the hardware has it, and `auto` only on a GPU."""


def pick_device(name: str | None = None) -> torch.device:
    """The named device, or the best there is."""
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:  # Under torchrun, each process has its own GPU.
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", name):
        raise StylecoreError(f"Unknown device {name!r}. Use cpu, cuda or cuda:N.")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise StylecoreError(f"There is no device {name}: PyTorch sees {count} GPUs. Try --device cpu.")
    return device


def autocast(precision: Precision, device: torch.device) -> torch.autocast:
    if device.type == "cuda":
        enabled = precision != "float32" and torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        enabled = precision == "mixed" and torch.cpu._is_avx512_bf16_supported()
    # Weights change several times within a step, so their casts cannot be kept.
    return torch.autocast(device.type, torch.bfloat16, enabled, cache_enabled=False)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available


def fits(needed: int, device: torch.device) -> bool:
    return needed <= 1 << 28 or needed <= free_memory(device)


def require_memory(needed: int, device: torch.device) -> None:
    """Fails one picture that is too large, before the system kills the whole process for it."""
    if not fits(needed, device):
        free = free_memory(device)
        raise BadFileError(f"it needs about {needed / 1e9:.1f} GB on {device}, where {free / 1e9:.1f} GB are free")


@contextmanager
def within_memory(needed: int, device: torch.device) -> Iterator[None]:
    require_memory(needed, device)
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise BadFileError(f"it does not fit in the memory of {device}") from error


_setting_lock, _settings_before = threading.Lock(), list[str]()


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """Full float32 with no gradients, whatever autocast or TF32 setting the caller is under."""
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    with _setting_lock:  # The setting is the whole process's, so the last thread to leave restores it.
        _settings_before.append(convolutions.fp32_precision)
        convolutions.fp32_precision = "ieee"
    try:
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        with _setting_lock:
            convolutions.fp32_precision = _settings_before.pop()
