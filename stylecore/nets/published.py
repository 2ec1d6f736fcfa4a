"""CycleGAN's networks as published (Zhu, Park, Isola and Efros, 2017)."""

from torch import Tensor, nn

from stylecore.nets.generators import Architecture, Residual
from stylecore.nets.layers import Conv, InstanceNorm


def _initialised(layer: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    assert layer.bias is not None
    nn.init.normal_(layer.weight, 0, 0.02)
    nn.init.zeros_(layer.bias)
    return layer


def _reflected(inputs: int, outputs: int, kernel: int) -> nn.Module:
    return _initialised(Conv(inputs, outputs, kernel, padding_mode="reflect"))


def _normalised(layer: nn.Module, width: int) -> nn.Module:
    return nn.Sequential(layer, InstanceNorm(width), nn.ReLU(inplace=True))


def _block(width: int) -> nn.Module:
    return Residual(_normalised(_reflected(width, width, 3), width), _reflected(width, width, 3), InstanceNorm(width))


class Encoder(nn.Module):
    def __init__(self, width: int, blocks: nn.Module, channels: int) -> None:
        super().__init__()
        downs = [_normalised(_initialised(nn.Conv2d(w, 2 * w, 3, 2, 1)), 2 * w) for w in (width, 2 * width)]
        self.layers = nn.Sequential(_normalised(_reflected(channels, width, 7), width), *downs, blocks)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [self.layers(pictures)]


def _decoder(width: int, blocks: nn.Module, channels: int) -> nn.Module:
    ups = [_normalised(_initialised(nn.ConvTranspose2d(2 * w, w, 3, 2, 1, 1)), w) for w in (2 * width, width)]
    return nn.Sequential(blocks, *ups, _reflected(width, channels, 7), nn.Tanh())


PUBLISHED = Architecture(Encoder, _block, _decoder, floats_per_pixel=5)


def _patch_stage(width: int, stride: int) -> list[nn.Module]:
    return [_initialised(nn.Conv2d(width, 2 * width, 4, stride, 1)), InstanceNorm(2 * width), nn.LeakyReLU(0.2)]


def patch_stages(width: int, channels: int) -> list[nn.Module]:
    """The PatchGAN's three strided stages."""
    first = [_initialised(nn.Conv2d(channels, width, 4, 2, 1)), nn.LeakyReLU(0.2)]
    return [*first, *_patch_stage(width, 2), *_patch_stage(2 * width, 2)]


def patch_scorer(width: int) -> list[nn.Module]:
    return [*_patch_stage(width, 1), _initialised(nn.Conv2d(2 * width, 1, 4, 1, 1))]


class PatchGan(nn.Module):
    """Scores overlapping 70-pixel patches. Like every discriminator, it returns one score map per head."""

    def __init__(self, width: int, channels: int = 3) -> None:
        super().__init__()
        self.layers = nn.Sequential(*patch_stages(width, channels), *patch_scorer(4 * width))

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [self.layers(pictures)]
