"""Kernel Inception Distance (Binkowski, Sutherland, Arbel and Gretton, 2018)."""

import math

import torch
from torch import Tensor

from stylecore.metrics.base import Estimate, Features, SetMetric
from stylecore.metrics.features import PROTOCOL
from stylecore.pretrained import INCEPTION

_BLOCK_ENTRIES = 1 << 23


def _kernel(products: Tensor, width: int) -> Tensor:
    return products.div_(width).add_(1).pow_(3)


def _kernel_sums(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel matrix's row and column sums, without ever holding the matrix."""
    rows, columns = [], y.new_zeros(len(y))
    for block in x.split(max(1, _BLOCK_ENTRIES // len(y))):
        kernel = _kernel(block @ y.T, x.shape[1])
        rows.append(kernel.sum(1))
        columns += kernel.sum(0)
    return torch.cat(rows), columns


def _mean_to_others(x: Tensor, per_key: int) -> Tensor:
    """Pairs of outputs of one input would bias it, as a picture paired with itself does."""
    groups = x.unflatten(0, (-1, per_key))
    return (_kernel_sums(x, x)[0] - _kernel(groups @ groups.mT, x.shape[1]).sum(2).flatten()) / (len(x) - per_key)


def kid(outputs: Features, real: Features) -> Estimate:
    """The unbiased estimate over all pairs, which is what an average over random subsets tends to."""
    x, y = outputs.pooled.double(), real.pooled.double()
    x_to_y, y_to_x = _kernel_sums(x, y)
    of_x = _mean_to_others(x, outputs.per_key) - x_to_y / len(y)
    of_y = _mean_to_others(y, real.per_key) - y_to_x / len(x)
    value = (of_x.mean() + of_y.mean()).item()
    return Estimate.around(value, [outputs.by_key(2 * of_x.numpy()), 2 * of_y.numpy()], (-math.inf, math.inf))


KID = SetMetric(
    f"{PROTOCOL}; unbiased, cubic kernel",
    higher_is_better=False,
    estimate=kid,
    minimum=2,
    needs_real=True,
    weights=INCEPTION,
)
