"""Generators in three parts, so that two directions can share the outer ones.

An encoder returns its feature maps, coarsest last. Transfer blocks change that last map. A decoder reads both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.layers import is_plain

SIZE_MULTIPLE = 4
Maps = TypeVar("Maps")


def margins(height: int, width: int) -> list[int]:
    """To a size that halves twice, and then leaves the two pixels each way that the residual blocks need."""
    return [max((side + 3) // SIZE_MULTIPLE, 2) * SIZE_MULTIPLE - side for side in (height, width)]


def padded(pictures: Tensor) -> Tensor:
    below, right = margins(*pictures.shape[-2:])
    if torch.compiler.is_exporting() or below or right:
        return functional.pad(pictures, (0, right, 0, below), mode="replicate")
    return pictures


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


@dataclass(frozen=True)
class Architecture:
    """The parts of a generator. Encoder and decoder take the base width, their blocks and the channels."""

    encoder: Callable[[int, nn.Module, int], nn.Module]
    block: Callable[[int], nn.Module]
    decoder: Callable[[int, nn.Module, int], nn.Module]
    floats_per_pixel: int
    """Peak memory of a translation, per pixel and unit of base width."""


class GeneratorPair(nn.Module):
    """Both directions between two domains. The outer thirds of the residual blocks go with the outer parts."""

    def __init__(self, architecture: Architecture, width: int, blocks: int, *, shared: bool, channels: int = 3) -> None:
        super().__init__()

        def stack(count: int) -> nn.Module:
            return nn.Sequential(*(architecture.block(4 * width) for _ in range(count)))

        outer, copies = blocks // 3, 1 if shared else 2
        self.encoders = nn.ModuleList(architecture.encoder(width, stack(outer), channels) for _ in range(copies))
        self.transfers = nn.ModuleList(stack(blocks - 2 * outer) for _ in range(2))
        self.decoders = nn.ModuleList(architecture.decoder(width, stack(outer), channels) for _ in range(copies))
        self.bytes_per_pixel = 4 * architecture.floats_per_pixel * width
        self.stored_bytes_per_pixel = 32 + width
        """In strips."""

    def forward(self, pictures: Tensor, target: int) -> Tensor:
        """Translates pictures of any size to domain 0 or 1."""
        return self.unpadded(padded(pictures), target)[..., : pictures.shape[2], : pictures.shape[3]]

    def unpadded(self, pictures: Maps, target: int) -> Maps:
        return self._decoded(self.encoders[target % len(self.encoders)](pictures), target)

    def both(self, pictures: Tensor) -> list[Tensor]:
        """Translates to each domain, with one pass of an encoder that the two share."""
        if len(self.encoders) > 1 or is_plain():
            return [self(pictures, target) for target in (0, 1)]
        encoded = self.encoders[0](padded(pictures))
        return [self._decoded(encoded, target)[..., : pictures.shape[2], : pictures.shape[3]] for target in (0, 1)]

    def _decoded(self, encoded: Sequence[Maps], target: int) -> Maps:
        *finer, coarsest = encoded
        return self.decoders[target % len(self.decoders)](self.transfers[target](coarsest), *finer)
