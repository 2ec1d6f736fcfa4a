import struct
import zlib
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
import pytest
from helpers import CPU, encoded, picture, psnr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageFilter

from stylecore.errors import BadFileError
from stylecore.files import distinct_stems
from stylecore.images import decode, fit, read_picture
from stylecore.labels import decode_labels
from stylecore.tensors import to_pictures, to_tensor

RGB = picture()
GREY = RGB[..., 1]


def test_awkward_files_read_as_expected(real_data):
    expected = sorted((real_data / "awkward/expected").iterdir())
    files = {path.stem: path for path in (real_data / "awkward/files").iterdir()}
    assert len(expected) == 9
    for path in expected:
        assert psnr(read_picture(files[path.stem]), np.asarray(Image.open(path).convert("RGB"))) > 35, path.name


STORED_AS = {
    1: RGB,
    2: RGB[:, ::-1],
    3: RGB[::-1, ::-1],
    4: RGB[::-1],
    5: RGB.transpose(1, 0, 2),
    6: np.rot90(RGB),
    7: RGB[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(RGB, -1),
}


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "JPEG", "AVIF"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_every_orientation_comes_out_upright(orientation, format):
    exif = Image.Exif()
    exif[0x0112] = orientation
    quality = {} if format == "TIFF" else {"quality": 100}
    decoded = decode(encoded(STORED_AS[orientation], format, exif=exif, **quality))
    assert psnr(decoded.picture, RGB) > 30
    assert orientation == 1 or decoded.plain_suffix is None


@pytest.mark.parametrize(
    ("values", "format"),
    [
        (GREY.astype(np.uint16) * 257, "PNG"),
        (GREY.astype(np.uint16) * 257, "TIFF"),
        ((GREY.astype(np.uint16) * 257).astype(">u2"), "TIFF"),
        (GREY.astype(np.uint16) * 257, "PPM"),
        (GREY.astype(np.int32) * 257, "TIFF"),
        (GREY.astype(np.float32) / 255, "TIFF"),
        (GREY.astype(np.float32), "TIFF"),
    ],
)
def test_deep_grey_is_scaled(values, format):
    assert (decode(encoded(values, format)).picture == GREY[..., None]).all()


def test_floats_of_no_usual_range_are_refused():
    with pytest.raises(BadFileError, match="span"):
        decode(encoded(GREY.astype(np.float32) * 1e6, "TIFF"))


def test_every_kind_of_transparency_lands_on_white():
    black, half = np.zeros((4, 4), np.uint8), np.full((4, 4), 128, np.uint8)
    for channels in ([black, half], [black, black, black, half]):
        assert (decode(encoded(np.dstack(channels))).picture == 127).all()
    keyed = [
        encoded(black, transparency=0),
        encoded(black.astype(np.uint16), transparency=0),
        encoded(np.dstack([black] * 3), transparency=(0, 0, 0)),
        encoded(Image.fromarray(black).convert("P"), transparency=0),
        encoded(Image.fromarray(black).convert("P"), "GIF", transparency=0),
    ]
    for data in keyed:
        assert (decode(data).picture == 255).all()


def srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def test_an_embedded_profile_is_applied():
    # The sRGB profile with its red and blue primaries exchanged.
    swapped = srgb_profile().replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    for pixels in (RGB, np.dstack([RGB, np.full_like(GREY, 255)])):
        decoded = decode(encoded(pixels, icc_profile=swapped))
        assert psnr(decoded.picture, RGB[..., ::-1]) > 45
        assert decoded.plain_suffix is None


@pytest.mark.parametrize("profile", [srgb_profile(), b"not a profile"], ids=["srgb", "damaged"])
def test_a_profile_without_effect_keeps_the_file(profile):
    decoded = decode(encoded(RGB, icc_profile=profile))
    assert (decoded.picture == RGB).all()
    assert decoded.plain_suffix == "png"


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("CMYK", "TIFF"), ("LAB", "TIFF"), ("YCbCr", "TIFF")])
def test_other_colour_spaces(mode, format):
    quality = {"quality": 100} if format == "JPEG" else {}
    assert psnr(decode(encoded(Image.fromarray(RGB).convert(mode), format, **quality)).picture, RGB) > 35


def test_damaged_exif_does_not_cost_the_picture():
    for format in ("JPEG", "PNG", "WEBP"):
        assert decode(encoded(RGB, format, exif=b"Exif\0\0nonsense")).picture.shape == RGB.shape


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"])
def test_a_cut_file_is_refused(format):
    data = encoded(RGB, format)
    with pytest.raises(BadFileError):
        decode(data[: len(data) * 3 // 4])


@pytest.mark.parametrize("side", [11_000, 60_000])
def test_the_pixel_limit_is_checked_before_decoding(side):
    data = encoded(RGB)
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    with pytest.raises(BadFileError, match="120 megapixels"):
        decode(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.integers(0, 400), st.integers(0, 255))
def test_any_damage_gives_a_picture_or_a_reason(format, offset, value):
    data = bytearray(encoded(RGB, format))
    data[offset % len(data)] = value
    with suppress(BadFileError):
        result = decode(bytes(data)).picture
        assert (result.dtype, result.shape[2]) == (np.uint8, 3)


def test_masks_as_people_save_them():
    mask = np.zeros((32, 32), np.uint8)
    mask[8:24, 4:20] = 1
    forms = [
        encoded(mask),
        encoded(mask * 255),
        encoded(mask.astype(bool)),
        encoded(mask.astype(np.uint16) * 65535),
        encoded(mask * 255, "JPEG"),
        encoded(np.dstack([mask * 255] * 3)),
        encoded(np.dstack([mask * 255, mask * 0, mask * 0])),
        encoded(np.dstack([mask * 0] * 3 + [mask * 255])),
        encoded(Image.fromarray(255 * mask).quantize(2)),
    ]
    for number, data in enumerate(forms):
        assert (decode_labels(data) == mask).all(), number
    soft = np.asarray(Image.fromarray(mask * 255).filter(ImageFilter.GaussianBlur(0.5)))
    assert (decode_labels(encoded(soft)) == mask).all()
    with_ignored = mask * 2
    with_ignored[0, 0] = 255
    assert (decode_labels(encoded(with_ignored)) == with_ignored).all()
    assert (decode_labels(encoded(np.dstack([mask * 255, mask * 0, (1 - mask) * 120]))) == 1).all()
    assert (decode_labels(encoded(mask * 31)) == mask * 31).all()


def test_every_level_survives_the_trip_through_a_network():
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(3, 2)
    tensor = to_tensor([levels], CPU)
    assert (tensor.min(), tensor.max()) == (-1, 1)
    assert (to_pictures(tensor)[0] == levels).all()


def test_fit_takes_the_centre_without_stretching():
    wide = np.zeros((20, 60, 3), np.uint8)
    wide[:, 20:40] = 200
    assert (fit(wide, 20) == 200).all()


@given(st.lists(st.from_regex(r"[aAb](~2)?(\.(jpg|png|JPG)){0,2}", fullmatch=True), max_size=12))
def test_output_names_never_collide(names):
    stems = distinct_stems(map(PurePosixPath, names))
    assert len({stem.casefold() for stem in stems}) == len(names)
