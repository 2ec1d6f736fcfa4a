"""The networks of the quick recipe, which start from the input picture instead of from noise."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from stylecore.nets.generators import Architecture, Residual


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    # Zero padding shows a generator where the border is, and it learns to paint a frame there.
    return nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="reflect")


def _stage(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    # One group keeps the channels' levels relative to each other, and so the colours.
    return nn.Sequential(_convolution(inputs, outputs, stride), nn.GroupNorm(1, outputs), nn.ReLU(inplace=True))


def _block(width: int) -> nn.Module:
    return Residual(_stage(width, width), _convolution(width, width), nn.GroupNorm(1, width))


class Encoder(nn.Module):
    def __init__(self, width: int, blocks: nn.Module, channels: int) -> None:
        super().__init__()
        self.stem = _stage(channels, width)
        self.to_half = _stage(width, 2 * width, 2)
        self.to_quarter = nn.Sequential(_stage(2 * width, 4 * width, 2), blocks)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        full = self.stem(pictures)
        half = self.to_half(full)
        return [pictures, full, half, self.to_quarter(half)]


class Decoder(nn.Module):
    def __init__(self, width: int, blocks: nn.Module, channels: int) -> None:
        super().__init__()
        self.blocks = blocks
        self.to_half = _stage(4 * width, 2 * width)
        self.to_full = _stage(2 * width, width)
        self.doubled = nn.Upsample(scale_factor=2, mode="bilinear")
        self.head = _convolution(width, channels)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, pictures: Tensor, full: Tensor, half: Tensor) -> Tensor:
        features = self.blocks(features)
        for stage, skip in ((self.to_half, half), (self.to_full, full)):
            # Bilinear upsampling and a convolution leave no checkerboard.
            features = stage(self.doubled(features)) + skip
        return pictures + self.head(features)


QUICK = Architecture(Encoder, _block, Decoder, floats_per_pixel=9)


def head(widths: Sequence[int], kernel: int, stride: int, scores: int = 1) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [spectral_norm(nn.Conv2d(inputs, outputs, kernel, stride, 1)), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, spectral_norm(nn.Conv2d(widths[-1], scores, 3, 1, 1)))


class FeatureDiscriminator(nn.Module):
    """A PatchGAN on pixels, and a small head on each feature map of a frozen network."""

    def __init__(
        self, width: int, frozen: Callable[[Tensor], list[Tensor]], widths: Sequence[int], channels: int = 3
    ) -> None:
        super().__init__()
        self.frozen = frozen  # A function, so that its weights stay out of optimisers and checkpoints.
        self.heads = nn.ModuleList([head((channels, width, 2 * width, 4 * width), 4, 2)])
        self.heads.extend(head((inputs, 2 * width), 3, 1) for inputs in widths)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = [pictures, *self.frozen(pictures[:, :3])]
        return [judge(features) for judge, features in zip(self.heads, maps, strict=True)]
