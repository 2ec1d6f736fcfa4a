"""Any Pillow picture to 8-bit sRGB: bit depth, colour space, embedded profile and transparency."""

import io
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageCms

from stylecore.errors import BadFileError

_SRGB = ImageCms.createProfile("sRGB")
_COLOUR_MODES = {"1": "L", "L": "L", "LA": "L", "La": "L", "CMYK": "CMYK"}
# 32-bit files state no range, so they take the smallest usual one that holds their values.
_WIDE_RANGES = (1, 255, 65535)
_OVERSHOOT = 0.1


def to_srgb(image: Image.Image) -> Image.Image:
    """`image` as a viewer shows it on a white page, in mode RGB."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        image = _to_eight_bits(image)
    alpha = None
    if image.has_transparency_data:
        image = image.convert("LA" if _COLOUR_MODES.get(image.mode) == "L" else "RGBA")
        alpha = image.getchannel("A")
    if image.mode != (mode := _COLOUR_MODES.get(image.mode, "RGB")):
        profile = None if image.mode == "LAB" else profile  # Pillow takes Lab to sRGB itself.
        image = image.convert(mode)
    if transform := _transform(profile, mode):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    return image


def is_srgb(image: Image.Image) -> bool:
    """Whether a reader that ignores profiles and transparency still gets the right colours."""
    return (
        image.mode in ("RGB", "L")
        and not image.has_transparency_data
        and _transform(image.info.get("icc_profile"), image.mode) is None
    )


def _to_eight_bits(image: Image.Image) -> Image.Image:
    values = np.asarray(image)
    if image.mode.startswith("I;16"):
        bits = image.getexif().get(ExifTags.Base.BitsPerSample) if image.format == "TIFF" else 16
        white = 4095 if bits == 12 else 65535
    elif image.format == "PPM" and image.mode == "I":
        white = 65535
    else:
        low, high = values.min(), values.max()
        white = next((top for top in _WIDE_RANGES if max(-low, high - top) <= _OVERSHOOT * top), 0)
        if not white:
            raise BadFileError(f"its 32-bit values span {low:g} to {high:g}; save it with 8 or 16 bits")
    grey = Image.fromarray((values * np.float32(255 / white)).round().clip(0, 255).astype(np.uint8))
    if (clear := image.info.get("transparency")) is not None:
        grey.putalpha(Image.fromarray(values != clear))
    return grey


@lru_cache(maxsize=32)
def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    """The conversion from an embedded profile to sRGB, or None where it would change nothing."""
    if not profile:
        return None
    try:
        transform = ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            _SRGB,
            mode,
            "RGB",
            ImageCms.Intent.RELATIVE_COLORIMETRIC,
            # Without its one-pixel cache, a transform can be shared between threads.
            flags=ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE,
        )
    except (OSError, ImageCms.PyCMSError):
        return None  # Viewers, too, ignore a profile that is damaged or meant for another colour space.
    # Cameras embed dozens of different sRGB profiles, so a profile is judged by its effect.
    levels = np.linspace(0, 255, 16, dtype=np.uint8)
    probe = Image.fromarray(np.stack(np.meshgrid(levels, levels, levels), -1).reshape(64, 64, 3)).convert(mode)
    change = np.abs(np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB")))
    return transform if change.mean() > 0.5 else None
