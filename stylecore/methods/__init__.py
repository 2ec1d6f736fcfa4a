"""The trainable methods. A new one is one file and one line here."""

from typing import Any

from stylecore.errors import unknown
from stylecore.methods.cyclegan import CycleGan
from stylecore.methods.instagan import InstaGan
from stylecore.methods.mixmatch import MixMatch
from stylecore.methods.parser import Parser
from stylecore.methods.shared_cyclegan import SharedCycleGan
from stylecore.methods.wgan import Wgan
from stylecore.training.method import Method

METHODS: dict[str, type[Method[Any]]] = {
    "cyclegan": CycleGan,
    "shared-cyclegan": SharedCycleGan,
    "wgan": Wgan,
    "mixmatch": MixMatch,
    "instagan": InstaGan,
    "parser": Parser,
}


def find_method(name: str) -> type[Method[Any]]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
