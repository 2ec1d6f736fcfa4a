"""Learned perceptual distance (Zhang, Isola, Efros, Shechtman and Wang, 2018)."""

from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import distribution

import numpy as np
import torch
from torch import Tensor

from stylecore.devices import within_memory
from stylecore.errors import BadFileError
from stylecore.images import Picture
from stylecore.metrics.base import Pair, PictureMetric, input_and_output
from stylecore.metrics.protocols import Protocol
from stylecore.nets.backbones import AlexNet, Layered, Vgg16, backbone
from stylecore.tensors import to_tensor

_BYTES_PER_PIXEL = 2400


@dataclass(frozen=True)
class _Backbone:
    network: type[Layered]
    taps: tuple[str, ...]
    least_side: int


_BACKBONES = {
    "vgg": _Backbone(Vgg16, ("relu1_2", "relu2_2", "relu3_3", "relu4_3", "relu5_3"), 16),
    "alex": _Backbone(AlexNet, ("1", "4", "7", "9", "11"), 31),
}


@cache
def _channel_weights(name: str, device: torch.device) -> list[Tensor]:
    """The calibrated linear layers, which are all that the lpips package bundles."""
    path = str(distribution("lpips").locate_file(f"lpips/weights/v0.1/{name}.pth"))
    state = torch.load(path, map_location=device, weights_only=True)
    return [state[f"lin{layer}.model.1.weight"].flatten() for layer in range(len(_BACKBONES[name].taps))]


def _unit_features(name: str, picture: Picture, device: torch.device) -> list[Tensor]:
    """For each layer, a row of length 1 for each pixel."""
    kind, (height, width, _) = _BACKBONES[name], picture.shape
    if min(height, width) < kind.least_side:
        raise BadFileError(f"it is smaller than the {kind.least_side} pixels that LPIPS needs")
    with within_memory(height * width * _BYTES_PER_PIXEL, device):
        maps = backbone(kind.network, device)(to_tensor([picture], device), kind.taps)
    rows = [features.permute(0, 2, 3, 1).flatten(0, 2) for features in maps]
    return [row.div_(torch.linalg.vector_norm(row, dim=1, keepdim=True) + 1e-10) for row in rows]


def _squared_length(name: str, differences: list[Tensor]) -> float:
    """Equation 1. It uses up its argument."""
    weights = _channel_weights(name, differences[0].device)
    return float(torch.stack([(d.square_() @ w).mean() for d, w in zip(differences, weights, strict=True)]).sum())


def _centre_and_spread(name: str, pair: Pair, device: torch.device) -> tuple[list[Tensor], float]:
    """The outputs' mean features, and the sum of their distances to it, by Welford's running form.

    LPIPS is a squared length, so these two give its mean over all pairs with each output's features computed once.
    """
    if name not in pair.memo:
        centre, spread = _unit_features(name, pair.output, device), 0.0
        for count, output in enumerate(pair.further, 2):
            steps = [own.sub_(mean) for own, mean in zip(_unit_features(name, output, device), centre, strict=True)]
            for mean, step in zip(centre, steps, strict=True):
                mean.add_(step, alpha=1 / count)
            spread += _squared_length(name, steps) * (count - 1) / count
        pair.memo[name] = centre, spread
    return pair.memo[name]


def _to_input(name: str, pair: Pair, device: torch.device) -> float:
    source, output = input_and_output(pair)
    if min(source.shape[:2]) >= _BACKBONES[name].least_side and not pair.further and np.array_equal(source, output):
        return 0.0  # As for any distance. This makes the identity baseline free.
    centre, spread = _centre_and_spread(name, pair, device)
    if name not in pair.source_memo:
        pair.source_memo[name] = _unit_features(name, source, device)
    differences = [own - mean for own, mean in zip(pair.source_memo[name], centre, strict=True)]
    return _squared_length(name, differences) + spread / (1 + len(pair.further))


def _among_outputs(name: str, pair: Pair, device: torch.device) -> float:
    if pair.further:
        return 2 * _centre_and_spread(name, pair, device)[1] / len(pair.further)
    if pair.output is pair.source:
        return 0.0
    raise BadFileError("it has one output")


def _distance(protocol: Protocol) -> PictureMetric:
    weights = _BACKBONES[protocol.lpips].network.weights
    score = partial(_to_input, protocol.lpips)
    return PictureMetric(f"against the input; v0.1 on {weights.name}", False, score, weights=weights, variant=_distance)


def _diversity(protocol: Protocol) -> PictureMetric:
    weights = _BACKBONES[protocol.lpips].network.weights
    text, score = (
        f"over all pairs of an input's outputs; v0.1 on {weights.name}",
        partial(_among_outputs, protocol.lpips),
    )
    return PictureMetric(text, True, score, weights=weights, variant=_diversity)


LPIPS, LPIPS_DIVERSITY = _distance(Protocol()), _diversity(Protocol())
