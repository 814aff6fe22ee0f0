"""Finding out, before a GPU relies on them, whether a model bears fp16 and batches."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from whymask.errors import ModelError, PassError
from whymask.imaging.geometry import Bytes, Floats, Size, resize
from whymask.runtime.batches import run_images
from whymask.runtime.sessions import OutOfMemoryError, Placement, Session

log = logging.getLogger(__name__)
TOLERANCE = 0.01


@dataclass(frozen=True)
class Limits:
    bears_fp16: bool = True
    bears_batches: bool = True

    def on(self, placement: Placement) -> Placement:
        if placement.precision == "fp16" and not self.bears_fp16:
            placement = replace(placement, precision="fp32")
        return placement if self.bears_batches else replace(placement, batch=1)


def scenes(size: Size) -> Bytes:
    """(2, y, x, RGB): a red ball on a mottled ground, and a dim, blurred mosaic."""
    rng, (y, x) = np.random.default_rng(0), np.indices(size[::-1])
    ball = resize(rng.integers(90, 170, (24, 24, 3), np.uint8), size)
    ball[np.hypot(x / size[0] - 0.45, y / size[1] - 0.55) < 0.25] = 210, 40, 30
    return np.stack([ball, resize(rng.integers(0, 128, (7, 7, 3), np.uint8), size)])


def agree(found: NDArray[Any], wanted: NDArray[Any]) -> bool:
    """Whether two sets of logits differ by no more than rounding explains."""
    most = TOLERANCE * max(1, np.abs(wanted).mean())
    return found.shape == wanted.shape and bool(np.abs(found - wanted).mean() <= most)


def find_limits(load: Callable[[Placement], Session], wish: Placement, images: Floats) -> Limits:
    """Against fp32 on each of `images` alone. Some graphs that declare a free batch fail on one,
    or let its images affect each other.

    Running out of memory is raised, since fp32 would need even more.
    """
    plain = load(replace(wish, precision="fp32", batch=len(images)))
    wanted = np.concatenate([run_images(plain, image[None]) for image in images])

    def works(run: Callable[[], Floats]) -> bool:
        try:
            return agree(run(), wanted)
        except OutOfMemoryError:
            raise
        except (ModelError, PassError):
            return False

    limits = Limits(bears_batches=works(partial(run_images, plain, images)))
    del plain
    if wish.precision == "fp16":
        half = limits.on(replace(wish, batch=len(images)))
        limits = replace(limits, bears_fp16=works(lambda: run_images(load(half), images)))
    if limits != Limits():
        log.warning("The model does not bear all that the device offers: %s", limits)
    return limits
