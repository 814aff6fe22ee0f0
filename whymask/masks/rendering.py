"""Masks, cut-outs and overlays on their canvas, from no more of the photo than it shows."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from whymask.imaging import colours
from whymask.imaging.geometry import Box, Bytes, Size, bounds, resize, size_of
from whymask.imaging.photos import Photo
from whymask.masks import backdrops, cutouts
from whymask.masks.cutouts import Piece, snapped
from whymask.masks.foreground import Foreground
from whymask.masks.layouts import Extent, Layout, carried, grown, overlap, rounded, sides
from whymask.masks.options import MaskOptions
from whymask.masks.tiles import TILE, blend, shifted, stretched, tiles, within
from whymask.masks.values import Colour

HIGHLIGHT = Colour(0, 200, 120)
HIGHLIGHT_OPACITY = 0.5


def binary(alpha: Bytes, threshold: float | None) -> Bytes:
    """0 and 255, or with no threshold `alpha` itself."""
    if threshold is None:
        return alpha
    return np.asarray(cv2.threshold(alpha, threshold * 255, 255, cv2.THRESH_BINARY)[1], np.uint8)


def _resampled(image: Image.Image, extent: Extent, size: Size) -> Image.Image:
    """Pillow scales RGBA in premultiplied alpha, so hidden colours never bleed in."""
    x0, y0, x1, y1 = np.clip(extent, 0, 2 * image.size).tolist()
    return image.resize(size, Image.Resampling.BICUBIC, (x0, y0, x1, y1))


def _rgba(colour: Bytes, alpha: Bytes) -> Bytes:
    rgba = np.asarray(cv2.cvtColor(colour, cv2.COLOR_RGB2RGBA), np.uint8)
    rgba[..., 3] = alpha
    return rgba


def _alone(pieces: Iterable[Piece], size: Size) -> Bytes:
    """RGBA. Fully transparent pixels stay zero, so the background cannot be recovered."""
    canvas = np.zeros((size[1], size[0], 4), np.uint8)
    for box, colour, alpha in pieces:
        cv2.copyTo(_rgba(colour, alpha), alpha, within(canvas, box))
    return canvas


def _over(pieces: Iterable[Piece], canvas: Bytes) -> Bytes:
    """Lay `pieces` over the RGB or RGBA `canvas`."""
    for box, colour, alpha in pieces:
        under, is_opaque = within(canvas, box), alpha.min() == 255
        if canvas.shape[2] == 3:
            opacity = None if is_opaque else alpha / np.float32(255)
            under[:] = colour if opacity is None else blend(colour, under, opacity, 1 - opacity)
        elif is_opaque:
            under[:] = _rgba(colour, alpha)
        else:
            layers = Image.fromarray(under.copy()), Image.fromarray(_rgba(colour, alpha))
            under[:] = np.asarray(Image.alpha_composite(*layers))
    return canvas


@dataclass(frozen=True)
class Renderer:
    photo: Photo
    alpha: Bytes
    """(y, x) over the whole photo, at any size."""
    options: MaskOptions
    layout: Layout

    def _window(self, extent: Extent) -> Box | None:
        """The part of the canvas that shows `extent` of the photo."""
        return overlap(self.layout.on_canvas(extent), (0, 0, *self.layout.canvas))

    def _source(self, window: Box, size: Size) -> Extent:
        """What `window` shows of a copy of the photo at `size`."""
        return carried(self.layout.in_photo(window), (0, 0, *self.photo.size), (0, 0, *size))

    def _alpha_in(self, window: Box) -> Bytes:
        if self.layout.is_unscaled:
            alpha = stretched(self.alpha, self.photo.size, rounded(self.layout.in_photo(window)))
        else:
            extent = self._source(window, size_of(self.alpha))
            alpha = np.asarray(_resampled(Image.fromarray(self.alpha), extent, sides(window)))
        return binary(alpha, self.options.threshold)

    def mask(self) -> Bytes:
        """(y, x), black beyond the photo."""
        window = self._window((0, 0, *self.photo.size))
        if window and sides(window) == self.layout.canvas:
            return self._alpha_in(window)
        canvas = np.zeros(self.layout.canvas[::-1], np.uint8)
        if window:
            within(canvas, window)[:] = self._alpha_in(window)
        return canvas

    def overlay(self) -> Bytes:
        """The photo as RGB, tinted where the mask is, and white beyond its edges."""
        window, (width, height) = self._window((0, 0, *self.photo.size)), self.layout.canvas
        canvas = np.empty((height, width, 3), np.uint8)
        if window != (0, 0, width, height):
            canvas.fill(255)
        if not window:
            return canvas
        if self.layout.is_unscaled:
            image, origin = self.photo.full, rounded(self.layout.in_photo(window))
        else:
            image = self.photo.at_least(self.layout.scale)
            image = _resampled(image, self._source(window, image.size), sides(window))
            origin = (0, 0, *image.size)
        alpha = self._alpha_in(window)
        highlight = backdrops.plain(HIGHLIGHT, (TILE, TILE), self.photo.profile)
        for tile in tiles(sides(window)):
            pixels = np.asarray(colours.on_white(image.crop(shifted(tile, origin))))
            if cv2.hasNonZero(part := within(alpha, tile)):
                opacity = part * np.float32(HIGHLIGHT_OPACITY / 255)
                pixels = blend(
                    within(highlight, (0, 0, *sides(tile))), pixels, opacity, 1 - opacity
                )
            within(canvas, shifted(tile, window))[:] = pixels
        return canvas

    def cutout(self, box: Box | None) -> Bytes:
        """RGBA with straight alpha, or RGB if the background is opaque. `box` is the object's."""
        if self.options.background or self.options.background_file:
            canvas = _over(self._shadow(box), self._backdrop())
        elif self.options.shadow:
            canvas = _alone(self._shadow(box), self.layout.canvas)
        else:
            return _alone(self._object(), self.layout.canvas)
        return _over(self._object(), canvas)

    def _backdrop(self) -> Bytes:
        if picture := self.options.background_file:
            return backdrops.covering(picture, self.layout.canvas, self.photo.profile)
        if isinstance(colour := self.options.background, Colour):
            return backdrops.plain(colour, self.layout.canvas, self.photo.profile)
        return backdrops.blurred(self.photo, self.alpha, self.layout)

    def _shadow(self, box: Box | None) -> Iterator[Piece]:
        if not (box and self.options.shadow):
            return
        darkness, extent = backdrops.shadow(self._opacity(), self.photo.size, box)
        if not (window := self._window(extent)):
            return
        whole = self.layout.on_canvas(extent)
        for tile in tiles(sides(window)):
            place = shifted(tile, window)
            part = rounded(carried(place, whole, (0, 0, *sides(whole))))
            if cv2.hasNonZero(opacity := stretched(darkness, sides(whole), part)):
                yield place, np.zeros((*opacity.shape, 3), np.uint8), opacity

    def _opacity(self) -> Bytes:
        """`alpha`, less what the photo itself has of transparency."""
        if (image := self.photo.reduced_image).mode != "RGBA":
            return self.alpha
        own = resize(np.asarray(image.getchannel("A")), size_of(self.alpha))
        return np.asarray(cv2.multiply(self.alpha, own, scale=1 / 255), np.uint8)

    def _object(self) -> Iterator[Piece]:
        """In the canvas's pixels."""
        threshold = self.options.threshold
        alpha = cutouts.without_haze(self.alpha) if threshold is None else self.alpha
        if not (cells := bounds(alpha)):
            return
        extent = carried(grown(cells, 1), (0, 0, *size_of(alpha)), (0, 0, *self.photo.size))
        reach = overlap(grown(extent, math.ceil(2 / self.layout.scale)), (0, 0, *self.photo.size))
        if not (window := reach and self._window(reach)):
            return
        foreground = Foreground(self.photo.reduced_image, alpha)
        if self.layout.is_unscaled:
            box = rounded(self.layout.in_photo(window))
            opacity = binary(stretched(alpha, self.photo.size, box), threshold)
            found = cutouts.pieces(self.photo.full, opacity, box, foreground)
        else:
            found = self._scaled(alpha, foreground, window)
        for tile, colour, opacity in found:
            yield shifted(tile, window), colour, opacity

    def _scaled(self, alpha: Bytes, foreground: Foreground, window: Box) -> Iterator[Piece]:
        """The object is cut from the smallest copy that has the detail, and then scaled."""
        image, threshold = self.photo.at_least(self.layout.scale), self.options.threshold
        extent = self._source(window, image.size)
        box = overlap(grown(extent, 2), (0, 0, *image.size)) or (0, 0, *image.size)
        opacity = binary(stretched(alpha, image.size, box), threshold)
        layer = _alone(cutouts.pieces(image, opacity, box, foreground), sides(box))
        extent = carried(extent, box, (0, 0, *sides(box)))
        scaled = _resampled(Image.fromarray(layer), extent, sides(window))
        is_binary = threshold is not None and image.mode == "RGB"
        for tile in tiles(scaled.size):
            pixels = np.asarray(scaled.crop(tile))
            if cv2.hasNonZero(opacity := snapped(pixels[..., 3])):
                colour = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), np.uint8)
                yield tile, colour, binary(opacity, 0.5 if is_binary else None)
