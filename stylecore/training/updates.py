"""Changing weights: rate schedule, optimiser step and moving average."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from stylecore.training import ranks
from stylecore.training.method import Progress


def linear_decay(progress: Progress, start: float) -> float:
    """1 until the share `start` of the run is done, then falling in a line to 0 at its end."""
    return min(1.0, (1 - progress.step / progress.total) / (1 - start)) if start < 1 else 1.0


def descend(optimiser: torch.optim.Optimizer, losses: Iterable[Tensor], rate: Tensor) -> None:
    """One update on the sum of `losses`. A parameter group may take a `share` of the rate."""
    optimiser.zero_grad()
    total = torch.stack(list(losses)).sum()
    with torch.autocast(total.device.type, enabled=False):
        total.backward()
    groups, recorded = optimiser.param_groups, total.is_cuda and torch.cuda.is_current_stream_capturing()
    moved = [weight for group in groups for weight in group["params"] if weight.grad is not None]
    ranks.average(weight.grad for weight in moved)
    for group in groups:
        group.update(lr=rate * group.get("share", 1), capturable=recorded)
    optimiser.step()
    for group in groups:  # A checkpoint holds nothing of the device that made it.
        group.update(lr=0.0, capturable=False)
    torch.autograd.graph.increment_version(moved)  # Layers go by it, and a fused optimiser need not.


@contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """Gradients pass through `network`, but none are computed for its weights."""
    network.requires_grad_(False)
    try:
        yield
    finally:
        network.requires_grad_(True)


def average_share(decay: float, progress: Progress) -> Tensor:
    """The live weights' share in a moving average, warmed up so that a short run does not show its initial weights."""
    return torch.tensor(1 - min(decay, (progress.step + 1) / (progress.step + 10)))


def update_average(average: nn.Module, live: nn.Module, share: Tensor) -> None:
    for old, new in zip(average.state_dict().values(), live.state_dict().values(), strict=True):
        if old.is_floating_point():
            old.lerp_(new, share)
