"""Layers that compute what PyTorch's do, with less work where the shape and the processor allow it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.winograd import on_both_axes

_TWO_PLACES = ((0.5, 0, 0), (0.5, 0.5, 0), (0, 0.5, 0.5), (0, 0, 0.5))
_plain = ContextVar("plain", default=False)


@contextmanager
def plain() -> Iterator[None]:
    """Every layer takes its textbook form: for export, and to test the other forms against."""
    token = _plain.set(True)
    try:
        yield
    finally:
        _plain.reset(token)


def is_plain() -> bool:
    return torch.compiler.is_compiling() or _plain.get()


def _is_large(features: Tensor, weight: Tensor) -> bool:
    """Whether the pixels' work outweighs that of rearranging the kernel."""
    return not is_plain() and features.numel() // features.shape[1] >= min(1024, 2 * len(weight))


def _spread(weight: Tensor) -> Tensor:
    """The mean of a 3 x 3 kernel's four placements in a 4 x 4 one."""
    with torch.autocast(weight.device.type, enabled=False):
        return (weight.flatten(2) @ on_both_axes(_TWO_PLACES, weight).T).unflatten(2, (4, 4))


class Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, kernel: int, *, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias)

    def pooled(self, features: Tensor) -> Tensor:
        """The convolution, then 2 x 2 averaging. For a 3 x 3 kernel that is a strided 4 x 4, at 4/9 of the work."""
        if not _is_large(features, self.weight):
            return functional.avg_pool2d(self(features), 2)
        return functional.conv2d(features, _spread(self.weight), self.bias, 2, 1)

    def enlarged(self, features: Tensor) -> Tensor:
        """Each pixel doubled, then the convolution. For a 3 x 3 kernel that is a transposed 4 x 4."""
        if not _is_large(features, self.weight):
            return self(functional.interpolate(features, scale_factor=2))
        return functional.conv_transpose2d(
            features, 4 * _spread(self.weight.flip(2, 3)).transpose(0, 1), self.bias, 2, 1
        )


def instance_norm(features: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    """`scale` and `shift` have a value for each channel, or a row of them for each sample."""
    count = len(features)
    if is_plain() or not features.is_cpu:
        features = functional.instance_norm(features)
        return (
            features if scale is None or shift is None else features * scale[..., None, None] + shift[..., None, None]
        )
    # On channels-last input, the batch-norm kernel is several times as fast as the instance-norm one.
    scales, shifts = ([None] * count if part is None else part.float().expand(count, -1) for part in (scale, shift))
    samples = [
        functional.batch_norm(sample, None, None, weight, bias, training=True)
        for sample, weight, bias in zip(features.split(1) if count > 1 else [features], scales, shifts, strict=True)
    ]
    return torch.cat(samples) if count > 1 else samples[0]


class InstanceNorm(nn.InstanceNorm2d):
    def forward(self, features: Tensor) -> Tensor:
        return instance_norm(features, self.weight, self.bias)
