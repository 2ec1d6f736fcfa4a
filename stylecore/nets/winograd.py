"""A 3 x 3 convolution with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

Tiles and kernels are transformed so that the convolution becomes 36 matrix products. Autograd gives both gradients at
the same saving. Tensors here are (sample, row, column, channel).
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Matrix = tuple[tuple[float, ...], ...]

_TILE: Matrix = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_KERNEL: Matrix = (
    (1 / 4, 0, 0),
    (-1 / 6, -1 / 6, -1 / 6),
    (-1 / 6, 1 / 6, -1 / 6),
    (1 / 24, 1 / 12, 1 / 6),
    (1 / 24, -1 / 12, 1 / 6),
    (0, 0, 1),
)
_RESULT: Matrix = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))


@cache
def _squared(matrix: Matrix, dtype: torch.dtype, device: torch.device) -> Tensor:
    with torch.inference_mode(False):
        one_axis = torch.tensor(matrix, dtype=torch.float64)
        return torch.kron(one_axis, one_axis).to(device, dtype)


def on_both_axes(matrix: Matrix, like: Tensor) -> Tensor:
    """The matrix that applies `matrix` to the rows and the columns of a flattened tile."""
    return _squared(matrix, like.dtype, like.device)


class _Tiles(torch.autograd.Function):
    """Overlapping 6 x 6 tiles, 4 apart, as (6, 6, sample, tile row, tile column, channel)."""

    @staticmethod
    def forward(context: Any, maps: Tensor) -> Tensor:
        return maps.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3).contiguous()

    @staticmethod
    def backward(context: Any, tiles: Tensor) -> Tensor:
        return _Overlaid.apply(tiles)


class _Overlaid(torch.autograd.Function):
    """The transpose of `_Tiles`, in four strided additions, where that of `unfold` takes far longer."""

    @staticmethod
    def forward(context: Any, tiles: Tensor) -> Tensor:
        _, _, count, rows, columns, channels = tiles.shape
        cells, tiles = tiles.new_empty(count, rows + 1, 4, columns + 1, 4, channels), tiles.permute(2, 3, 0, 4, 1, 5)
        cells[:, :-1, :, :-1] = tiles[:, :, :4, :, :4]
        cells[:, -1], cells[:, :, :, -1] = 0, 0
        cells[:, 1:, :2, :-1] += tiles[:, :, 4:, :, :4]
        cells[:, :-1, :, 1:, :2] += tiles[:, :, :4, :, 4:]
        cells[:, 1:, :2, 1:, :2] += tiles[:, :, 4:, :, 4:]
        return cells.view(count, 4 * rows + 4, 4 * columns + 4, channels)[:, :-2, :-2]

    @staticmethod
    def backward(context: Any, maps: Tensor) -> Tensor:
        return _Tiles.apply(maps)


def transformed(weight: Tensor) -> Tensor:
    """A convolution's weight as (36, input, output)."""
    outputs, inputs = weight.shape[:2]
    return (on_both_axes(_KERNEL, weight) @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, inputs, outputs)


def convolve(features: Tensor, kernels: Tensor, bias: Tensor | None, padding_mode: str) -> Tensor:
    """With padding 1, from and to PyTorch's order of axes. `kernels` is the `transformed` weight."""
    count, inputs, height, width = features.shape
    margins = (1, 1 + -width % 4, 1, 1 + -height % 4)
    features = features.contiguous(memory_format=torch.channels_last)
    padded = functional.pad(features, margins, "constant" if padding_mode == "zeros" else padding_mode)
    tiles = _Tiles.apply(padded.permute(0, 2, 3, 1))
    rows, columns = tiles.shape[3:5]
    products = torch.bmm((on_both_axes(_TILE, tiles) @ tiles.view(36, -1)).view(36, -1, inputs), kernels)
    cells = (on_both_axes(_RESULT, tiles) @ products.view(36, -1)).view(4, 4, count, rows, columns, -1)
    maps = cells.permute(2, 3, 0, 4, 1, 5).reshape(count, 4 * rows, 4 * columns, -1)[:, :height, :width]
    return (maps if bias is None else maps + bias).permute(0, 3, 1, 2)
