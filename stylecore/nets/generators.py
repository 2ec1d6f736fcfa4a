"""Generators in three parts, so that two directions can share the outer ones.

An encoder returns its feature maps, coarsest last. Transfer blocks change that last map. A decoder reads both.
"""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

SIZE_MULTIPLE = 4


def padded(pictures: Tensor) -> Tensor:
    """To a size that halves twice, and then leaves the two pixels each way that the residual blocks need."""
    bottom, right = (max(-side % SIZE_MULTIPLE, 2 * SIZE_MULTIPLE - side) for side in pictures.shape[-2:])
    return functional.pad(pictures, (0, right, 0, bottom), mode="replicate") if bottom or right else pictures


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

    def forward(self, pictures: Tensor, target: int) -> Tensor:
        """Translates pictures of any size to domain 0 or 1."""
        height, width = pictures.shape[-2:]
        copy = target % len(self.encoders)
        *finer, coarsest = self.encoders[copy](padded(pictures))
        return self.decoders[copy](self.transfers[target](coarsest), *finer)[..., :height, :width]
