"""The object alone: straight RGBA in the photo's own colour space."""

from collections.abc import Iterator

import cv2
import numpy as np
from PIL import Image

from whymask.imaging.geometry import Box, Bytes, bounds, size_of
from whymask.masks.foreground import Foreground
from whymask.masks.tiles import shifted, tiles, within

FAINT = 4
"""Alpha nearer than this to 0 or 255 is the network's noise."""
SNAPPED = np.r_[[0] * FAINT, FAINT : 256 - FAINT, [255] * FAINT].astype(np.uint8)
VISIBLE = 64
"""A patch of alpha that never reaches this is haze, and no part of the object."""
CELL = 4
"""Patches are told apart in cells of this many pixels a side, so a broken strand stays joined."""

Piece = tuple[Box, Bytes, Bytes]
"""A box, its colours (y, x, RGB) and their alpha (y, x)."""


def snapped(alpha: Bytes) -> Bytes:
    return np.asarray(cv2.LUT(alpha, SNAPPED), np.uint8)


def without_haze(alpha: Bytes) -> Bytes:
    """Faint patches cannot be seen, but they would stop an editor from trimming a cut-out."""
    peaks = cv2.dilate(alpha, np.ones((CELL, CELL), np.uint8), anchor=(0, 0))[::CELL, ::CELL]
    count, labels = cv2.connectedComponents((peaks >= FAINT).view(np.uint8))
    patches, kept = np.asarray(labels, np.int32), np.zeros(count, np.uint8)
    kept[patches[peaks >= VISIBLE]] = 255
    cells = cv2.resize(kept[patches], None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
    return alpha & within(np.asarray(cells, np.uint8), (0, 0, *size_of(alpha)))


def pieces(image: Image.Image, alpha: Bytes, box: Box, foreground: Foreground) -> Iterator[Piece]:
    """The object within `box` of `image`, in the frame of `alpha`, which covers that box."""
    for tile in tiles(size_of(alpha)):
        if not cv2.hasNonZero(opacity := snapped(within(alpha, tile))):
            continue
        place = shifted(tile, box)
        pixels = np.asarray(image.crop(place))
        colour = pixels[..., :3]
        if soft := bounds(np.asarray(cv2.inRange(opacity, np.array(1), np.array(254)))):
            colour = colour.copy()
            within(colour, soft)[:] = foreground.recover(
                within(colour, soft), within(opacity, soft), image.size, shifted(soft, place)
            )
        if image.mode == "RGBA":
            opacity = snapped(np.asarray(cv2.multiply(opacity, pixels[..., 3], scale=1 / 255)))
        yield tile, colour, opacity
