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
    """Each strip is centred and scaled by itself, so that half precision costs nothing that a norm could magnify."""

    def __init__(self, step: int) -> None:
        self.step = step
        self.strips: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def add(self, number: int, strip: Tensor, mean: Tensor, variance: Tensor) -> None:
        spread = variance.sqrt() + 1e-12
        self.strips[number] = (strip - mean).div_(spread).half(), mean, spread

    def read(self, first: int, last: int) -> Tensor:
        parts = []
        for number in range(first // self.step, (last - 1) // self.step + 1):
            (values, mean, spread), top = self.strips[number], number * self.step
            parts.append(values[:, :, max(0, first - top) : last - top].float().mul_(spread).add_(mean))
        return torch.cat(parts, 2)


class _Layer(nn.Module):
    def __init__(self, run: Callable[[Rows], Rows]) -> None:
        super().__init__()
        self.forward = run


class _Runner:
    def __init__(self, height: int, step: int, advance: Callable[[float], None]) -> None:
        self.coarsest, self.step, self.advance = height // SIZE_MULTIPLE, step, advance
        self.stores: list[_Store] = []
        self.pinned: list[_Store] = []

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
        store, moments = _Store(self.step), []
        spent = [old for old in self.stores if old not in self.pinned]
        for number, strip in enumerate(self.strips(rows)):
            mean = strip.mean((2, 3), keepdim=True)
            variance = (strip - mean).square_().mean((2, 3), keepdim=True)
            moments.append(torch.stack([mean.double(), variance + mean.double() ** 2]) * (strip.shape[2] / rows.height))
            if rows.height == self.coarsest:
                store.add(number, strip, mean, variance)
                # The coarse layers are a chain, so what led here is not read again, except by an open residual block.
                for old in spent:
                    old.strips.pop(number - 1, None)
        if store.strips:
            for old in spent:
                old.strips.clear()
            self.stores.append(store)
            rows = Rows(rows.height, store.read)
        mean, square = torch.stack(moments).sum(0)
        return rows, mean, square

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
        self.pinned = self.stores[-1:]
        total = rows + branch(rows)
        self.pinned = []
        return self._scanned(total)[0]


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
