"""Running a generator on a picture of any size, a strip of rows at a time, with the whole picture's result.

The network's own code runs on `Rows`, which compute nothing until some are read. A norm reads all of its input once
for the statistics. Only the coarsest maps are kept, two at once and in 16 bits; finer ones are recomputed.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor, nn

from stylecore.console import progress
from stylecore.nets.generators import SIZE_MULTIPLE, GeneratorPair, Residual


@dataclass(frozen=True)
class Rows:
    height: int
    read: Callable[[int, int], Tensor]
    """From a first row to before a last, as (1, channel, row, column)."""

    def __add__(self, other: Self) -> Self:
        return replace(self, read=lambda first, last: self.read(first, last) + other.read(first, last))


class _Store:
    """A coarse map in half precision. Each strip is centred and scaled by itself, so that no norm magnifies that.

    It is allocated once and whole: small tensors that outlive a strip's large ones would leave gaps as large.
    """

    def __init__(self, like: Tensor, height: int, step: int) -> None:
        _, channels, _, width = like.shape
        self.step, self.levels = step, like.new_empty(-(-height // step), 2, 1, channels, 1, 1)
        self.values = like.new_empty(1, height, width, channels, dtype=torch.float16).permute(0, 3, 1, 2)

    def write(self, number: int, strip: Tensor, mean: Tensor, variance: Tensor) -> None:
        self.levels[number] = torch.stack([mean, spread := variance.sqrt() + 1e-12])
        self.values[:, :, number * self.step : (number + 1) * self.step] = (strip - mean).div_(spread)

    def read(self, first: int, last: int) -> Tensor:
        rows = self.values[:, :, first:last].float()
        for number in range(first // self.step, (last - 1) // self.step + 1):
            (mean, spread), top = self.levels[number], number * self.step - first
            rows[:, :, max(0, top) : top + self.step].mul_(spread).add_(mean)
        return rows


class _Layer(nn.Module):
    def __init__(self, run: Callable[[Rows], Rows]) -> None:
        super().__init__()
        self.forward = run


class _Runner:
    def __init__(self, height: int, step: int, advance: Callable[[float], None]) -> None:
        self.coarsest, self.step, self.advance = height // SIZE_MULTIPLE, step, advance
        self.stores: list[_Store] = []
        self.pinned: _Store | None = None

    def strips(self, rows: Rows) -> Iterator[Tensor]:
        for top in range(0, rows.height, self.step):
            yield rows.read(top, last := min(top + self.step, rows.height))
            self.advance((last - top) / rows.height)

    def adapted(self, module: nn.Module) -> nn.Module:
        if isinstance(module, nn.InstanceNorm2d | nn.GroupNorm):
            return _Layer(lambda rows: self._normalised(module, rows))
        if isinstance(module, Residual):
            branch = self.adapted(nn.Sequential(*module))
            return _Layer(lambda rows: self._residual(branch, rows))
        if not module._modules and not isinstance(module, nn.Sequential):
            return _Layer(lambda rows: _local(module, rows))
        twin = copy.copy(module)
        twin._modules = {name: self.adapted(child) for name, child in module.named_children()}
        return twin

    def _scanned(self, rows: Rows) -> tuple[Rows, Tensor, Tensor]:
        """The same rows, stored if they are coarse, with each channel's mean and mean square."""
        store, held, moments = None, None, torch.zeros((), dtype=torch.float64)
        for number, strip in enumerate(self.strips(rows)):
            mean = strip.mean((2, 3), keepdim=True)
            variance = (strip - mean).square_().mean((2, 3), keepdim=True)
            share = strip.shape[2] / rows.height
            moments = moments + share * torch.stack([mean.double(), variance + mean.double() ** 2])
            if rows.height == self.coarsest:
                store = store or self._free_store(strip)
                if held:  # One strip late, since it may overwrite the map that this strip has just read a row of.
                    store.write(*held)
                held = number, strip, mean, variance
        if store and held:
            store.write(*held)
        return rows if store is None else Rows(rows.height, store.read), moments[0], moments[1]

    def _free_store(self, like: Tensor) -> _Store:
        """The coarse layers are a chain: each map can take the last one's place, unless a residual block needs that."""
        free = [store for store in self.stores if store is not self.pinned]
        store = free[-1] if free else _Store(like, self.coarsest, self.step)
        self.stores = [*(other for other in self.stores if other is not store), store]
        return store

    def _normalised(self, norm: nn.InstanceNorm2d | nn.GroupNorm, rows: Rows) -> Rows:
        rows, mean, square = self._scanned(rows)
        if isinstance(norm, nn.GroupNorm):
            assert norm.num_groups == 1
            mean, square = mean.mean(1, keepdim=True), square.mean(1, keepdim=True)
        scale = (square - mean**2 + norm.eps).rsqrt().float()
        centre, shift = mean.float(), torch.zeros_like(scale)
        if norm.affine:
            scale, shift = scale * norm.weight[:, None, None], norm.bias[:, None, None]
        return replace(rows, read=lambda first, last: (rows.read(first, last) - centre).mul_(scale).add_(shift))

    def _residual(self, branch: nn.Module, rows: Rows) -> Rows:
        self.pinned = self.stores[-1]
        total = self._scanned(rows + branch(rows))[0]
        self.pinned = None
        return total


def _local(layer: nn.Module, rows: Rows) -> Rows:
    """A layer that reads a few rows around each. It runs with that margin, which its own padding spoils."""
    up, down, margin = 1, 1, 0
    if isinstance(layer, nn.ConvTranspose2d | nn.Upsample):
        up, margin = 2, 1
    elif isinstance(layer, nn.Conv2d):
        down = layer.stride[0]
        margin = -(-(layer.kernel_size[0] // 2) // down) * down
    else:
        assert isinstance(layer, nn.ReLU | nn.Tanh | nn.Identity), f"{layer} is not known to be local"

    def read(first: int, last: int) -> Tensor:
        top, bottom = max(0, first * down // up - margin), min(rows.height, -(-last * down // up) + margin)
        return layer(rows.read(top, bottom))[:, :, first - top * up // down : last - top * up // down]

    return Rows(rows.height * up // down, read)


def in_strips(generators: GeneratorPair, picture: Rows, target: int, step: int) -> Iterator[Tensor]:
    """The translation, `step` rows at a time, of a picture whose sides are multiples of SIZE_MULTIPLE."""
    parts = [own[target % len(own)] for own in (generators.encoders, generators.transfers, generators.decoders)]
    passes = 1 + sum(
        isinstance(m, nn.InstanceNorm2d | nn.GroupNorm | Residual) for part in parts for m in part.modules()
    )
    with progress("In strips", passes * picture.height) as advance:
        runner = _Runner(picture.height, step, lambda share: advance(round(share * picture.height)))
        twin = runner.adapted(generators)
        assert isinstance(twin, GeneratorPair)
        yield from runner.strips(twin.unpadded(picture, target))
