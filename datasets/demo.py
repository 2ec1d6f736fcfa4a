"""A synthetic photo-to-sketch dataset, made from the pictures that scikit-image ships."""

from importlib.resources import files
from pathlib import Path

import numpy as np

from stylecore.datasets import folder
from stylecore.datasets.layout import DatasetKind
from stylecore.images import Picture, decode, fit, write_png

SIZE = 128
# Crops of one photo overlap, so each photo serves one split only.
_PHOTOS = {
    "train": ("coffee.png", "motorcycle_left.png", "camera.png", "coins.png", "ihc.png", "retina.jpg"),
    "val": ("rocket.jpg",),
    "test": ("astronaut.png", "chelsea.png"),
}
_CROPS = {"train": 24, "val": 12, "test": 12}


def sketch(photo: Picture) -> Picture:
    """Pencil on paper: lines where the picture is darker than its surroundings, and faint shading."""
    from scipy.ndimage import gaussian_filter

    grey = photo @ np.array([0.299, 0.587, 0.114]) / 255
    lines = np.clip(1 - 7 * (gaussian_filter(grey, 2.5) - gaussian_filter(grey, 0.5)), 0, 1)
    tone = lines * (0.85 + 0.15 * grey)
    return (tone[..., None] * np.array([255, 252, 244])).round().astype(np.uint8)


def build(root: Path) -> None:
    """Photos and sketches come from different crops: the dataset is unpaired, like the real ones."""
    random = np.random.default_rng(0)
    for split, names in _PHOTOS.items():
        for name in names:
            photo = decode((files("skimage.data") / name).read_bytes()).picture
            for number in range(2 * _CROPS[split]):
                side = round(min(photo.shape[:2]) * random.uniform(0.4, 0.95))
                top, left = (random.integers(length - side + 1) for length in photo.shape[:2])
                crop = fit(photo[top : top + side, left : left + side], SIZE)
                domain, picture = ("sketch", sketch(crop)) if number % 2 else ("photo", crop)
                write_png(root / split / domain / f"{Path(name).stem}-{number // 2:02}.png", picture)


DEMO = DatasetKind(
    folder.scan,
    terms="The demo dataset is synthetic: crops of scikit-image's sample pictures, and sketches made by a filter.",
    default_source=build,
)
