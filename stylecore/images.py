"""The one picture reader and writer. A picture is a uint8 sRGB array of shape (height, width, 3)."""

import hashlib
import io
import struct
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pi_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from stylecore.colour import is_srgb, to_srgb
from stylecore.errors import BadFileError
from stylecore.storage import atomic

Picture = NDArray[np.uint8]
LabelMap = NDArray[np.uint8]

MAX_PIXELS = 120_000_000
MAX_FILE_BYTES = 1 << 30
# Raster formats only: Pillow hands some of the others, such as EPS, to outside programs.
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM")
_KEPT_FORMATS = {"JPEG": "jpg", "PNG": "png", "WEBP": "webp"}
_TOO_LARGE = f"it has more than the limit of {MAX_PIXELS // 10**6} megapixels"

pi_heif.register_heif_opener()
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS decides.


@dataclass(frozen=True)
class Decoded:
    picture: Picture
    plain_suffix: str | None
    """The file's true suffix, if any ordinary decoder reads the same picture from it."""


def read_bytes(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise BadFileError("it is a dead link, a folder that cannot be opened, or no regular file")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BadFileError(f"it is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
        return path.read_bytes()
    except OSError as error:
        raise BadFileError(f"it cannot be read: {error.strerror}") from error


def read_picture(path: Path) -> Picture:
    return decode(read_bytes(path)).picture


def decode(data: bytes) -> Decoded:
    """Decodes a file, whatever its name says, upright and in sRGB; of an animation, the first frame."""
    with opened(data) as (image, turned):
        plain = not turned and is_srgb(image) and not getattr(image, "is_animated", False)
        return Decoded(np.asarray(to_srgb(image)), _KEPT_FORMATS.get(image.format or "") if plain else None)


@contextmanager
def opened(data: bytes) -> Iterator[tuple[Image.Image, bool]]:
    """The loaded, upright picture, and whether it had to be turned."""
    if not data:
        raise BadFileError("the file is empty")
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise BadFileError(f"{_TOO_LARGE} ({image.width} x {image.height})")
            image.load()
            turned = False
            with suppress(SyntaxError, ValueError, TypeError, struct.error):  # Damaged EXIF spoils no pixels.
                if turned := image.getexif().get(ExifTags.Base.Orientation) in range(2, 9):
                    ImageOps.exif_transpose(image, in_place=True)
            yield image, turned
    except Image.DecompressionBombError as error:
        raise BadFileError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        if data.lstrip().startswith(b"<"):
            raise BadFileError("it is a web page or other markup, not a picture") from error
        raise BadFileError(f"it is not a picture in a supported format ({', '.join(FORMATS)})") from error
    except (BadFileError, MemoryError):
        raise
    except Exception as error:  # Decoders report damage with a dozen exception types.
        raise BadFileError(f"the file is damaged or cut short ({error})") from error


def from_pillow(image: Image.Image) -> Picture:
    return np.asarray(to_srgb(ImageOps.exif_transpose(image)))


def pixel_sha256(picture: Picture) -> str:
    """Equal for identical pictures, whatever their files' format and metadata."""
    digest = hashlib.sha256(str(picture.shape).encode())
    digest.update(np.ascontiguousarray(picture).data)
    return digest.hexdigest()


def encode_png(pixels: Picture | LabelMap, text: Mapping[str, str] | None = None) -> bytes:
    info = PngImagePlugin.PngInfo()
    for key, value in (text or {}).items():
        (info.add_itxt if key.startswith("XML:") else info.add_text)(key, value)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", pnginfo=info, compress_level=1)
    return buffer.getvalue()


def write_png(path: Path, picture: Picture, text: Mapping[str, str] | None = None) -> None:
    with atomic(path, durable=False) as temporary:
        temporary.write_bytes(encode_png(picture, text))


def read_png_text(path: Path) -> dict[str, str]:
    """The text entries that stand before a PNG file's pixels; none for any other file."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return {str(key): value for key, value in image.info.items() if isinstance(value, str)}
    except (OSError, ValueError, Image.DecompressionBombError):
        return {}


def _resampling(pixels: Picture | LabelMap) -> Image.Resampling:
    """Pictures are scaled bicubically, and label maps to their nearest pixels."""
    return Image.Resampling.BICUBIC if pixels.ndim == 3 else Image.Resampling.NEAREST


def stretch(pixels: Picture | LabelMap, height: int, width: int) -> Picture | LabelMap:
    return np.asarray(Image.fromarray(pixels).resize((width, height), _resampling(pixels)))


def resize(pixels: Picture | LabelMap, scale: float) -> Picture | LabelMap:
    return stretch(pixels, *(max(1, round(side * scale)) for side in pixels.shape[:2]))


def with_detail(result: Picture, content: Picture) -> Picture:
    """The result at the content's size, with what of the content is too fine for the result's."""
    enlarged = stretch(result, *content.shape[:2])
    if result.size >= content.size:
        return enlarged
    seen = stretch(stretch(content, *result.shape[:2]), *content.shape[:2])
    return (enlarged.astype(np.int16) + content - seen).clip(0, 255).astype(np.uint8)


def to_height(pixels: Picture | LabelMap, height: int) -> Picture | LabelMap:
    """Scaled so that a standing figure has the size that a model knows. Only extreme shapes are squeezed."""
    width = round(pixels.shape[1] * height / pixels.shape[0])
    return stretch(pixels, height, min(max(width, height // 4), 4 * height))


def fit(pixels: Picture | LabelMap, width: int, height: int | None = None) -> Picture | LabelMap:
    """The largest centre part of that shape (by default a square), scaled to that size."""
    return np.asarray(ImageOps.fit(Image.fromarray(pixels), (width, height or width), _resampling(pixels)))
