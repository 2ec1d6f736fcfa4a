"""Learned perceptual distance (Zhang, Isola, Efros, Shechtman and Wang, 2018)."""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from torch import Tensor

from stylecore.devices import within_memory
from stylecore.errors import BadFileError
from stylecore.images import Picture
from stylecore.metrics.base import PictureMetric
from stylecore.nets.backbones import VggFeatures, backbone
from stylecore.pretrained import VGG16
from stylecore.tensors import to_tensor

MIN_SIDE = 16
_BYTES_PER_PIXEL = 2400


@cache
def _channel_weights(device: torch.device) -> list[Tensor]:
    """The calibrated linear layers, which are all that the lpips package bundles."""
    path = str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))
    state = torch.load(path, map_location=device, weights_only=True)
    return [state[f"lin{layer}.model.1.weight"].flatten() for layer in range(len(VggFeatures.taps))]


def lpips(source: Picture, output: Picture, device: torch.device) -> float:
    height, width, _ = source.shape
    if min(height, width) < MIN_SIDE:
        raise BadFileError(f"it is smaller than the {MIN_SIDE} pixels that VGG needs")
    if np.array_equal(source, output):
        return 0.0  # As for any distance. This makes the identity baseline free.
    with within_memory(height * width * _BYTES_PER_PIXEL, device):
        maps = backbone(VggFeatures, device)(to_tensor([source, output], device))
        return sum(map(_layer_distance, maps, _channel_weights(device)))


def _layer_distance(pair: Tensor, weights: Tensor) -> float:
    """Equation 1, for one layer."""
    features = pair.permute(0, 2, 3, 1)
    features /= torch.linalg.vector_norm(features, dim=-1, keepdim=True) + 1e-10
    return ((features[0] - features[1]).square_().mean((0, 1)) * weights).sum().item()


LPIPS = PictureMetric(f"against the input; v0.1 on {VGG16.hub_name}", False, lpips, weights=VGG16)
