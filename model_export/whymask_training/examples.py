"""Augmented training examples. Each depends on the seed and its number alone, so runs resume."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch.utils.data import Dataset

from whymask.evaluation.datasets import Pair
from whymask.evaluation.truths import OBJECT_ABOVE
from whymask.imaging.geometry import Bytes, Floats, resize, size_of
from whymask.masks.prompts import Prompts
from whymask_training.recipes import Augment, Recipe
from whymask_training.synthesis import choices
from whymask_training.synthesis.fittings import as_alpha, with_fittings

Crop = tuple[slice, slice]
BLANK_SHARE = 0.1
"""Of the object-free examples, those that are one flat colour."""
PASTED_OBJECTS, PASTED_ODDS = (0, 1, 2), (0.15, 0.7, 0.15)
PASTING_TRIES = 4
TWIN_SHARE = 0.25
"""Of pasted objects, those from the same photo, which only their place tells apart."""
INTRICACY_SIDE = 224
MOST_FAVOUR = 2.5
"""No photo comes up more often than this many times the median one, or less than its inverse."""


def random_crop(
    shape: tuple[int, ...], least: float, most: float, rng: np.random.Generator
) -> Crop:
    def span(length: int) -> slice:
        kept = max(1, round(length * rng.uniform(least, most)))
        start = int(rng.integers(length - kept + 1))
        return slice(start, start + kept)

    return span(shape[0]), span(shape[1])


def object_free_crop(truth: Bytes, rng: np.random.Generator) -> Crop | None:
    """The largest of some random crops that miss the object, if any does."""
    crops = (random_crop(truth.shape, 0.25, 0.7, rng) for _ in range(40))
    free = [crop for crop in crops if not truth[crop].any()]
    return max(free, key=lambda crop: truth[crop].size, default=None)


def close_up(truth: Bytes, rng: np.random.Generator) -> Crop:
    """The object's box, with each side moved in or out."""
    x, y, width, height = cv2.boundingRect(truth)

    def span(start: int, length: int) -> slice:
        before, after = np.rint(length * rng.uniform(-0.25, 0.2, 2)).astype(int)
        return slice(max(0, start - before), start + length + after)

    return span(y, height), span(x, width)


def far_view(image: Bytes, truth: Bytes, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
    """With more background: each margin is mirrored outwards, short of the object."""
    x, y, width, height = cv2.boundingRect(truth)
    margins = np.array([y, len(truth) - y - height, x, truth.shape[1] - x - width])
    top, bottom, left, right = (margins * rng.uniform(0.3, 0.95, 4)).astype(int).tolist()
    image, truth = (
        np.asarray(cv2.copyMakeBorder(part, top, bottom, left, right, cv2.BORDER_REFLECT), np.uint8)
        for part in (image, truth)
    )
    return image, truth


def intricacy(pair: Pair) -> float:
    """The object's outline over its area. It is high for small objects, and for thin ones."""
    inside = resize(pair.read()[1], (INTRICACY_SIDE, INTRICACY_SIDE)) > OBJECT_ABOVE
    outline = np.diff(inside, axis=0).sum() + np.diff(inside, axis=1).sum()
    return float((outline + 1) / (inside.sum() + INTRICACY_SIDE))


def recolour(image: Bytes, strength: float, rng: np.random.Generator) -> Bytes:
    brightness, contrast, saturation = rng.uniform(1 - strength, 1 + strength, 3)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    offset = np.full(3, image.mean() * (1 - contrast))
    matrix = brightness * np.column_stack([contrast * mix, offset])
    return np.asarray(cv2.transform(image, matrix), np.uint8)


def shrink(
    image: Bytes, truth: Bytes, least: float, rng: np.random.Generator
) -> tuple[Bytes, Bytes]:
    """A smaller copy on a grey ground of the same size."""
    scale = rng.uniform(least, 1)
    place = random_crop(truth.shape, scale, scale, rng)
    ground, empty = np.full_like(image, 128), np.zeros_like(truth)
    size = size_of(empty[place])
    ground[place], empty[place] = resize(image, size), resize(truth, size)
    return ground, empty


def augment(
    image: Bytes, truth: Bytes, size: int, settings: Augment, rng: np.random.Generator
) -> tuple[Bytes, Bytes]:
    """A random view of `image` (y, x, RGB) and `truth` (y, x), both `size` pixels a side."""
    crop = random_crop(truth.shape, settings.crop, 1.0, rng)
    if rng.random() < settings.empty_share:
        if rng.random() < BLANK_SHARE:
            colour = rng.integers(-64, 320, 3 if rng.random() < 0.5 else 1).clip(0, 255)
            return np.full((size, size, 3), colour, np.uint8), np.zeros((size, size), np.uint8)
        crop = object_free_crop(truth, rng) or crop
    elif settings.close_ups and rng.random() < settings.close_ups and truth.any():
        crop = close_up(truth, rng)
    elif settings.far_views and rng.random() < settings.far_views and truth.any():
        image, truth = far_view(image, truth, rng)
        crop = np.s_[:, :]
    image, truth = resize(image[crop], (size, size)), resize(truth[crop], (size, size))
    if settings.fittings and rng.random() < settings.fittings:
        image, truth = with_fittings(image, truth, rng)
    if settings.shrink < 1 and rng.random() < 0.5:
        image, truth = shrink(image, truth, settings.shrink, rng)
    if rng.random() < 0.5:
        image, truth = image[:, ::-1].copy(), truth[:, ::-1].copy()
    return recolour(image, settings.colour, rng), truth


class Examples(Dataset[tuple[Floats, ...]]):
    """An endless shuffled sequence, read by number and size.

    Each is a truth (1, y, x) in [0, 1], an input (3, y, x) and, if the network takes them, prompts.
    """

    def __init__(self, pairs: Sequence[Pair], recipe: Recipe) -> None:
        self.pairs, self.recipe = pairs, recipe
        odds = np.array([intricacy(pair) if recipe.favour_intricate else 1 for pair in pairs])
        odds = (odds / np.median(odds)).clip(1 / MOST_FAVOUR, MOST_FAVOUR)
        self._ends = odds.cumsum() / odds.mean()
        """Of each photo's stretch of an epoch."""

    def _number(self, index: int) -> int:
        epoch, place = divmod(index, len(self.pairs))
        rng = np.random.default_rng([self.recipe.seed, 0, epoch])
        spot = rng.permutation(len(self.pairs))[place] + rng.random()
        return int(self._ends[:-1].searchsorted(spot, "right"))

    def _view(self, number: int, size: int, rng: np.random.Generator) -> tuple[Bytes, Floats]:
        photo, truth = self.pairs[number].read()
        image = photo.reduced
        image, truth = augment(image, resize(truth, size_of(image)), size, self.recipe.augment, rng)
        return image, as_alpha(truth)

    def _prompted(
        self, number: int, image: Bytes, truth: Floats, rng: np.random.Generator
    ) -> tuple[Bytes, Prompts, Floats]:
        objects = choices.pieces(truth)
        wanted = 1 + rng.choice(PASTED_OBJECTS, p=PASTED_ODDS) if len(objects) == 1 else 0
        for _ in range(PASTING_TRIES):
            if len(objects) >= wanted:
                break
            source = number if rng.random() < TWIN_SHARE else int(rng.integers(len(self.pairs)))
            other, alpha = self._view(source, len(image), rng)
            for piece in choices.pieces(alpha)[:1]:
                image, objects = choices.paste(image, objects, other, piece, rng)
        return (image, *choices.choose(objects, rng)) if objects else (image, Prompts(), truth)

    def __getitem__(self, key: tuple[int, int]) -> tuple[Floats, ...]:
        (index, size), recipe = key, self.recipe
        number = self._number(index)
        rng, normalise = (
            np.random.default_rng([recipe.seed, 1, index]),
            recipe.preprocessing(size).normalise,
        )
        image, truth = self._view(number, size, rng)
        if not recipe.takes_prompts:
            return truth[None], normalise(image)
        prompts = Prompts()
        if rng.random() < recipe.augment.prompted:
            image, prompts, truth = self._prompted(number, image, truth, rng)
        return truth[None], normalise(image), prompts.maps((size, size), (size, size))
