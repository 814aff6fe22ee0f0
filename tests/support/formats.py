"""One picture, saved in the ways that people save pictures."""

import functools
import io
import struct

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms

from tests.support.photos import COFFEE, saved

pillow_heif.register_heif_opener()
CLEAN = Image.open(COFFEE).resize((240, 160))
GREY = CLEAN.convert("L")
# How a camera stores an upright picture under each orientation, from the EXIF standard.
STORED = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a),
    7: lambda a: a.swapaxes(0, 1)[::-1, ::-1],
    8: lambda a: np.rot90(a, -1),
}
P3_COLOURANTS = {
    b"rXYZ": (0.51512, 0.24120, -0.00105),
    b"gXYZ": (0.29198, 0.69225, 0.04189),
    b"bXYZ": (0.15710, 0.06657, 0.78407),
}


def oriented(image, orientation, format="JPEG", **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    exif[ExifTags.Base.Make] = "Secret camera"
    if format != "TIFF":
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    stored = Image.fromarray(STORED[orientation](np.asarray(image)))
    return saved(stored, format, exif=exif.tobytes(), **options)


@functools.cache
def display_p3():
    """sRGB's profile with Display P3's primaries. Made once, as it holds its time of making."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, colour in P3_COLOURANTS.items():
        (offset,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, offset + 8, *(round(part * 65536) for part in colour))
    return bytes(profile)


def in_p3(image):
    p3 = ImageCms.ImageCmsProfile(io.BytesIO(display_p3()))
    return saved(ImageCms.profileToProfile(image, ImageCms.createProfile("sRGB"), p3))


def _numbered(format, primaries=12, transfer=13, **options):
    """With its colour space given by H.273's numbers, and no profile."""
    if transfer == 16:
        light = ((np.asarray(CLEAN) / 255 + 0.055) / 1.055) ** 2.4
        to_2020 = [[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]
        power = (np.arctanh((light @ np.transpose(to_2020)).clip(max=0.999)) * 0.0203) ** 0.1593
        coded = ((0.8359 + 18.8516 * power) / (1 + 18.6875 * power)) ** 78.844
        pixels = np.rint(255 * coded).astype(np.uint8)
    else:
        pixels = np.asarray(Image.open(io.BytesIO(in_p3(CLEAN))))
    head, box, rest = saved(Image.fromarray(pixels), format, **options).partition(b"colrnclx")
    return head + box + struct.pack(">HH", primaries, transfer) + rest[4:]


def _transparent():
    """Bright noise hides under a transparent strip, which a viewer shows as white."""
    pixels, shown = np.array(CLEAN.convert("RGBA")), np.array(CLEAN)
    pixels[:, :30] = np.random.default_rng(0).integers(256, size=(160, 30, 4)) * [1, 1, 1, 0]
    shown[:, :30] = 255
    return saved(Image.fromarray(pixels)), Image.fromarray(shown)


def _sixteen_bits(image, suffix):
    pixels = np.asarray(image, np.uint16) * 257
    return cv2.imencode(suffix, pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].tobytes()


PALETTE = CLEAN.quantize(255, dither=Image.Dither.NONE)
BLACK = Image.new("RGB", CLEAN.size)
LOSSY = {"quality": 98}
# Each is a file, and the picture that a viewer shows for it.
FILES = {
    "progressive JPEG": (saved(CLEAN, "JPEG", progressive=True, **LOSSY), CLEAN),
    "CMYK JPEG": (saved(CLEAN.convert("CMYK"), "JPEG", **LOSSY), CLEAN),
    "grey JPEG": (saved(GREY, "JPEG", **LOSSY), GREY),
    "multi-picture JPEG": (
        saved(CLEAN, "MPO", save_all=True, append_images=[BLACK], **LOSSY),
        CLEAN,
    ),
    "JPEG with broken EXIF": (saved(CLEAN, "JPEG", exif=b"Exif\0\0nonsense", **LOSSY), CLEAN),
    "JPEG with a broken profile": (saved(CLEAN, "JPEG", icc_profile=b"RGB " * 50, **LOSSY), CLEAN),
    "palette PNG": (saved(PALETTE), PALETTE),
    "transparent PNG": _transparent(),
    "grey PNG with alpha": (saved(GREY.convert("LA")), GREY),
    "16-bit grey PNG": (_sixteen_bits(GREY, ".png"), GREY),
    "16-bit colour PNG": (_sixteen_bits(CLEAN, ".png"), CLEAN),
    "16-bit grey TIFF": (_sixteen_bits(GREY, ".tiff"), GREY),
    "Display P3 PNG": (in_p3(CLEAN), CLEAN),
    "Display P3 AVIF": (_numbered("AVIF", speed=10, **LOSSY), CLEAN),
    "Display P3 HEIC": (_numbered("HEIF", quality=90), CLEAN),
    "HDR AVIF": (_numbered("AVIF", 9, 16, speed=10, quality=100, subsampling="4:4:4"), CLEAN),
    "BMP": (saved(CLEAN, "BMP"), CLEAN),
    "animated GIF": (saved(PALETTE, "GIF", save_all=True, append_images=[BLACK]), PALETTE),
    "turned PNG": (oriented(CLEAN, 6, "PNG"), CLEAN),
    "turned TIFF": (oriented(CLEAN, 6, "TIFF"), CLEAN),
    "turned WebP": (oriented(CLEAN, 8, "WEBP", lossless=True), CLEAN),
    "turned AVIF": (oriented(CLEAN, 6, "AVIF", speed=10, **LOSSY), CLEAN),
    "turned HEIC": (oriented(CLEAN, 6, "HEIF", quality=90), CLEAN),
    **{f"orientation {n}": (oriented(CLEAN, n, **LOSSY), CLEAN) for n in STORED},
}
