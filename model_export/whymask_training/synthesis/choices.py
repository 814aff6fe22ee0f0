"""Pictures with several objects, and prompts that choose among them."""

import cv2
import numpy as np

from whymask.imaging.geometry import Box, Bytes, Floats, bounds, size_of
from whymask.masks.prompts import Point, Prompts
from whymask_training.synthesis.fittings import over

LEAST_AREA = 0.005
"""Of the picture. Smaller pieces are not objects that someone would choose."""
LEAST_SHOWING = 0.45


def box_of(alpha: Floats) -> Box:
    return bounds((alpha > 0.5).view(np.uint8)) or (0, 0, 0, 0)


def is_sizeable(alpha: Floats) -> bool:
    return bool((alpha > 0.5).mean() > LEAST_AREA)


def pieces(alpha: Floats) -> list[Floats]:
    """The separate objects of a mask. Crumbs belong to the nearest."""
    count, labels = cv2.connectedComponents((alpha > 0.5).view(np.uint8))
    large = [n for n in range(1, count) if (labels == n).mean() > max(LEAST_AREA, alpha.mean() / 8)]
    distances = [cv2.distanceTransform((labels != n).view(np.uint8), cv2.DIST_L2, 3) for n in large]
    nearest = np.argmin(distances, 0) if large else 0
    return [alpha * (nearest == index) for index in range(len(large))]


def paste(
    image: Bytes, objects: list[Floats], other: Bytes, alpha: Floats, rng: np.random.Generator
) -> tuple[Bytes, list[Floats]]:
    """Put the object of `other` partly over or behind the first of `objects`.

    Returns the picture and what shows of each object, the new one last. If one would be mostly
    hidden, nothing is pasted.
    """
    first, second = (np.reshape(box_of(one), (2, 2)) for one in (objects[0], alpha))
    scale = np.clip(np.sqrt(objects[0].sum() / alpha.sum() * rng.uniform(0.25, 1.2)), 0.3, 1.5)
    spans = (np.ptp(first, axis=0) + scale * np.ptp(second, axis=0)) / 2
    shift = spans * (rng.choice([-1, 1]) * rng.uniform(0.3, 0.85), rng.normal(0, 0.2))
    side = np.array(size_of(image))
    centre = (first.mean(0) + shift).clip(0.15 * side, 0.85 * side)
    matrix = np.column_stack([scale * np.eye(2), centre - scale * second.mean(0)])
    colours = cv2.warpAffine(other, matrix, size_of(image), borderMode=cv2.BORDER_REPLICATE)
    moved = np.asarray(cv2.warpAffine(alpha, matrix, size_of(image)), np.float32)
    wholes = [*objects, moved]
    if rng.random() < 0.35:
        moved = moved * (1 - objects[0])
        showing = [objects[0], *(one * (1 - moved) for one in objects[1:]), moved]
    else:
        showing = [*(one * (1 - moved) for one in objects), moved]
    for part, whole in zip(showing, wholes, strict=True):
        if not is_sizeable(part) or part.sum() < LEAST_SHOWING * whole.sum():
            return image, objects
    pasted = over(colours.astype(np.float32), image.astype(np.float32), moved)
    return pasted.round().astype(np.uint8), showing


def click(alpha: Floats, rng: np.random.Generator) -> Point:
    """A point on the object. People aim away from its edge."""
    inside = np.pad(alpha > 0.5, 1).view(np.uint8)
    depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1].ravel().cumsum(dtype=float)
    row, column = divmod(int(depth.searchsorted(rng.random() * depth[-1])), alpha.shape[1])
    return column, row


def drag(alpha: Floats, rng: np.random.Generator) -> Box:
    """A box round the object, a little loose."""
    corners = np.reshape(box_of(alpha), (2, 2))
    slack = np.ptp(corners, axis=0) * rng.exponential(0.04, (2, 2)) * [[-1], [1]]
    x0, y0, x1, y1 = np.rint(corners + slack).astype(int).ravel().tolist()
    return x0, y0, x1, y1


def choose(objects: list[Floats], rng: np.random.Generator) -> tuple[Prompts, Floats]:
    """Prompts for some of `objects`, and the mask that they ask for."""
    shuffled = [objects[index] for index in rng.permutation(len(objects))]
    count = 1 if rng.random() < 0.85 else 2
    wanted, others = shuffled[:count], shuffled[count:]
    mask = np.asarray(np.sum(wanted, 0).clip(max=1), np.float32)
    kinds = rng.permutation(["roi", "keep", "drop"])[: 1 if rng.random() < 0.85 else 2]
    if not others and is_sizeable(1 - mask):
        others = [1 - mask]

    def clicks(kind: str, things: list[Floats]) -> list[Point]:
        repeats = 1 if rng.random() < 0.8 else 2
        return [click(thing, rng) for thing in things * repeats] if kind in kinds else []

    roi = drag(mask, rng) if "roi" in kinds else None
    return Prompts(roi, clicks("keep", wanted), clicks("drop", others)), mask
