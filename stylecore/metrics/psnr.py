"""Peak signal-to-noise ratio, in decibels."""

import math

import torch

from stylecore.images import Picture
from stylecore.metrics.base import PictureMetric, comparing
from stylecore.metrics.mse import MSE, mse


def psnr(source: Picture, output: Picture, device: torch.device) -> float:
    error = mse(source, output, device)
    return 10 * math.log10(255**2 / error) if error else math.inf


PSNR = PictureMetric(MSE.protocol, True, comparing(psnr))
