"""Networks on a picture and its garment's masks: three colour channels, then masks in [-1, 1].

A mask that is -1 everywhere is an absent instance.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from stylecore.nets import published, quick
from stylecore.nets.generators import GeneratorPair, padded

_SHARPNESS = 3
_SKIN = (0.45, 0.1, -0.1)
"""A middle skin tone, from which the painter starts where cloth is removed."""


def union(masks: Tensor) -> Tensor:
    return masks.amax(1, keepdim=True)


def _present(masks: Tensor) -> Tensor:
    return masks.amax((2, 3), keepdim=True) > -1


def _binary(scores: Tensor) -> Tensor:
    """Exactly -1 or 1, like a real mask, with the gradient of a smooth step."""
    smooth = (_SHARPNESS / 2 * scores).tanh()
    return torch.where(scores > 0, 1.0, -1.0) + (smooth - smooth.detach())


def _with_coordinates(maps: Tensor) -> Tensor:
    """A hem's place on the figure is what tells garments apart."""
    axes = [
        torch.arange(side, device=maps.device) * 2 / torch.full((), max(side - 1, 1), device=maps.device) - 1
        for side in maps.shape[-2:]
    ]
    grid = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(maps.shape[0], -1, -1, -1)
    return torch.cat([maps, grid], 1).contiguous(memory_format=torch.channels_last)


def _blurred(maps: Tensor, side: int) -> Tensor:
    for kernel in ((side, 1), (1, side)):
        maps = functional.avg_pool2d(
            functional.pad(maps, [k // 2 for k in kernel[::-1] for _ in range(2)], "replicate"), kernel, 1
        )
    return maps


def _draft(picture: Tensor, old: Tensor, new: Tensor) -> Tensor:
    """The picture with skin where cloth is removed, and the nearby cloth's colour where it is added."""
    # A mask's rim is part background, so colours come from within it.
    core = _blurred(old, 3) ** 4
    mean = (picture * core).sum((2, 3), keepdim=True) / (core.sum((2, 3), keepdim=True) + 1e-3)
    cloth = (_blurred(picture * core, 15) + 0.02 * mean) / (_blurred(core, 15) + 0.02)
    removed = (2 * _blurred(old * (1 - new), 3)).clamp(max=1)
    bare = picture.lerp(torch.stack([picture.new_full((1, 1), level) for level in _SKIN]), removed)
    return bare.lerp(cloth.lerp(picture, core), _blurred(new, 3).clamp(0.25, 0.75) * 2 - 0.5)


class CutThenPaint(nn.Module):
    """The quick recipe's mask-guided generators: one changes the mask, and one paints the picture to fit it.

    The painter starts from a picture in which new cloth has the garment's colour and removed cloth is gone,
    so it cannot leave the old garment standing, which is where a single short-trained generator settles.
    """

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.cutters = GeneratorPair(quick.QUICK, width, blocks, shared=False, channels=6)
        self.painters = GeneratorPair(quick.QUICK, width, blocks, shared=False, channels=5)

    def forward(self, scene: Tensor, target: int) -> Tensor:
        picture, mask = scene.split([3, 1], 1)
        halved = functional.interpolate(scene, [(side + 1) // 2 for side in scene.shape[2:]], mode="bilinear")
        scores = self.cutters(_with_coordinates(halved), target)[:, 3:4]
        new_mask = _binary(functional.interpolate(scores, scene.shape[-2:], mode="bilinear"))
        draft = _draft(picture, (mask.detach() + 1) / 2, (new_mask.detach() + 1) / 2)
        guided = torch.cat([draft, mask.detach(), new_mask.detach()], 1).contiguous(memory_format=torch.channels_last)
        return torch.cat([self.painters(guided, target)[:, :3], new_mask], 1)


class ShapeDiscriminator(quick.FeatureDiscriminator):
    """The quick recipe's discriminator on picture and mask, with one more head on the mask's shape alone."""

    def __init__(self, width: int, frozen: Callable[[Tensor], list[Tensor]], widths: Sequence[int]) -> None:
        super().__init__(width, frozen, widths, channels=4)
        self.shape = quick.head((3, width, 2 * width, 4 * width), 4, 2)

    def forward(self, scene: Tensor) -> list[Tensor]:
        mask = union(scene[:, 3:])
        joined = torch.cat([scene[:, :3], mask], 1).contiguous(memory_format=torch.channels_last)
        return [*super().forward(joined), self.shape(_with_coordinates(functional.avg_pool2d(mask, 3, 2, 1)))]


def _can_look(masks: Tensor) -> bool:
    """A graph's course cannot depend on its values."""
    return masks.is_cpu and not torch.compiler.is_compiling()


def _each_mask(encoder: Callable[[Tensor], list[Tensor]], masks: Tensor) -> list[Tensor]:
    """Feature maps as (sample, instance, channel, row, column); zero for absent instances."""
    if not _can_look(masks):
        maps = [encoded.unflatten(0, masks.shape[:2]) for encoded in encoder(masks.flatten(0, 1)[:, None])]
        return [features * _present(masks)[..., None] for features in maps]
    present = _present(masks).flatten(1)
    present = present | ~present.any()  # An encoder cannot take an empty batch.
    maps = []
    for encoded in encoder(masks[present][:, None]):
        maps.append(encoded.new_zeros(*masks.shape[:2], *encoded.shape[1:]))
        maps[-1][present] = encoded
    return [features * _present(masks)[..., None] for features in maps]


class InstanceGenerator(nn.Module):
    """InstaGAN's generator (Mo, Cho and Shin, 2019): equivariant to the order of the masks."""

    def __init__(self, width: int, blocks: int, *, is_quick: bool) -> None:
        super().__init__()
        parts = quick.QUICK if is_quick else published.PUBLISHED
        self.is_quick = is_quick
        self.picture_encoder, self.mask_encoder = (
            parts.encoder(width, nn.Sequential(*(parts.block(4 * width) for _ in range(blocks))), channels)
            for channels in (3, 1)
        )
        # The published decoders are as wide as what they read. The quick ones must fit their skips.
        self.picture_decoder, self.mask_decoder = (
            parts.decoder(width, nn.Conv2d(4 * joined * width, 4 * width, 1), channels)
            if is_quick
            else parts.decoder(joined * width, nn.Identity(), channels)
            for joined, channels in ((2, 3), (3, 1))
        )

    def forward(self, scene: Tensor) -> Tensor:
        masks = scene[:, 3:]
        *picture_skips, picture = self.picture_encoder(scene[:, :3].contiguous(memory_format=torch.channels_last))
        *mask_skips, each = _each_mask(self.mask_encoder, masks)
        context = torch.cat([picture, each.sum(1)], 1)
        outputs = []
        for at, present in enumerate(_present(masks).split(1, 1)):
            mask = masks[:, at : at + 1]
            if not _can_look(masks) or present.any():
                mask = self.mask_decoder(torch.cat([each[:, at], context], 1), *(skip[:, at] for skip in mask_skips))
            outputs.append(torch.where(present, _binary(mask) if self.is_quick else mask, -1))
        new = torch.cat(outputs, 1)
        if self.is_quick:
            picture_skips[0] = _draft(picture_skips[0], *((union(maps).detach() + 1) / 2 for maps in (masks, new)))
        return torch.cat([self.picture_decoder(context, *picture_skips), new], 1)


class InstanceGeneratorPair(nn.Module):
    def __init__(self, width: int, blocks: int, *, is_quick: bool) -> None:
        super().__init__()
        self.directions = nn.ModuleList(InstanceGenerator(width, blocks, is_quick=is_quick) for _ in range(2))

    def forward(self, scene: Tensor, target: int) -> Tensor:
        return self.directions[target](padded(scene))[..., : scene.shape[2], : scene.shape[3]]


class InstanceDiscriminator(nn.Module):
    """InstaGAN's discriminator: invariant to the order of the masks."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.picture, self.mask = (nn.Sequential(*published.patch_stages(width, channels)) for channels in (3, 1))
        self.joined = nn.Sequential(*published.patch_scorer(8 * width))
        for layer in list(self.modules()):
            if isinstance(layer, nn.Conv2d):
                spectral_norm(layer)

    def forward(self, scene: Tensor) -> list[Tensor]:
        (each,) = _each_mask(lambda masks: [self.mask(masks)], scene[:, 3:])
        return [self.joined(torch.cat([self.picture(scene[:, :3]), each.sum(1)], 1))]
