"""Resizing between the photo's frame and the network's. Serving and training both call this."""

from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

T = TypeVar("T", np.uint8, np.float32)
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Size = tuple[int, int]
"""Width and height in pixels."""
Box = tuple[int, int, int, int]
"""x0, y0, x1, y1 in pixels, with x1 and y1 just outside."""


def size_of(array: NDArray[np.generic]) -> Size:
    """The size of an array with axes (y, x, ...)."""
    return array.shape[1], array.shape[0]


def resize(array: NDArray[T], size: Size) -> NDArray[T]:
    """Stretch (y, x) or (y, x, channel) to `size`: area means down, bilinear up, on each axis."""
    width, height = size_of(array)
    shrunk = min(width, size[0]), min(height, size[1])
    if shrunk != (width, height):
        array = np.asarray(cv2.resize(array, shrunk, interpolation=cv2.INTER_AREA))
    if shrunk != size:
        array = np.asarray(cv2.resize(array, size, interpolation=cv2.INTER_LINEAR))
    return array


def fit_within(size: Size, pixels: int) -> Size:
    """`size`, scaled down in proportion until it holds about `pixels` at most."""
    scale = min(1.0, (pixels / (size[0] * size[1])) ** 0.5)
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def bounds(alpha: Bytes) -> Box | None:
    """Round the pixels above 0."""
    x, y, width, height = cv2.boundingRect(alpha)
    return (x, y, x + width, y + height) if width else None


def distance_to(chosen: NDArray[np.bool_]) -> Floats:
    """(y, x): the gap to the nearest `chosen` pixel, as a share of the side. 0 beside one."""
    steps = cv2.distanceTransform((~chosen).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    return np.asarray((steps - 1).clip(0, chosen.size) / chosen.size**0.5, np.float32)
