"""Structural similarity (Wang, Bovik, Sheikh and Simoncelli, 2004)."""

import torch
from torch.nn.functional import conv2d

from stylecore.errors import BadFileError
from stylecore.images import Picture
from stylecore.metrics.base import PictureMetric, comparing

WINDOW = 11
_GAUSSIAN = torch.softmax(-((torch.arange(WINDOW).double() - WINDOW // 2) ** 2) / (2 * 1.5**2), 0).float()
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_STRIP_PIXELS = 1 << 16


def ssim(source: Picture, output: Picture, device: torch.device) -> float:
    height, width, _ = source.shape
    if min(height, width) < WINDOW:
        raise BadFileError(f"it is smaller than the window of {WINDOW} pixels")
    # Strips keep a large picture's work in the processor's cache.
    rows = max(4 * WINDOW, _STRIP_PIXELS // width)
    strips = (slice(top, top + rows + WINDOW - 1) for top in range(0, height - WINDOW + 1, rows))
    total = sum(_summed(source[strip], output[strip], device) for strip in strips)
    return total / (3 * (height - WINDOW + 1) * (width - WINDOW + 1))


def _summed(source: Picture, output: Picture, device: torch.device) -> float:
    """Equation 13, in terms of x + y and x - y: four blurs instead of five, and exactly 1 for equal pictures."""
    x, y = (
        torch.from_numpy(picture.copy()).to(device).permute(2, 0, 1).contiguous().float()
        for picture in (source, output)
    )
    # Centring keeps the squares small enough for float32.
    plus, minus = x + y - 256, x - y
    maps = torch.cat([plus, minus, plus * plus, minus * minus])[None].contiguous(memory_format=torch.channels_last)
    window = _GAUSSIAN.to(device).expand(12, 1, WINDOW)
    maps = conv2d(conv2d(maps, window[..., None], groups=12), window[:, :, None], groups=12)
    mean_plus, mean_minus, square_plus, square_minus = maps.contiguous()[0].chunk(4)
    light_plus, light_minus = (mean_plus + 256).square_().add_(2 * _C1), mean_minus.square()
    spread_plus, spread_minus = square_plus - mean_plus.square() + 2 * _C2, square_minus - light_minus
    similarity = (light_plus - light_minus) * (spread_plus - spread_minus)
    similarity /= (light_plus + light_minus) * (spread_plus + spread_minus)
    return similarity.sum(2).double().sum().item()


SSIM = PictureMetric("against the input; Gaussian window, sigma 1.5, range 255", True, comparing(ssim), bounds=(-1, 1))
