"""The matting network's examples: crops of composites, with a real model's mistakes on them."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from torch.utils.data import Dataset

from whymask.evaluation.datasets import Pair
from whymask.files import write_whole
from whymask.imaging.geometry import Bytes, Floats, fit_within, resize, size_of
from whymask.masks.guides import CELL, STRIDE, Guided, as_logits
from whymask.masks.refinement import sigmoid
from whymask_training.recipes import Composites
from whymask_training.synthesis.composites import backdrop, composite
from whymask_training.synthesis.fittings import as_alpha

Coarse = Callable[[Bytes, int], Floats]
"""A photo (y, x, sRGB) and the side at which a model is to see it, to its logits."""
CROPS_A_SCENE = 24
SOURCE_PIXELS = 400 * 400
"""Larger photos are reduced to this first, so that hair has one scale in every data set."""
OWN_BACKGROUND_SHARE = 0.25
MOST_BOLDNESS = 3
LEAST_IOU, SCENE_TRIES = 0.75, 3
"""Where the model took the wrong object, there is nothing for matting to learn."""


class MattingExamples(Dataset[tuple[Floats, ...]]):
    """Each is alpha (1, y, x) and `Guided.inputs`. `cache` keeps scenes, which are slow to make."""

    def __init__(
        self, pairs: Sequence[Pair], settings: Composites, seed: int, coarse: Coarse, cache: Path
    ) -> None:
        self.pairs, self.settings, self.seed = pairs, settings, seed
        self.coarse, self.cache = coarse, cache

    def _photo(self, rng: np.random.Generator) -> tuple[Bytes, Bytes]:
        photo, truth = self.pairs[int(rng.integers(len(self.pairs)))].read()
        size = fit_within(photo.size, SOURCE_PIXELS)
        return resize(photo.reduced, size), resize(truth, size)

    def scene(self, rng: np.random.Generator) -> tuple[Bytes, Floats]:
        """A picture and its alpha."""
        image, truth = self._photo(rng)
        scale = rng.uniform(1.2, 2.3)
        size = round(scale * truth.shape[1]), round(scale * truth.shape[0])
        for _ in range(0 if rng.random() < self.settings.real_share else 8):
            source = (image, truth) if rng.random() < OWN_BACKGROUND_SHARE else self._photo(rng)
            if (back := backdrop(*source, size, rng)) is not None:
                picture, alpha = composite(image, truth, back, rng)
                return picture, as_alpha(alpha)
        # A drawn outline is a staircase, where a camera would show a ramp.
        return image, np.asarray(cv2.GaussianBlur(as_alpha(truth), (3, 3), 0.55), np.float32)

    def _crops(self, number: int, side: int) -> np.ndarray:
        rng = np.random.default_rng([self.seed, 0, number])
        for _ in range(SCENE_TRIES):
            picture, alpha = self.scene(rng)
            logits = resize(
                self.coarse(picture, int(rng.choice(self.settings.coarse_sizes))), size_of(alpha)
            )
            found, wanted = logits > 0, alpha > 0.5
            if (found & wanted).sum() >= LEAST_IOU * (found | wanted).sum():
                break
        # A photo smaller than a crop is enlarged, and any other is trimmed to whole strides.
        width, height = (max(side, length // STRIDE * STRIDE) for length in size_of(alpha))
        rows, columns = (
            np.arange(wanted) * min(wanted, length) // wanted
            for wanted, length in zip((height, width), alpha.shape, strict=True)
        )
        alpha = alpha[rows][:, columns]
        guided = Guided.of(logits[rows][:, columns], picture[rows].take(columns, 1))
        # Half of the crops go where the model is wrong. Without the others, the network would
        # learn to distrust it everywhere.
        wrong = np.abs(alpha - sigmoid(as_logits(guided.levels)))
        anywhere = guided.zone.ravel() + 1e-6
        mistaken = anywhere * (
            resize(wrong.astype(np.float32), size_of(guided.zone)).ravel() + 1e-6
        )
        odds = (anywhere / anywhere.sum() + mistaken / mistaken.sum()) / 2
        cells = side // CELL
        layout = [
            ("pixels", "u1", (side, side, 3)),
            ("levels", "u1", (side, side)),
            ("guides", "u1", (cells, cells, 7)),
            ("alpha", "f2", (side, side)),
        ]
        crops = np.empty(CROPS_A_SCENE, layout)
        for index, cell in enumerate(rng.choice(len(odds), CROPS_A_SCENE, p=odds)):
            corner = np.array(divmod(cell, guided.zone.shape[1])) - rng.integers(2, cells - 2, 2)
            y, x = CELL * corner.clip(0, np.subtract(guided.zone.shape, cells))
            crop = guided.crop((x, y, x + side, y + side))
            crops[index] = crop.pixels, crop.levels, crop.guides, alpha[y : y + side, x : x + side]
        return crops

    def __getitem__(self, key: tuple[int, int]) -> tuple[Floats, ...]:
        index, side = key
        rng = np.random.default_rng([self.seed, 1, index])
        number = int(rng.integers(self.settings.scenes))
        if not (path := self.cache / f"{side}-{number}.npy").exists():
            np.save(file := io.BytesIO(), self._crops(number, side))
            write_whole(path, file.getvalue())
        crop = np.load(path, mmap_mode="r")[rng.integers(CROPS_A_SCENE)]
        hues, turns, mirror = rng.permutation(3), int(rng.integers(4)), rng.choice([-1, 1])
        if rng.random() < 0.5:
            hues.sort()
        light = rng.uniform(0.75, 1, 3) * rng.uniform(0.45, 1) if rng.random() < 0.4 else np.ones(3)
        # Some models are surer than they should be, and none sees every whisker.
        boldness = rng.uniform(1, MOST_BOLDNESS) if rng.random() < 0.5 else 1
        guided = Guided(
            np.rint(crop["pixels"][..., hues] * light).astype(np.uint8),
            np.rint(127.5 + boldness * (crop["levels"] - 127.5)).clip(0, 255).astype(np.uint8),
            np.rint(crop["guides"][..., [*hues, *hues + 3, 6]] * [*light, *light, 1]).astype(
                np.uint8
            ),
        )
        maps = crop["alpha"][None].astype(np.float32), *guided.inputs().values()
        return tuple(np.rot90(planes, turns, (1, 2))[..., ::mirror].copy() for planes in maps)
