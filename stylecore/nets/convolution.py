"""A direct convolution, with faster routes for the few channels of a picture."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight

_FEW_CHANNELS, _MANY_PIXELS = 4, 4096


def _to_few(features: Tensor, weight: Tensor, margin: int) -> Tensor:
    """Three outputs leave most of a vector unit idle. Here each row of the kernel is an output, and rows are summed."""
    outputs, inputs, side, _ = weight.shape
    rows = functional.conv2d(features, weight.permute(2, 0, 1, 3).reshape(-1, inputs, 1, side), None, 1, margin)
    height, parts = rows.shape[2] - side + 1, rows.contiguous().split(outputs, 1)
    total = sum((part[:, :, row : row + height] for row, part in enumerate(parts[1:], 1)), parts[0][:, :, :height])
    return total.contiguous(memory_format=torch.channels_last)


class _FromFew(torch.autograd.Function):
    """A convolution of a picture, whose gradient for that picture is a convolution to few channels."""

    @staticmethod
    def forward(context: Any, pictures: Tensor, weight: Tensor, bias: Tensor | None, margin: int) -> Tensor:
        context.save_for_backward(pictures, weight)
        context.margin = margin
        return functional.conv2d(pictures, weight, bias, 1, margin)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (pictures, weight), margin = context.saved_tensors, context.margin
        return (
            _to_few(gradient, weight.flip(2, 3).transpose(0, 1), weight.shape[2] - 1 - margin),
            conv2d_weight(pictures, weight.shape, gradient, 1, margin) if context.needs_input_grad[1] else None,
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
        )


def convolved(features: Tensor, weight: Tensor, bias: Tensor | None, stride: int, margin: int) -> Tensor:
    outputs, inputs, side, _ = weight.shape
    if stride == 1 and side > 1 and max(outputs, inputs) >= 32 and features.numel() // inputs >= _MANY_PIXELS:
        if outputs <= _FEW_CHANNELS:
            result = _to_few(features, weight, margin)
            return result if bias is None else result + bias[:, None, None]
        if inputs <= _FEW_CHANNELS and features.requires_grad:
            return _FromFew.apply(features, weight, bias, margin)
    return functional.conv2d(features, weight, bias, stride, margin)
