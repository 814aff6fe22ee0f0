"""Pictures to files. They carry pixels and a colour profile, never EXIF or other metadata."""

import io
from pathlib import Path

from PIL import Image

from whymask import png
from whymask.errors import OptionError
from whymask.geometry import Bytes
from whymask.options import Format, MaskOptions

FORMAT_OF = {".png": "png", ".webp": "webp", ".jpg": "jpeg", ".jpeg": "jpeg", ".json": "json"}
WEBP_MAX_SIDE = 16_383
QUALITY = 90


def encode(pixels: Bytes, format: Format, profile: bytes | None = None) -> bytes:
    """Grey (y, x), RGB or RGBA pixels as a file."""
    if format == "png":
        return png.encode(pixels, profile)
    if format == "webp" and max(pixels.shape) > WEBP_MAX_SIDE:
        raise OptionError(f"WebP holds at most {WEBP_MAX_SIDE} pixels a side. Use png.")
    file, is_mask = io.BytesIO(), pixels.ndim == 2
    # For lossless WebP, `quality` is the effort.
    quality = 0 if format == "webp" and is_mask else QUALITY
    Image.fromarray(pixels).save(
        file, format, quality=quality, lossless=is_mask, method=0, icc_profile=profile
    )
    return file.getvalue()


def file_kind(options: MaskOptions) -> str:
    """The subtype of the result's media type: png, webp, jpeg or json."""
    return "json" if options.output == "json" else options.format


def for_file(options: MaskOptions, path: Path) -> MaskOptions:
    """`options`, with the format that `path` asks for. The two must not contradict each other."""
    if not (kind := FORMAT_OF.get(path.suffix.lower())):
        raise OptionError(f"{path.name} must end in one of: {', '.join(FORMAT_OF)}.")
    given = options.model_dump(exclude_unset=True)
    chosen = MaskOptions.model_validate({"output" if kind == "json" else "format": kind} | given)
    if file_kind(chosen) != kind:
        raise OptionError(f"The options ask for {file_kind(chosen)}, but {path.name} is {kind}.")
    return chosen
