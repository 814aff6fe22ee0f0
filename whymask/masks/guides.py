"""What the matting network is told about a photo: the logits, local colours, and where to work."""

from dataclasses import dataclass

import cv2
import numpy as np

from whymask.imaging.geometry import Box, Bytes, Floats, Size, bounds, distance_to, resize, size_of

CELL = 8
"""The guides have one value for this many pixels a side."""
STRIDE = 16
"""Of the network's coarsest layer. Tiles lie on this lattice, and overlap by it."""
SURE, SUREST = 3.0, 8.0
"""In log-odds. Beyond the first a pixel is left alone, unless it is near one that is not."""
REACH_OUT, REACH_IN, FADE = 0.046, 0.025, 0.016
"""As shares of the side: how far strands may be added, and how deep background may be cleared.

The network's say fades towards those limits, so that they leave no visible line.
"""


def extend(colours: Floats, weights: Floats) -> Floats:
    """`colours` (y, x, RGB) where `weights` (y, x) are high, and the nearest such elsewhere."""

    def gather(level: Floats) -> Floats:
        if max(level.shape[:2]) == 1:
            return level
        wider = resize(gather(np.asarray(cv2.pyrDown(level), np.float32)), size_of(level))
        return np.asarray(cv2.scaleAdd(wider, 0.1, level), np.float32)

    weights = weights[..., None] + np.float32(1e-9)
    sums = gather(np.concatenate([colours * weights, weights], 2))
    return sums[..., :3] / sums[..., 3:]


def padded(values: Bytes, size: Size) -> Bytes:
    """Its last row and column repeat up to `size`."""
    more = 0, size[1] - values.shape[0], 0, size[0] - values.shape[1], cv2.BORDER_REPLICATE
    return np.asarray(cv2.copyMakeBorder(values, *more), np.uint8)


def as_bytes(shares: Floats) -> Bytes:
    return np.asarray(np.rint(255 * shares.clip(0, 1)), np.uint8)


def as_logits(levels: Bytes) -> Floats:
    return np.asarray(np.multiply(levels, 2 * SUREST / 255, dtype=np.float32) - SUREST)


@dataclass(frozen=True)
class Guided:
    """A photo with what the network is told about it. `STRIDE` divides its padded sides."""

    pixels: Bytes
    """(y, x, sRGB)."""
    levels: Bytes
    """(y, x): the logits, from 0 at minus `SUREST` to 255 at `SUREST`."""
    guides: Bytes
    """(row, column, 7): the object's nearby colour, the background's, and the zone to work in."""

    @classmethod
    def of(cls, logits: Floats, pixels: Bytes) -> "Guided":
        size = size_of(pixels)
        whole = size[0] + -size[0] % STRIDE, size[1] + -size[1] % STRIDE
        slack = np.minimum(
            REACH_OUT - distance_to(logits > -SURE), REACH_IN - distance_to(logits < SURE)
        )
        zone, levels = (
            padded(resize(as_bytes(shares), size), whole)
            for shares in (slack / FADE, 0.5 + logits / (2 * SUREST))
        )
        pixels, cells = padded(pixels, whole), (whole[0] // CELL, whole[1] // CELL)
        colours, coarse = resize(pixels, cells).astype(np.float32), as_logits(resize(levels, cells))
        # Only cells that are well clear of the outline give their colour.
        sides = [extend(colours, np.exp(2 * (side * coarse - 5).clip(max=0))) for side in (1, -1)]
        guides = np.dstack([*sides, resize(zone, cells)]).round().astype(np.uint8)
        return cls(pixels, levels, guides)

    @property
    def zone(self) -> Bytes:
        return self.guides[..., 6]

    def crop(self, box: Box) -> "Guided":
        x0, y0, x1, y1 = box
        guides = self.guides[y0 // CELL : y1 // CELL, x0 // CELL : x1 // CELL]
        return Guided(self.pixels[y0:y1, x0:x1], self.levels[y0:y1, x0:x1], guides)

    def surroundings(self, box: Box) -> Box:
        """`box`, and a stride more on each side across which the zone goes on."""
        left, top = (max(0, start - STRIDE) for start in box[:2])
        near = self.crop((left, top, box[2] + STRIDE, box[3] + STRIDE)).zone
        if not (cells := bounds(near)):
            return box
        corners = CELL * np.reshape(cells, (2, 2)) + (left, top)
        x0, y0 = (corners[0] // STRIDE * STRIDE).tolist()
        x1, y1 = (corners[1] + -corners[1] % STRIDE).tolist()
        return min(x0, box[0]), min(y0, box[1]), max(x1, box[2]), max(y1, box[3])

    def filled(self, side: int) -> "Guided":
        """Padded to a square."""
        size, cells = (side, side), (side // CELL, side // CELL)
        guides = padded(self.guides, cells)
        return Guided(padded(self.pixels, size), padded(self.levels, size), guides)

    def inputs(self) -> dict[str, Floats]:
        """Channels first. Colours and the zone run from 0 to 1."""

        def planes(values: Bytes) -> Floats:
            return np.multiply(values.transpose(2, 0, 1), 1 / 255, dtype=np.float32, order="C")

        logits = as_logits(self.levels)[None]
        return {"image": planes(self.pixels), "logits": logits, "guides": planes(self.guides)}
