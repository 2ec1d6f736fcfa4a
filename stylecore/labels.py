"""Reading masks and label maps."""

from collections.abc import Callable

import numpy as np
from PIL import Image

from stylecore.colour import to_srgb
from stylecore.errors import BadFileError
from stylecore.images import LabelMap, Picture, opened

_DARK, _WHITE = 32, 240
_MAX_LABELS_WITH_WHITE = 64


def decode_labels(data: bytes) -> LabelMap:
    with opened(data) as (image, _):
        return labels_of(image)


def labels_of(image: Image.Image) -> LabelMap:
    """Palette indices and grey levels are labels. White or colour on black, or a cut-out, becomes 1 on 0."""
    if image.mode in ("RGBA", "LA") and (alpha := np.asarray(image.getchannel("A"))).min() < 255:
        return (alpha > 127).astype(np.uint8)
    if image.mode == "P":
        shown = np.asarray(image.convert("L"))
        return (shown > 0).astype(np.uint8) if np.isin(shown, (0, 255)).all() else np.asarray(image)
    if image.mode.startswith("I") and np.asarray(image).max() < 256:
        return _grey_labels(np.asarray(image).astype(np.uint8))
    return _drawn_labels(image)


def _drawn_labels(image: Image.Image) -> LabelMap:
    colours = np.asarray(to_srgb(image))
    brightest, darkest = colours.max(2), colours.min(2)
    flat = (colours == np.roll(colours, 1, 1)).all(2) | (brightest < _DARK) | (darkest >= _WHITE)
    if flat.mean() < 0.6:
        raise BadFileError("it looks like a photo; if it is one, take the word mask or labels out of its path")
    if image.format == "JPEG":
        return (brightest > max(brightest.max() // 2, _DARK)).astype(np.uint8)
    return (brightest > _DARK).astype(np.uint8) if (brightest != darkest).any() else _grey_labels(brightest)


def _grey_labels(values: LabelMap) -> LabelMap:
    """Beside white, other greys are labels if they fill areas, and a painted mask's soft edge if they don't."""
    if values.max() < _WHITE:
        return values
    solid = (values > 0) & (values < _WHITE)
    for shift in ((0, 2), (2, 0), (0, -2), (-2, 0)):
        solid &= values == np.roll(values, shift, (0, 1))
    few = np.count_nonzero(np.bincount(values.ravel())) <= _MAX_LABELS_WITH_WHITE
    return values if few and solid.any() else (values > 127).astype(np.uint8)


def checked_labels(name: str, read: Callable[[], LabelMap], picture: Picture) -> LabelMap:
    """A picture's mask, or the reason, naming the file, why it is of no use."""
    try:
        labels = read()
        if labels.shape != picture.shape[:2]:
            sizes = [f"{pixels.shape[1]} x {pixels.shape[0]}" for pixels in (labels, picture)]
            raise BadFileError(f"it is {sizes[0]}, and the picture is {sizes[1]}")
        if not labels.any():
            raise BadFileError("it is empty")
    except BadFileError as error:
        raise BadFileError(f"its mask, {name}, cannot be used: {error}") from error
    return labels


def decode_stored_labels(data: bytes) -> LabelMap:
    """Decodes a label map that `encode_png` wrote."""
    with opened(data) as (image, _):
        return np.asarray(image)
