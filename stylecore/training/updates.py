"""Changing weights: rate schedule, optimiser step and moving average."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from stylecore.training import ranks
from stylecore.training.method import Progress


def linear_decay(progress: Progress, start: float) -> float:
    """1 until the share `start` of the run is done, then falling in a line to 0 at its end."""
    return min(1.0, (1 - progress.step / progress.total) / (1 - start)) if start < 1 else 1.0


def descend(optimiser: torch.optim.Optimizer, losses: Iterable[Tensor], rate: float) -> None:
    """One update on the sum of `losses`. A parameter group may take a `share` of the rate."""
    for group in optimiser.param_groups:
        group["lr"] = rate * group.get("share", 1)
    optimiser.zero_grad()
    total = torch.stack(list(losses)).sum()
    with torch.autocast(total.device.type, enabled=False):
        total.backward()
    moved = [weight for group in optimiser.param_groups for weight in group["params"] if weight.grad is not None]
    ranks.average(weight.grad for weight in moved)
    optimiser.step()
    torch.autograd.graph.increment_version(moved)  # Layers go by it, and a fused optimiser need not.


@contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """Gradients pass through `network`, but none are computed for its weights."""
    network.requires_grad_(False)
    try:
        yield
    finally:
        network.requires_grad_(True)


def update_average(average: nn.Module, live: nn.Module, decay: float, progress: Progress) -> None:
    """An exponential moving average, warmed up so that a short run does not show its initial weights."""
    blend = get_ema_multi_avg_fn(min(decay, (progress.step + 1) / (progress.step + 10)))
    states = ([value for value in net.state_dict().values() if value.is_floating_point()] for net in (average, live))
    blend(*states, progress.step)
