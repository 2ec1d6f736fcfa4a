"""The methods. A new one is one file and one line here."""

from typing import TYPE_CHECKING, Any

from stylecore.registry import Registry

if TYPE_CHECKING:
    from stylecore.training.method import ModelKind

METHODS: Registry[type["ModelKind[Any]"]] = Registry(
    "method",
    __name__,
    {
        "cyclegan": ("cyclegan:CycleGan", "two generators, tied by a cycle loss"),
        "shared-cyclegan": ("shared_cyclegan:SharedCycleGan", "CycleGAN with one encoder and one decoder"),
        "wgan": ("wgan:Wgan", "CycleGAN with a Wasserstein critic and gradient penalty"),
        "mixmatch": ("mixmatch:MixMatch", "changes a garment's cut, guided by its mask"),
        "instagan": ("instagan:InstaGan", "translates a picture with the masks of its instances"),
        "parser": ("parser:Parser", "finds garments in photos; learns from label maps"),
        "stargan-v2": ("stargan:StarGan", "any number of domains, and many styles in each"),
        "mfma-stargan": ("mfma_stargan:MfmaStarGan", "StarGAN v2 with multi-scale and dynamic convolutions"),
        "gatys": ("gatys:Gatys", "optimises each picture towards a style picture; needs no training"),
    },
)
find_method = METHODS.find
