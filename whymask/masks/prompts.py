"""Prompts choose the object: a box round it, and points that are or are not part of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from whymask.errors import OptionError
from whymask.imaging.frames import Frames
from whymask.imaging.geometry import Box, Floats, Size, distance_to, size_of

Point = tuple[int, int]
POINT_SIGMA = 0.015
"""As a share of each side of the network's input."""
RIM = -2.0
"""In log-odds: down to here, doubtful pixels hold a piece together."""
RIM_REACH = 0.03
"""As a share of each side."""
BACKGROUND = -12.0
LEAST_PIECE = 0.08
"""Of the largest piece of a prompted mask. A smaller one stays only if it holds a keep point."""


@dataclass(frozen=True)
class Prompts:
    """In the pixels of one picture."""

    roi: Box | None = None
    keep: Sequence[Point] = ()
    drop: Sequence[Point] = ()

    def __bool__(self) -> bool:
        return bool(self.roi or self.keep or self.drop)

    def _check(self, size: Size) -> None:
        where = f"the {size[0]}x{size[1]} photo. Use pixels of the upright photo."
        if self.roi and (self.roi[2] > size[0] or self.roi[3] > size[1]):
            raise OptionError(f"roi {','.join(map(str, self.roi))} does not fit {where}")
        for name, points in (("keep", self.keep), ("drop", self.drop)):
            for x, y in points:
                if x >= size[0] or y >= size[1]:
                    raise OptionError(f"{name} {x},{y} is outside {where}")
        for x, y in self.keep:
            if (x, y) in self.drop:
                raise OptionError(f"{x},{y} is both a keep and a drop point. Use it for one.")
            if self.roi and not _holds(self.roi, (x, y)):
                raise OptionError(f"keep {x},{y} is outside the roi. Widen it, or move the point.")

    def reduced(self, frames: Frames) -> "Prompts":
        """From the photo's frame, which they must fit, to that of its reduced copy."""
        self._check(frames.photo)

        def moved(points: Sequence[Point]) -> list[Point]:
            centres = (frames.point(point, "photo", "reduced") for point in points)
            return [(int(x), int(y)) for x, y in centres]

        roi = self.roi and frames.box(self.roi, "photo", "reduced")
        return Prompts(roi, moved(self.keep), moved(self.drop))

    def view(self, size: Size, context: float) -> Box:
        """What a model is to see of the picture: all, or the roi and a share of it on each side."""
        x0, y0, x1, y1 = self.roi or (0, 0, *size)
        across, down = round(context * (x1 - x0)), round(context * (y1 - y0))
        return (
            max(0, x0 - across),
            max(0, y0 - down),
            min(size[0], x1 + across),
            min(size[1], y1 + down),
        )

    def within(self, view: Box) -> "Prompts":
        """In the frame of a crop that holds the roi."""
        left, top = view[:2]

        def moved(points: Sequence[Point]) -> list[Point]:
            return [(x - left, y - top) for x, y in points if _holds(view, (x, y))]

        roi = self.roi and (
            self.roi[0] - left,
            self.roi[1] - top,
            self.roi[2] - left,
            self.roi[3] - top,
        )
        return Prompts(roi, moved(self.keep), moved(self.drop))

    def maps(self, picture: Size, size: Size) -> Floats:
        """(roi or keep or drop, y, x) from 0 to 1, for a network that sees `picture` at `size`."""
        width, height = picture
        x = (np.arange(size[0], dtype=np.float32) + 0.5) * (width / size[0])
        y = (np.arange(size[1], dtype=np.float32) + 0.5) * (height / size[1])
        maps = np.zeros((3, len(y), len(x)), np.float32)
        if self.roi:
            x0, y0, x1, y1 = self.roi
            maps[0] = np.outer((y0 <= y) & (y < y1), (x0 <= x) & (x < x1))
        for plane, points in zip(maps[1:], (self.keep, self.drop), strict=True):
            for column, row in points:
                bump = np.outer(_bell((y - row - 0.5) / height), _bell((x - column - 0.5) / width))
                np.maximum(plane, bump, out=plane)
        return maps

    def select(self, logits: Floats, picture: Size) -> Floats:
        """For a model that takes no prompts: keep or drop the separate pieces under the points."""
        count, pieces = cv2.connectedComponents((logits > RIM).view(np.uint8))
        if self.keep:
            return _only(_under(self.keep, pieces, picture), pieces, logits)
        if self.drop:
            return _only({*range(count)} - _under(self.drop, pieces, picture), pieces, logits)
        return logits

    def tidy(self, logits: Floats, picture: Size) -> Floats:
        """For a model that does: without the crumbs that it leaves of the other objects."""
        _, pieces = cv2.connectedComponents((logits > 0).view(np.uint8))
        areas = np.bincount(pieces.ravel())
        large = np.flatnonzero(areas >= LEAST_PIECE * areas[1:].max(initial=0))
        return _only({*large.tolist(), *_under(self.keep, pieces, picture)}, pieces, logits)


def _under(points: Sequence[Point], pieces: np.ndarray, picture: Size) -> set[int]:
    columns, rows = size_of(pieces)
    return {int(pieces[y * rows // picture[1], x * columns // picture[0]]) for x, y in points}


def _only(wanted: set[int], pieces: np.ndarray, logits: Floats) -> Floats:
    """These pieces and their soft rims. Piece 0 is the background."""
    kept = np.isin(pieces, [*wanted - {0}])
    stays = (distance_to(kept) <= RIM_REACH) & (kept | (pieces == 0))
    return np.where(stays, logits, np.minimum(logits, np.float32(BACKGROUND)))


def _holds(box: Box, point: Point) -> bool:
    return box[0] <= point[0] < box[2] and box[1] <= point[1] < box[3]


def _bell(distance: Floats) -> Floats:
    sigmas = np.abs(distance) / POINT_SIGMA
    return np.where(sigmas < 4, np.exp(-np.square(sigmas) / 2), 0).astype(np.float32)
