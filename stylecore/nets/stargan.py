"""StarGAN v2's networks (Choi, Uh, Yoo and Ha, 2020). Parameters have the names of the official checkpoints."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.layers import Conv, InstanceNorm, instance_norm

Convolution = Callable[[int, int], nn.Module]
CONVOLUTION: Convolution = partial(Conv, kernel=3)
Skips = Literal["none", "high_pass", "quick"]
_HIGH_PASS_LEVELS = 3


def _active(features: Tensor) -> Tensor:
    return functional.leaky_relu(features, 0.2)


def initialise(network: nn.Module) -> None:
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)


@dataclass(frozen=True)
class Shape:
    size: int
    width: int
    max_width: int
    style: int
    domains: int

    def widths(self, halvings: int) -> list[int]:
        return [min(self.width << level, max(self.width, self.max_width)) for level in range(halvings + 1)]

    def halvings_to(self, side: int) -> int:
        return (self.size // side).bit_length() - 1


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, convolution: Convolution, *, norm: bool, halves: bool) -> None:
        super().__init__()
        self.halves = halves
        self.conv1, self.conv2 = convolution(inputs, inputs), convolution(inputs, outputs)
        self.norm1, self.norm2 = (InstanceNorm(inputs, affine=True) if norm else nn.Identity() for _ in range(2))
        self.conv1x1 = Conv(inputs, outputs, 1, bias=False) if inputs != outputs else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        first: Callable[[Tensor], Tensor] = self.conv1.pooled if self.halves else self.conv1  # type: ignore[assignment]
        main = self.conv2(_active(self.norm2(first(_active(self.norm1(features))))))
        # Pooling before the 1 x 1 convolution gives what pooling after it does.
        return (main + self.conv1x1(functional.avg_pool2d(features, 2) if self.halves else features)) / math.sqrt(2)


class AdaIN(nn.Module):
    def __init__(self, style: int, width: int) -> None:
        super().__init__()
        self.fc = nn.Linear(style, 2 * width)

    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        scale, shift = self.fc(style).chunk(2, 1)
        return instance_norm(features, 1 + scale, shift)


class StyledBlock(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, style: int, convolution: Convolution, *, doubles: bool, shortcut: bool
    ) -> None:
        super().__init__()
        self.doubles, self.shortcut = doubles, shortcut
        self.conv1, self.conv2 = convolution(inputs, outputs), convolution(outputs, outputs)
        self.norm1, self.norm2 = AdaIN(style, inputs), AdaIN(style, outputs)
        # The high-pass checkpoint holds these weights too, and never uses them.
        self.conv1x1 = Conv(inputs, outputs, 1, bias=False) if inputs != outputs else nn.Identity()

    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        first: Callable[[Tensor], Tensor] = self.conv1.enlarged if self.doubles else self.conv1  # type: ignore[assignment]
        main = first(functional.leaky_relu_(self.norm1(features, style), 0.2))
        main = self.conv2(functional.leaky_relu_(self.norm2(main, style), 0.2))
        if not self.shortcut:
            return main
        shortcut = self.conv1x1(features)
        return main.add_(functional.interpolate(shortcut, scale_factor=2) if self.doubles else shortcut).mul_(0.5**0.5)


@dataclass(frozen=True)
class Encoding:
    """What the generator keeps of a picture, whatever the style."""

    features: Tensor
    skips: dict[int, Tensor]
    """What is added after a decoder block, by its position; after the last layer, at -1."""


def _high_pass(features: Tensor) -> Tensor:
    """The depthwise kernel with 8 in the centre and -1 around it."""
    return 9 * (features - functional.avg_pool2d(features, 3, 1, 1))


def _detail(pictures: Tensor) -> Tensor:
    coarse = functional.avg_pool2d(pictures, 5, 4, 2, count_include_pad=False)
    return pictures - functional.interpolate(coarse, scale_factor=4, mode="bilinear")


class Generator(nn.Module):
    """With `skips="quick"`, the source's fine detail goes straight to the output, and only the rest is learnt."""

    def __init__(self, shape: Shape, skips: Skips, middle: Convolution = CONVOLUTION) -> None:
        super().__init__()
        self.skips, self.halvings = skips, max(1, shape.halvings_to(8 if skips != "none" else 16))
        widths = shape.widths(self.halvings)
        styled = partial(StyledBlock, style=shape.style, shortcut=skips != "high_pass")
        self.from_rgb = Conv(3, widths[0], 3)
        self.encode = nn.ModuleList(Block(*pair, CONVOLUTION, norm=True, halves=True) for pair in pairwise(widths))
        self.encode.extend(Block(widths[-1], widths[-1], middle, norm=True, halves=False) for _ in range(2))
        self.decode = nn.ModuleList(styled(widths[-1], widths[-1], convolution=middle, doubles=False) for _ in range(2))
        self.decode.extend(styled(*pair, convolution=CONVOLUTION, doubles=True) for pair in pairwise(widths[::-1]))
        # The last norm would undo the style's say in brightness and colour, which a short run cannot win back.
        norm = nn.Identity() if skips == "quick" else InstanceNorm(widths[0], affine=True)
        self.to_rgb = nn.Sequential(norm, nn.LeakyReLU(0.2), Conv(widths[0], 3, 1))

    @torch.no_grad()
    def start_gently(self) -> None:
        """Scales down the first output and the styles' first effect, which would drown the source's detail."""
        for layer in (self.to_rgb[-1], *(module.fc for module in self.modules() if isinstance(module, AdaIN))):
            layer.get_parameter("weight").mul_(0.2)

    def encoded(self, pictures: Tensor, masks: Sequence[Tensor] = ()) -> Encoding:
        """`masks` are the high-pass variant's full and reduced one."""
        features, skips = self.from_rgb(pictures), {-1: _detail(pictures)} if self.skips == "quick" else {}
        for level, block in enumerate(self.encode):
            height = self.halvings - level  # In doublings above the middle blocks.
            if self.skips == "high_pass" and 2 <= height < 2 + _HIGH_PASS_LEVELS:
                mask = functional.interpolate(masks[height > 2], features.shape[-2:], mode="bilinear")
                skips[height + 1] = _high_pass(mask * features)
            elif self.skips == "quick" and level > 0 and height > 0:
                skips[height + 1] = instance_norm(features)
            features = block(features)
        return Encoding(features, skips)

    def forward(self, encoding: Encoding, style: Tensor) -> Tensor:
        features = encoding.features
        for position, block in enumerate(self.decode):
            features = block(features, style)
            if position in encoding.skips:
                features = features + encoding.skips[position]
        pictures = self.to_rgb(features)
        return pictures + encoding.skips[-1] if -1 in encoding.skips else pictures


def of_domain(per_domain: Tensor, domains: Tensor) -> Tensor:
    """From (sample, domain, ...), each sample's own."""
    return per_domain[torch.arange(domains.shape[0], device=domains.device), domains]


def _perceptron(*widths: int) -> list[nn.Module]:
    return [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]


class Mapping(nn.Module):
    def __init__(self, shape: Shape, latent: int) -> None:
        super().__init__()
        hidden = [shape.max_width] * 4
        self.shared = nn.Sequential(*_perceptron(latent, *hidden))
        self.unshared = nn.ModuleList(
            nn.Sequential(*_perceptron(*hidden, shape.style)[:-1]) for _ in range(shape.domains)
        )

    def forward(self, latents: Tensor, domains: Tensor) -> Tensor:
        shared = self.shared(latents)
        return of_domain(torch.stack([head(shared) for head in self.unshared], 1), domains)


def _trunk(shape: Shape, convolution: Convolution) -> list[nn.Module]:
    widths = shape.widths(shape.halvings_to(4))
    blocks = (Block(*pair, convolution, norm=False, halves=True) for pair in pairwise(widths))
    last = nn.Conv2d(widths[-1], widths[-1], 4)
    return [Conv(3, widths[0], 3), *blocks, nn.LeakyReLU(0.2), last, nn.LeakyReLU(0.2)]


class StyleEncoder(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shared = nn.Sequential(*_trunk(shape, CONVOLUTION))
        width = shape.widths(shape.halvings_to(4))[-1]
        self.unshared = nn.ModuleList(nn.Linear(width, shape.style) for _ in range(shape.domains))

    def forward(self, pictures: Tensor, domains: Tensor) -> Tensor:
        shared = self.shared(pictures).flatten(1)
        return of_domain(torch.stack([head(shared) for head in self.unshared], 1), domains)


class Discriminator(nn.Module):
    """Returns one logit map for each head. The quick recipe adds a head on each feature map of a frozen network."""

    def __init__(self, shape: Shape, convolution: Convolution = CONVOLUTION) -> None:
        super().__init__()
        width = shape.widths(shape.halvings_to(4))[-1]
        self.main = nn.Sequential(*_trunk(shape, convolution), Conv(width, shape.domains, 1))

    def forward(self, pictures: Tensor, domains: Tensor) -> list[Tensor]:
        return [of_domain(self.main(pictures), domains)]


class FeatureJudges(nn.Module):
    def __init__(self, main: Discriminator, frozen: Callable[[Tensor], list[Tensor]], heads: nn.ModuleList) -> None:
        super().__init__()
        self.main, self.frozen, self.heads = main, frozen, heads

    def forward(self, pictures: Tensor, domains: Tensor) -> list[Tensor]:
        maps = zip(self.heads, self.frozen(pictures), strict=True)
        return [*self.main(pictures, domains), *(of_domain(head(features), domains) for head, features in maps)]
