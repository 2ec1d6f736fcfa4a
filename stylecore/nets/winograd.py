"""A 3 x 3 convolution with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3) (Lavin and Gray, 2016).

Tiles and kernels are transformed so that the convolution becomes 36 matrix products. Autograd gives both gradients at
the same saving. Tensors here are (sample, row, column, channel).
"""

from functools import cache
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

Matrix = tuple[tuple[float, ...], ...]

_TILES_AT_ONCE = 256
_LINE = 64
"""Tiles that meet packed kernels at a time. With another number, oneDNN may pack them again at each call."""
_GROUPED = ([0, 0], [1, 1], [1, 1], 36)
"""Padding, stride, dilation and groups."""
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


def _suits_onednn(values: Tensor) -> bool:
    """On processors with AVX-512 that are not Intel's, MKL's product runs at half the speed of oneDNN's."""
    return values.dtype == torch.float32 and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _times(left: Tensor, right: Tensor) -> Tensor:
    if not _suits_onednn(left):
        return left @ right
    if left.ndim == 3:
        return torch.stack(list(map(_times, left.contiguous(), right)))
    return torch.ops.mkldnn._linear_pointwise(left, right.mT, None, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        wanted = context.needs_input_grad
        context.save_for_backward(left if wanted[1] else None, right if wanted[0] else None)
        return _times(left, right)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = context.saved_tensors
        return (
            None if right is None else _Product.apply(gradient, right.mT),
            None if left is None else _Product.apply(left.mT, gradient),
        )


class Mixed(torch.autograd.Function):
    """The product with a constant matrix. It saves no tensor for autograd to free, so many passes can share it."""

    @staticmethod
    def forward(context: Any, values: Tensor, matrix: Tensor) -> Tensor:
        context.matrix = matrix
        return values @ matrix

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient @ context.matrix.T, None


class Kernels(torch.autograd.Function):
    """A convolution's weight as (36, output, input). It too saves nothing."""

    @staticmethod
    def forward(context: Any, weight: Tensor) -> Tensor:
        return _times(on_both_axes(_KERNEL, weight), weight.reshape(-1, 9).T).view(36, *weight.shape[:2])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        mixed = _Product.apply(on_both_axes(_KERNEL, gradient).T, gradient.flatten(1))
        return mixed.T.reshape(*gradient.shape[1:], 3, 3)


def pays(features: Tensor, weight: Tensor, *, learns: bool) -> bool:
    """The transforms cost as much for few channels as for many, and the kernels' are as dear for few tiles."""
    (count, inputs, height, width), outputs = features.shape, len(weight)
    tiles, channels = count * (height // 4) * (width // 4), 2 * inputs * outputs / (inputs + outputs)
    if learns or (features.requires_grad and torch.is_grad_enabled()):
        return channels >= 160 and tiles >= (max(inputs, outputs) / 2 if learns else 32)
    return channels >= 128 and tiles >= 16


def _cells(padded: Tensor, kernels: Tensor) -> Tensor:
    """As (sample, tile row, row, tile column, column, channel)."""
    tiles = _Tiles.apply(padded)
    _, _, count, rows, columns, inputs = tiles.shape
    tiles = _Product.apply(on_both_axes(_TILE, tiles), tiles.view(36, -1))
    products = _Product.apply(tiles.view(36, -1, inputs), kernels.mT)
    cells = _Product.apply(on_both_axes(_RESULT, tiles), products.view(36, -1))
    return cells.view(4, 4, count, rows, columns, -1).permute(2, 3, 0, 4, 1, 5)


def packing_pays(features: Tensor) -> bool:
    """For frozen weights: packing them costs what three passes gain."""
    return _suits_onednn(features) and (features.shape[2] // 4) * (features.shape[3] // 4) >= 3 * _LINE // 4


def packed(weight: Tensor) -> Tensor:
    """The transformed kernels as one grouped 1 x 1 convolution, in the order in which oneDNN reads them."""
    kernels, shape = Kernels.apply(weight).flatten(0, 1)[..., None, None], [4, 36 * weight.shape[1], 1, _LINE]
    return torch.ops.mkldnn._reorder_convolution_weight(kernels, *_GROUPED, shape)


def _packed_cells(padded: Tensor, kernels: Tensor) -> Tensor:
    tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(0, 1, 2, 4, 5, 3)
    count, rows, columns, _, _, inputs = tiles.shape
    used = count * rows * columns
    lines = tiles.new_empty(used + -used % _LINE, 36, inputs)
    torch.bmm(on_both_axes(_TILE, tiles).expand(used, -1, -1), tiles.reshape(used, 36, inputs), out=lines[:used])
    lines[used:] = 0
    lines = lines.view(-1, 1, _LINE, 36 * inputs).permute(0, 3, 1, 2)
    products = torch.ops.mkldnn._convolution_pointwise(lines, kernels, None, *_GROUPED, "none", [], "")
    products = products.permute(0, 2, 3, 1).reshape(-1, 36, len(kernels) // 36)[:used]
    cells = torch.bmm(on_both_axes(_RESULT, tiles).expand(used, -1, -1), products)
    return cells.view(count, rows, columns, 4, 4, -1).transpose(2, 3)


def convolve(features: Tensor, kernels: Tensor, bias: Tensor | None, padding_mode: str) -> Tensor:
    """With padding 1, from and to PyTorch's order of axes."""
    (count, _, height, width), outputs = features.shape, len(kernels) // 36 if kernels.is_mkldnn else kernels.shape[1]
    rows, columns = -(-height // 4), -(-width // 4)
    margins = (1, 1 + -width % 4, 1, 1 + -height % 4)
    features = features.contiguous(memory_format=torch.channels_last)
    padded = functional.pad(features, margins, "constant" if padding_mode == "zeros" else padding_mode).permute(
        0, 2, 3, 1
    )
    if torch.is_grad_enabled() and (features.requires_grad or kernels.requires_grad):
        maps = _cells(padded, kernels).reshape(count, 4 * rows, 4 * columns, outputs)
        maps = maps if bias is None else maps + bias
    else:  # In bands, whose transforms stay in the processor's cache.
        maps, band = padded.new_empty(count, rows, 4, columns, 4, outputs), max(1, _TILES_AT_ONCE // columns)
        for sample, top in product(range(count), range(0, rows, band)):
            part = padded[sample : sample + 1, 4 * top : 4 * (top + band) + 2]
            cells = (_packed_cells if kernels.is_mkldnn else _cells)(part, kernels)
            torch.add(cells, 0 if bias is None else bias, out=maps[sample : sample + 1, top : top + band])
        maps = maps.view(count, 4 * rows, 4 * columns, outputs)
    return maps[:, :height, :width].permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
