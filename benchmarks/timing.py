"""Timing the library."""

import time
from collections.abc import Callable

from whymask.images import Photo
from whymask.masks import find_mask
from whymask.models import Model
from whymask.options import MaskOptions


def seconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def mask_file(model: Model, photo: bytes) -> bytes:
    return find_mask(Photo(photo), model, MaskOptions()).encode()
