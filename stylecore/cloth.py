"""Laying a pattern on a garment, and putting a new garment into a photo. No other pixel changes."""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy import ndimage

from stylecore.config import Config
from stylecore.garments import Region
from stylecore.images import Picture, resize, stretch

Floats = NDArray[np.float32]

MARGIN = 0.012
"""How far beyond the old and the new garment a change of cut reaches, as a share of the photo's height."""
_EDGE = 0.003
_SHADING_HEIGHT = 600
_MAX_CONTRAST = 0.25


class Fabric(Config):
    blend: Literal["cloth", "paper"] = "cloth"
    scale: float = Field(0.2, ge=0.01, le=4)
    """The width of one tile, as a share of the photo's height."""
    angle: float = 0
    """Degrees, anticlockwise."""
    opacity: float | None = Field(None, ge=0, le=1)
    """Default: 1 for cloth, and 0.7 for the paper's blend, which has no other way to show folds."""


class Garment:
    """A garment in a photo, analysed once for any number of patterns."""

    def __init__(self, photo: Picture, region: Region, fabric: Fabric) -> None:
        self.fabric, self.shape, self.box = fabric, photo.shape[:2], _box(region, 1)
        inside = region[self.box]
        if fabric.blend == "paper":
            self.alpha = inside * np.float32(0.7 if fabric.opacity is None else fabric.opacity)
            return
        depth = _distance_to(~inside)
        self.alpha = np.minimum(depth / (1 + _EDGE * len(photo)), 1) * (1 if fabric.opacity is None else fabric.opacity)
        relief = _relief(photo[self.box], inside, len(photo))
        # Cloth turns away from the light toward its outline, and its print shifts where it rises and falls.
        rounding = 0.8 + 0.2 * np.sqrt(np.minimum(depth / (0.03 * len(photo)), 1))
        self.light = np.exp(0.8 * relief) * rounding
        self.places = np.indices(inside.shape, np.float32) + 0.012 * len(photo) * relief

    def dress(self, canvas: Picture, pattern: Picture) -> None:
        """Lays `pattern` on the garment in `canvas`, in place."""
        if self.fabric.blend == "paper":
            cloth = stretch(pattern, *self.shape)[self.box].astype(np.float32)
        else:
            cloth = self._tiled(pattern) * self.light[..., None]
        _blend(canvas[self.box], cloth, self.alpha)

    def _tiled(self, pattern: Picture) -> Floats:
        zoom = self.fabric.scale * self.shape[0] / pattern.shape[1]
        tile = resize(pattern, min(zoom, 1))
        cos, sin = (turn(math.radians(self.fabric.angle)) / max(zoom, 1) for turn in (math.cos, math.sin))
        rows, columns = self.places
        places = [cos * rows + sin * columns, cos * columns - sin * rows]
        # A swatch that was cut anywhere shows seams when repeated, but none when mirrored.
        mode: Literal["grid-wrap", "reflect"] = "grid-wrap" if _repeats(pattern) else "reflect"
        channels = [ndimage.map_coordinates(tile[..., c], places, np.float32, order=1, mode=mode) for c in range(3)]
        return np.dstack(channels)


def _repeats(pattern: Picture) -> bool:
    """Whether opposite edges meet as well as the neighbouring lines within do."""
    grey = pattern.mean(2, dtype=np.float32)
    steps = (np.abs(lines - np.roll(lines, 1, 0)).mean(1) for lines in (grey, grey.T))
    return all(step[0] <= step[1:].max(initial=0) for step in steps)


def _relief(photo: Picture, inside: Region, height: int) -> Floats:
    """Folds and shading as log brightness around zero, without the garment's own colour, weave and fine print."""
    zoom = min(1, _SHADING_HEIGHT / height)
    unit = height * zoom / _SHADING_HEIGHT
    # The offset keeps a black garment's noise from passing for folds.
    brightness = np.log(resize(photo, zoom).mean(2, dtype=np.float32) + 12)
    weight = resize(inside.astype(np.uint8), zoom).astype(np.float32)
    core = ndimage.minimum_filter(weight, 3) + 1e-3 * weight + 1e-9  # The outline's pixels are part background.

    def blurred(values: Floats, sigma: float) -> Floats:
        sums, weights = (ndimage.gaussian_filter(maps, sigma * unit) for maps in (values * core, core))
        return np.asarray(sums / weights, np.float32)

    # Light changes slowly, so a wide blur holds the differences between garments, which are taken out.
    relief = blurred(ndimage.median_filter(brightness, 3), 1.2) - blurred(brightness, 25)
    contrast = float(np.median(np.abs(relief[core >= core.max() / 2])))
    relief = np.tanh(relief * min(3, _MAX_CONTRAST / max(contrast, 1e-6)))
    relief = np.minimum(relief, relief / 2)  # Highlights would burn the pattern out.
    factors = np.divide(inside.shape, relief.shape)
    return np.asarray(ndimage.zoom(relief, factors, order=1, mode="nearest", grid_mode=True), np.float32)


def put_back(photo: Picture, raw: Picture, old: Region, new: Region, model_height: int) -> Picture:
    """The photo with a model's output in and just around the old and the new garment.

    Cloth that both garments cover keeps the photo's fine detail, which the model was too small to see.
    """
    canvas, margin = photo.copy(), max(1, MARGIN * len(photo))
    if (old | new).any():
        box = _box(old | new, math.ceil(margin))
        seen = stretch(resize(photo, min(1, model_height / len(photo))), *photo.shape[:2])
        kept = np.minimum(_distance_to((old != new)[box]) / margin, 1)
        detail = (photo[box].astype(np.float32) - seen[box]) * kept[..., None]
        alpha = np.clip(2 - 2 * _distance_to((old | new)[box]) / margin, 0, 1)
        _blend(canvas[box], raw[box] + detail, alpha)
    return canvas


def _distance_to(region: Region) -> Floats:
    if not region.any():
        return np.full(region.shape, np.inf, np.float32)
    return np.asarray(ndimage.distance_transform_edt(~region), np.float32)


def _box(region: Region, margin: int) -> tuple[slice, slice]:
    rows, columns = (np.flatnonzero(region.any(axis)) for axis in (1, 0))
    return np.s_[
        max(0, rows[0] - margin) : rows[-1] + 1 + margin, max(0, columns[0] - margin) : columns[-1] + 1 + margin
    ]


def _blend(canvas: Picture, colours: Floats, alpha: Floats) -> None:
    canvas[...] = (canvas + alpha[..., None] * (colours - canvas)).round().clip(0, 255)
