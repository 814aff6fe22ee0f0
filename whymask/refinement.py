"""From a network's coarse logits to probabilities at the photo's size."""

from importlib import import_module
from importlib.util import find_spec

import cv2
import numpy as np

from whymask.errors import OptionError
from whymask.geometry import Bytes, Floats, Size, fit_within, resize, size_of
from whymask.options import Refine

PALETTE_PIXELS = 112 * 112
"""Local colours vary slowly, so a map this small holds them."""
PALETTE_SIGMA = 1.5
COLOUR_NOISE = 20.0
"""Object and background colours nearer than this, in 8-bit steps, say little about a pixel."""
COLOUR_WEIGHT = 2.0
"""The most that a pixel's colour can move its log-odds."""
OUTLINE_WIDTH = 7
"""In the network's output pixels."""
CRF_PIXELS = 200_000


def sigmoid(logits: Floats) -> Floats:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-30, 30))))


def to_bytes(logits: Floats) -> Bytes:
    """Log-odds as probabilities from 0 to 255."""
    return np.asarray(cv2.convertScaleAbs(sigmoid(logits), alpha=255), np.uint8)


def local_colour(pixels: Bytes, weights: Floats) -> Floats:
    """The mean of nearby `pixels` (y, x, RGB) under `weights` (y, x), as a small map."""
    size = fit_within(size_of(pixels), PALETTE_PIXELS)
    # The fourth power keeps out the cells that an edge crosses.
    weights = np.square(np.square(resize(weights, size)))[..., None] + np.float32(1e-12)
    weighted = np.concatenate([resize(pixels, size) * weights, weights], axis=2)
    blurred = np.asarray(cv2.GaussianBlur(weighted, (0, 0), PALETTE_SIGMA), np.float32)
    # Far from any weight, the mean over the whole photo takes over.
    overall = np.array(cv2.mean(weighted), np.float32)
    blurred += overall * (1e-4 / overall[3])
    return blurred[..., :3] / blurred[..., 3:]


def snap_to_edges(logits: Floats, pixels: Bytes) -> Floats:
    """Upsample `logits`, and nudge each pixel towards the side whose local colour it has.

    The nudge is bounded and acts only near the outline, so it cannot make or remove an object.
    """
    size, probability = size_of(pixels), sigmoid(logits)
    inside, outside = local_colour(pixels, probability), local_colour(pixels, 1 - probability)
    apart = inside - outside
    # slope . pixel + offset runs from -1 at the background's colour to 1 at the object's.
    slope = 2 * apart / (np.square(apart).sum(2, keepdims=True) + COLOUR_NOISE**2)
    is_object = (logits > 0).astype(np.float32)
    outline = cv2.morphologyEx(is_object, cv2.MORPH_GRADIENT, np.ones((OUTLINE_WIDTH,) * 2))
    offset = -(slope * (inside + outside)).sum(2) / 2
    products = cv2.multiply(resize(slope, size), pixels, dtype=cv2.CV_32F)
    side = cv2.transform(products, np.ones((1, 3), np.float32)) + resize(offset, size)
    weight = resize(COLOUR_WEIGHT * np.asarray(cv2.blur(outline, (3, 3)), np.float32), size)
    return np.asarray(resize(logits, size) + weight * side.clip(-1, 1), np.float32)


def dense_crf(logits: Floats, pixels: Bytes) -> Floats:
    """Krähenbühl and Koltun's fully connected CRF, on a copy of bounded size."""
    if not find_spec("pydensecrf"):
        raise OptionError("refine=crf needs the extra `crf`. Install whymask[crf].")
    size = fit_within(size_of(pixels), CRF_PIXELS)
    flat = resize(logits, size).ravel()
    crf = import_module("pydensecrf.densecrf").DenseCRF2D(*size, 2)
    crf.setUnaryEnergy(np.logaddexp(0, np.stack([flat, -flat])))
    crf.addPairwiseGaussian(sxy=3, compat=3)
    crf.addPairwiseBilateral(sxy=60, srgb=5, rgbim=resize(pixels, size).copy(), compat=3)
    outside, inside = np.log(np.array(crf.inference(5)).clip(min=1e-12))
    return np.asarray(inside - outside, np.float32).reshape(size[::-1])


def refine(logits: Floats, pixels: Bytes, size: Size, method: Refine) -> Bytes:
    """The mask (y, x) at `size`. `pixels` is the reduced photo, which bounds the work."""
    if method != "none":
        logits = (snap_to_edges if method == "edges" else dense_crf)(logits, pixels)
    return resize(to_bytes(resize(logits, size_of(pixels))), size)
