"""Learned matting: true alpha from any model's coarse logits and the photo, near the outline."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import cv2
import numpy as np
from PIL import Image

from whymask.imaging.geometry import Box, Bytes, Floats, distance_to, resize, size_of
from whymask.masks.guides import CELL, STRIDE, SURE, Guided, as_bytes, padded

PIXELS = 3_100_000
"""Photos are matted at up to this size, which is half of each side of a 12-megapixel one."""
BAND = 160
"""The height of a row of tiles."""
WIDEST_TILE = 1024
MOST_LANES = 4
"""Each holds a tile's activations."""
SCOUTED_PIXELS, SCOUT_PIXELS = 1_000_000, 300_000
"""A photo above the first size is also matted at about the second, to learn where it has strands.

Its zone is wider than the network sees, and far from the outline any texture passes for hair.
"""
STRAND, STRAND_REACH = 48, 0.008
"""The alpha from which the scout has found one, and how far round it alpha may then lie."""

CLEAR = -SURE - 0.1
"""In log-odds: still sure once it is rounded to a level."""

Network = Callable[[dict[str, Floats]], Floats]
"""`Guided.inputs`, each with a batch axis, to alpha (batch, 1, y, x)."""


def without_doubts(logits: Floats) -> Floats:
    """Clears each patch that the model wondered about but took no part of, which would be haze."""
    count, labels = cv2.connectedComponents((logits > -SURE).view(np.uint8))
    patches, taken = np.asarray(labels, np.int32), np.zeros(count, bool)
    taken[patches[logits >= 0]] = True
    return np.where(taken[patches], logits, np.minimum(logits, np.float32(CLEAR)))


def tiles(zone: Bytes) -> Iterator[Box]:
    """Boxes of pixels that cover the cells (row, column) of `zone` that are not 0."""
    step = STRIDE // CELL
    active = np.asarray(zone.reshape(len(zone) // step, step, -1, step).any((1, 3)))
    rows = np.flatnonzero(active.any(1))
    if not len(rows):
        return
    span = np.arange(rows[0], rows[-1] + 1)
    for band in np.array_split(span, max(1, len(span) * STRIDE // BAND)):
        columns = np.flatnonzero(active[band].any(0))
        # A gap is worth skipping once it is wider than the overlaps that this adds.
        for run in np.split(columns, np.flatnonzero(np.diff(columns) > 3) + 1):
            for part in np.array_split(run, 1 + len(run) * STRIDE // WIDEST_TILE):
                if len(part):
                    used = band[active[band][:, part].any(1)]
                    x0, y0, x1, y1 = part[0], used[0], part[-1] + 1, used[-1] + 1
                    yield int(x0 * STRIDE), int(y0 * STRIDE), int(x1 * STRIDE), int(y1 * STRIDE)


def squares(zone: Bytes, side: int) -> Iterator[Box]:
    """Like `tiles`, on a grid. With its overlap, each fits in a square of `side` pixels."""
    (columns, rows), step = size_of(zone), (side - 2 * STRIDE) // CELL
    for y, x in product(range(0, rows, step), range(0, columns, step)):
        if zone[y : y + step, x : x + step].any():
            yield x * CELL, y * CELL, min(columns, x + step) * CELL, min(rows, y + step) * CELL


def _scout(logits: Floats, pixels: Bytes, draw: Callable[[Bytes], Bytes]) -> Bytes:
    """255 where the photo has anything but background, fading to 0."""
    factor = round(math.sqrt(pixels[..., 0].size / SCOUT_PIXELS))
    alpha = draw(np.asarray(Image.fromarray(pixels).reduce(factor)))
    strands = resize(np.uint8(255) * (alpha >= STRAND), size_of(logits)) > 0
    allowed = as_bytes(1 - distance_to(strands | (logits > -SURE)) / STRAND_REACH)
    return resize(allowed, size_of(pixels))


def matte(
    logits: Floats, pixels: Bytes, network: Network, lanes: int = 1, side: int | None = None
) -> Bytes:
    """Alpha (y, x) at the size of `pixels`. Outside the zone it is wholly opaque or clear.

    `lanes` tiles run side by side, which gets more from the cores than sharing out each one.
    With a `side`, every tile is a square of that size.
    """
    logits = without_doubts(logits)
    draw = partial(_in_tiles, logits, network=network, lanes=lanes, side=side)
    if pixels[..., 0].size <= SCOUTED_PIXELS:
        return draw(pixels)
    allowed = _scout(logits, pixels, draw)
    return np.asarray(cv2.multiply(draw(pixels, allowed), allowed, scale=1 / 255))


def _in_tiles(
    logits: Floats,
    pixels: Bytes,
    allowed: Bytes | None = None,
    *,
    network: Network,
    lanes: int,
    side: int | None,
) -> Bytes:
    """No tile is run for a part of the zone where `allowed` (y, x) is 0."""
    guided = Guided.of(logits, pixels)
    zone = guided.zone
    if allowed is not None:
        zone = np.minimum(zone, resize(padded(allowed, size_of(guided.pixels)), size_of(zone)))
    mask = np.uint8(255) * (guided.levels[: pixels.shape[0], : pixels.shape[1]] > 127)

    def draw(box: Box) -> None:
        x0, y0, x1, y1 = box
        left, top, _, _ = seen = guided.surroundings(box)
        tile = guided.crop(seen)
        inputs = (tile.filled(side) if side else tile).inputs()
        alpha = network({name: array[None] for name, array in inputs.items()})[0, 0]
        place = mask[y0:y1, x0:x1]
        core = alpha[y0 - top :, x0 - left :][: place.shape[0], : place.shape[1]]
        place[:] = cv2.convertScaleAbs(core.clip(0, 1), alpha=255)

    boxes = list(squares(zone, side) if side else tiles(zone))
    with ThreadPoolExecutor(min(lanes, MOST_LANES)) as pool:
        list((pool.map if lanes > 1 and len(boxes) > 2 else map)(draw, boxes))
    return mask
