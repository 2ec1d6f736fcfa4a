"""Kernel Inception Distance (Binkowski, Sutherland, Arbel and Gretton, 2018)."""

import math

import torch
from torch import Tensor

from stylecore.metrics.base import Estimate, Features, SetMetric

MAX_BLOCK = 10_000
"""Larger sets are compared in blocks, so that the time grows with the pictures and not with their pairs."""
_ENTRIES_AT_ONCE = 1 << 23


def _kernel(products: Tensor, width: int) -> Tensor:
    return products.div_(width).add_(1).pow_(3)


def _kernel_sums(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """The kernel matrix's row and column sums, without ever holding the matrix."""
    x, y = x.double(), y.double()
    rows, columns = [], y.new_zeros(len(y))
    for part in x.split(max(1, _ENTRIES_AT_ONCE // len(y))):
        kernel = _kernel(part @ y.T, x.shape[1])
        rows.append(kernel.sum(1))
        columns += kernel.sum(0)
    return torch.cat(rows), columns


def _mean_to_others(x: Tensor, per_key: int) -> Tensor:
    """Pairs of outputs of one input would bias it, as a picture paired with itself does."""
    groups = x.double().unflatten(0, (-1, per_key))
    return (_kernel_sums(x, x)[0] - _kernel(groups @ groups.mT, x.shape[1]).sum(2).flatten()) / (len(x) - per_key)


def _blocks(features: Features) -> list[Tensor]:
    """Keys follow from content, so neighbours in key order are a fair sample."""
    groups = features.pooled.unflatten(0, (-1, features.per_key))
    return [block.flatten(0, 1) for block in groups.tensor_split(math.ceil(len(features) / MAX_BLOCK))]


def kid(outputs: Features, real: Features) -> Estimate:
    """The unbiased estimate over all pairs, which is what an average over random subsets tends to."""
    x, y = _blocks(outputs), _blocks(real)
    x_to_y, y_to_x = ([list[Tensor]() for _ in blocks] for blocks in (x, y))
    for at in range(max(len(x), len(y))):
        i, j = at % len(x), at % len(y)
        rows, columns = _kernel_sums(x[i], y[j])
        x_to_y[i].append(rows / len(y[j]))
        y_to_x[j].append(columns / len(x[i]))
    of_x, of_y = (
        torch.cat(
            [
                _mean_to_others(own, per_key) - torch.stack(means).mean(0)
                for own, means in zip(blocks, across, strict=True)
            ]
        )
        for blocks, across, per_key in ((x, x_to_y, outputs.per_key), (y, y_to_x, real.per_key))
    )
    value = (of_x.mean() + of_y.mean()).item()
    return Estimate.around(value, [outputs.by_key(2 * of_x.numpy()), 2 * of_y.numpy()], (-math.inf, math.inf))


KID = SetMetric(
    ("unbiased, cubic kernel",),
    higher_is_better=False,
    estimate=kid,
    minimum=2,
    needs_real=True,
)
