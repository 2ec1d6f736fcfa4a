"""The choices of networks and real pictures that papers make. Figures under different ones cannot be mixed."""

from dataclasses import dataclass

from stylecore.errors import unknown
from stylecore.nets.backbones import Inception, Inception2015, NormalisedInception
from stylecore.samples import SPLITS, Split


@dataclass(frozen=True)
class Protocol:
    inception: type[Inception] = Inception
    lpips: str = "vgg"
    real_splits: tuple[Split, ...] = SPLITS


PROTOCOLS = {
    "default": Protocol(),
    "alex": Protocol(lpips="alex"),
    "stargan-v2": Protocol(NormalisedInception, "alex", ("train",)),
    "tf2015": Protocol(Inception2015),
}


def find_protocol(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]
