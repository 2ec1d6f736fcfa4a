"""Mean squared error, on values from 0 to 255."""

import numpy as np
import torch

from stylecore.images import Picture
from stylecore.metrics.base import PictureMetric, comparing


def mse(source: Picture, output: Picture, device: torch.device) -> float:
    difference = np.maximum(source, output) - np.minimum(source, output)
    return float(np.square(difference, dtype=np.uint16).sum(dtype=np.uint64) / source.size)


MSE = PictureMetric("against the input; per picture, range 255", False, comparing(mse), bounds=(0, 255**2))
