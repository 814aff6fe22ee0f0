"""Pictures with true alpha: a photo's object, with hair and holes, over another's background."""

import cv2
import numpy as np

from whymask.imaging.geometry import Bytes, Floats, Size, resize, size_of
from whymask.masks.guides import extend
from whymask_training.examples import object_free_crop, recolour
from whymask_training.synthesis import hair, strands
from whymask_training.synthesis.fittings import as_alpha, over, paint
from whymask_training.synthesis.hair import between

STUDIO_SHARE = 0.08
"""Of the backdrops, those that are a plain wall."""


def _blurred(values: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma), np.float32)


def _noise(size: Size, grain: float, rng: np.random.Generator) -> Floats:
    """(y, x), which varies over about `grain` pixels."""
    coarse = rng.standard_normal((2 + int(size[1] / grain), 2 + int(size[0] / grain)), np.float32)
    return np.asarray(cv2.resize(coarse, size, interpolation=cv2.INTER_CUBIC), np.float32)


def backdrop(image: Bytes, truth: Bytes, size: Size, rng: np.random.Generator) -> Bytes | None:
    """An object-free part of the photo, enlarged or mirrored to fill `size`, or a plain wall."""
    if rng.random() < STUDIO_SHARE:
        light = 12 * _noise(size, 500, rng)[..., None] + rng.uniform(90, 270) + rng.normal(0, 8, 3)
        return np.asarray(light.clip(0, 255), np.uint8)
    if not (crop := object_free_crop(truth, rng)):
        return None
    # Enlarged ones alone would teach that whatever is sharp is the object.
    scale = between(0.9, 5, rng)
    part = cv2.resize(image[crop], None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    more = np.maximum(0, np.subtract(size, size_of(part)))
    filled = cv2.copyMakeBorder(part, 0, int(more[1]), 0, int(more[0]), cv2.BORDER_REFLECT)
    return recolour(np.asarray(filled[: size[1], : size[0]], np.uint8), 0.3, rng)


def _cut_out(image: Bytes, truth: Bytes, size: Size) -> tuple[Floats, Floats]:
    """The object's colours, extended past its outline, and a smooth depth that is 0 on it."""
    solid = as_alpha(np.asarray(cv2.erode(truth, np.ones((3, 3), np.uint8)), np.uint8))
    core = np.asarray(cv2.erode(solid, np.ones((3, 3), np.uint8)), np.float32)
    colours = extend(image.astype(np.float32), np.square(core))
    depth = resize(_blurred(solid, 1.0), size) - np.float32(0.5)
    return np.asarray(cv2.resize(colours, size, interpolation=cv2.INTER_CUBIC), np.float32), depth


def _gaps(size: Size, rng: np.random.Generator) -> Floats:
    """A depth that is below 0 in scattered holes, or in the eyes of a mesh."""
    if rng.random() < 0.75:
        grain = between(10, 45, rng)
        return (rng.uniform(1.0, 2.0) - _noise(size, grain, rng)) * (grain / 8)
    y, x = np.indices(size[::-1], np.float32) * np.float32(2 * np.pi / between(6, 30, rng))
    across, down = strands.heading(rng.uniform(0, np.pi, 1))[0].astype(np.float32)
    mesh = np.maximum(np.cos(across * x + down * y), np.cos(down * x - across * y))
    threads = (mesh - np.float32(rng.uniform(0, 0.7))) / 2
    return np.asarray(np.maximum(threads, _noise(size, 200, rng) + 0.3))


def _foreground(
    image: Bytes, truth: Bytes, size: Size, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    colours, depth = _cut_out(image, truth, size)
    if rng.random() < 0.2:
        depth = np.minimum(depth, _gaps(size, rng))
    alpha = (0.5 + depth * np.float32(2.5 * size[0] / truth.shape[1])).clip(0, 1)
    shade = alpha * (1 + _noise(size, between(1.2, 4, rng), rng) * np.float32(rng.uniform(0, 0.08)))
    for opacity, brightness in hair.layers(alpha, rng) if rng.random() < 0.8 else ():
        shade += opacity * (brightness - shade)
        alpha += opacity * (1 - alpha)
    colours *= (shade / alpha.clip(min=1e-4))[..., None]
    for _ in range(rng.integers(1, 4) if rng.random() < 0.25 else 0):
        part = strands.fitting(alpha, rng)
        alpha = alpha + part * (1 - alpha)
        own = paint(image, as_alpha(truth), rng)
        colours = over(resize(own, size), colours, part / alpha.clip(min=1e-4))
    return colours.clip(0, 255), alpha


def _cluttered(back: Floats, alpha: Floats, rng: np.random.Generator) -> Floats:
    """`back`, with what is easily taken for hair: grass or grain behind the object, and shadow."""
    size = size_of(alpha)
    if rng.random() < 0.3:
        count = int(between(6, 400, rng))
        angles = rng.uniform(0, np.pi) + rng.normal(0, between(0.03, 1.5, rng), count)
        lengths = np.full(count, 4000 / count**0.6)
        lines = strands.curves(rng.random((count, 2)) * size, angles, lengths, 0.3, rng)
        drawn = strands.stroke(alpha.shape, lines, between(0.5, 4, rng))
        back = (
            back * (1 + _blurred(drawn, between(0.4, 2, rng)) * rng.uniform(-0.7, 0.7))[..., None]
        )
    if rng.random() < 0.3:
        shift = np.column_stack([np.eye(2), rng.normal((0, 12), 14)])
        cast = cv2.stackBlur(
            cv2.warpAffine(alpha, shift, size), (2 * int(rng.integers(2, 30)) + 1,) * 2
        )
        back = back * (1 - cast * rng.uniform(0.2, 0.8))[..., None]
    return back.clip(0, 255)


def composite(
    image: Bytes, truth: Bytes, back: Bytes, rng: np.random.Generator
) -> tuple[Bytes, Bytes]:
    """The object of `image` over `back`, at its size, as a camera would show it; and its alpha."""
    colours, alpha = _foreground(image, truth, size_of(back), rng)
    # Light mixes linearly in a lens, and as encoded in an editor.
    gamma, blur = 2 if rng.random() < 0.8 else 1, between(0.35, 1.4, rng)
    front = _blurred(colours**gamma * alpha[..., None], blur)
    alpha = _blurred(alpha, blur)
    ground = _cluttered(back.astype(np.float32), alpha, rng)
    mixed = (front + ground**gamma * (1 - alpha).clip(min=0)[..., None]) ** (1 / gamma)
    if rng.random() < 0.3:
        mixed += np.float32(rng.uniform(0.2, 0.9)) * (mixed - _blurred(mixed, 1.0))
    mixed *= np.float32(between(0.7, 1.25, rng))
    mixed += np.float32(between(0.4, 4, rng)) * rng.standard_normal((*alpha.shape, 1), np.float32)
    picture = mixed.clip(0, 255).round().astype(np.uint8)
    if rng.random() < 0.55:
        quality = cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 98))
        picture = np.asarray(cv2.imdecode(cv2.imencode(".jpg", picture, quality)[1], 1), np.uint8)
    return picture, np.rint(255 * alpha).astype(np.uint8)
