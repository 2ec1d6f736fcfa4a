"""The one conversion between stored pictures (uint8) and what networks see ([-1, 1])."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stylecore.errors import BadFileError
from stylecore.images import Picture


def to_device(values: NDArray[Any], device: torch.device) -> Tensor:
    """Without making the host wait for a GPU."""
    tensor = torch.from_numpy(values)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def to_tensor(pictures: Sequence[Picture], device: torch.device) -> Tensor:
    """Pictures of one size as (batch, 3, height, width), laid out channels-last."""
    return to_device(np.stack(pictures), device).permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def to_pictures(batch: Tensor) -> list[Picture]:
    if not batch.isfinite().all():
        raise BadFileError("the model's output for it is not finite")
    pixels = batch.detach().float().add(1).mul_(127.5).round_().clamp_(0, 255).byte()
    return list(pixels.permute(0, 2, 3, 1).contiguous().cpu().numpy())
