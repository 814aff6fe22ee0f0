"""A photo's mask, and what can be made of it."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import cv2
from PIL import Image
from pydantic import BaseModel, ConfigDict, WithJsonSchema

from whymask.errors import OptionError, OverwriteError
from whymask.files import write_whole
from whymask.imaging import encoding
from whymask.imaging.decoding import MAX_SIDE
from whymask.imaging.geometry import Box, Bytes, bounds, resize
from whymask.imaging.photos import Photo
from whymask.masks.layouts import Layout, layout_for, margin_pixels
from whymask.masks.options import MaskOptions, for_file
from whymask.masks.rendering import Renderer, binary
from whymask.outputs import identity

# Many OpenAPI tools cannot read the schema of a tuple.
BOX_SCHEMA = {"type": "array", "items": {"type": "integer"}, "minItems": 4, "maxItems": 4}
PREVIEW_PIXELS = 500_000


class Summary(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    model: str
    width: int
    height: int
    box: Annotated[Box, WithJsonSchema(BOX_SCHEMA)] | None
    """[x0, y0, x1, y1] round the object, with x1 and y1 just outside it. Null with no object."""
    area: float
    """The object's share of the image."""
    confidence: float
    """The mean probability of the object's pixels. 0 with no object."""


class Timings(dict[str, float]):
    """Seconds by stage."""

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self[name] = time.perf_counter() - started


@dataclass(repr=False)
class Mask:
    photo: Photo
    model: str
    options: MaskOptions
    alpha: Bytes
    """(y, x) over the whole upright photo, at the size at which it was refined."""
    timings: Timings
    layout: Layout | None = None
    """In place of the one that the options ask for."""

    @cached_property
    def probabilities(self) -> Bytes:
        """(y, x) at the upright photo's size; 255 is certainly the object."""
        return resize(self.alpha, self.photo.size)

    @cached_property
    def values(self) -> Bytes:
        """The probabilities, or 0 and 255 under a threshold."""
        return binary(self.probabilities, self.options.threshold)

    def _is_object(self, alpha: Bytes) -> Bytes:
        return binary(alpha, 0.5 if self.options.threshold is None else self.options.threshold)

    @cached_property
    def box(self) -> Box | None:
        """Round the object, with x1 and y1 just outside it."""
        # The peaks of the columns and of the rows place it with no mask at full size.
        width, height = self.photo.size
        columns = bounds(self._is_object(resize(self.alpha.max(0, keepdims=True), (width, 1))))
        rows = bounds(self._is_object(resize(self.alpha.max(1, keepdims=True), (1, height))))
        return (columns[0], rows[1], columns[2], rows[3]) if columns and rows else None

    def summary(self) -> Summary:
        is_object = self._is_object(self.alpha)
        return Summary(
            model=self.model,
            width=self.photo.size[0],
            height=self.photo.size[1],
            box=self.box,
            area=cv2.countNonZero(is_object) / is_object.size if self.box else 0,
            confidence=cv2.mean(self.alpha, is_object)[0] / 255 if self.box else 0,
        )

    def _layout(self) -> Layout:
        box = self.box if self.options.crop or self.options.size else None
        return self.layout or layout_for(self.options, self.photo.size, box)

    def _render(self, layout: Layout) -> tuple[Bytes, bytes | None]:
        """The picture that the options ask for, and its ICC profile."""
        options, photo, (width, height) = self.options, self.photo, layout.canvas
        if width * height > photo.max_pixels or max(width, height) > MAX_SIDE:
            raise OptionError(
                f"The result would be {width}x{height} pixels. The limits are "
                f"{photo.max_pixels / 1e6:g} megapixels and {MAX_SIDE} pixels a side. "
                "Use a smaller size or margin."
            )
        renderer = Renderer(photo, self.alpha, options, layout)
        if options.output == "cutout":
            return renderer.cutout(self.box), photo.profile
        if options.output == "overlay":
            return renderer.overlay(), photo.profile
        return renderer.mask(), None

    def image(self) -> Image.Image:
        """The mask, cut-out or overlay that the options ask for."""
        pixels, profile = self._render(self._layout())
        image = Image.fromarray(pixels)
        if profile:
            image.info["icc_profile"] = profile
        if self.photo.dpi:
            image.info["dpi"] = self.photo.dpi
        return image

    def encode(self) -> bytes:
        """The file that the options ask for."""
        if self.options.output == "json":
            return self.summary().model_dump_json().encode()
        options = self.options.with_background_file(None)
        with self.timings.stage("render"):
            pixels, profile = self._render(self._layout())
        with self.timings.stage("encode"):
            return encoding.encode(pixels, options.format, profile, self.photo.dpi, options.quality)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result in the format that the file name asks for, but never over an input."""
        file, photos = Path(path), (self.photo, self.options.background_file)
        if (own := identity(file)) and any(
            p and p.path and identity(p.path) == own for p in photos
        ):
            raise OverwriteError.of_input(file)
        write_whole(file, replace(self, options=for_file(self.options, file)).encode())

    def __repr__(self) -> str:
        found = self.summary()
        what = f"box {found.box}, confidence {found.confidence:.2f}" if found.box else "no object"
        return f"<Mask {found.width}x{found.height} by {self.model}: {what}>"

    def _repr_png_(self) -> bytes:
        """What a notebook shows, small enough not to swell its file."""
        pixels, profile = self._render(self._layout().within(PREVIEW_PIXELS))
        return encoding.encode(pixels, "png", profile)


def working_memory(photo: Photo, options: MaskOptions | None = None) -> int:
    """Roughly the most bytes that it takes to decode `photo` and make the requested file.

    It reads headers alone.
    """
    if options is None or options.output == "json":
        return 12 * photo.pixels
    margin = margin_pixels(options, max(photo.stored_size)) if options.crop else 0
    canvas = math.prod(options.size or [side + 2 * margin for side in photo.stored_size])
    canvas = min(canvas, photo.max_pixels)
    added = canvas if options.size else canvas - photo.pixels
    memory = photo.pixels * (12 if options.output == "mask" else 20) + 24 * added
    if options.format == "webp":
        memory += 14 * canvas
    if picture := options.background_file:
        memory += working_memory(picture)
    return memory
