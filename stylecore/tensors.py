"""The one conversion between stored pictures (uint8) and what networks see ([-1, 1])."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils._pytree import tree_map_only

from stylecore.errors import BadFileError
from stylecore.images import Picture

Nested = TypeVar("Nested")
"""A tensor, or tuples and lists that hold tensors among other values."""


def pinned(tensors: Nested) -> Nested:
    """In memory from which a GPU can fetch them by itself."""
    return tree_map_only(Tensor, Tensor.pin_memory, tensors)


def to_device(tensors: Nested, device: torch.device) -> Nested:
    """Without making the host wait for a GPU."""
    if device.type == "cpu":
        return tensors
    return tree_map_only(Tensor, lambda tensor: tensor.to(device, non_blocking=True), pinned(tensors))


def stacked(arrays: Sequence[NDArray[Any]]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))


def from_pixels(pixels: Tensor) -> Tensor:
    """Stacked pictures as (batch, 3, height, width), laid out channels-last."""
    return pixels.permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def to_tensor(pictures: Sequence[Picture], device: torch.device) -> Tensor:
    return from_pixels(to_device(stacked(pictures), device))


def to_pictures(batch: Tensor) -> list[Picture]:
    if not batch.isfinite().all():
        raise BadFileError("the model's output for it is not finite")
    pixels = batch.detach().float().add(1).mul_(127.5).round_().clamp_(0, 255).byte()
    return list(pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
