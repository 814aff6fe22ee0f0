"""From a photo to its mask: decode, predict, refine."""

import numpy as np

from whymask.imaging.frames import Frames
from whymask.imaging.geometry import Box, Bytes, Floats, bounds, resize, size_of
from whymask.imaging.photos import Photo
from whymask.masks import matting
from whymask.masks.mask import Mask, Timings
from whymask.masks.options import MaskOptions
from whymask.masks.prompts import BACKGROUND, Prompts
from whymask.masks.refinement import refine
from whymask.masks.tiles import within
from whymask.models.model import Model

CONTEXT = 0.25
"""Of an roi's sides: what a model that takes prompts also sees on each side of it."""
CLOSER_SHARE, CLOSER_SIDE = 0.6, 24
"""What is worth a second look: at most this share of the photo, and this many pixels a side."""
CERTAIN, CONFIRMED = 8.0, 4.0
"""The log-odds that a mask must reach somewhere, or else a glance."""
GLIMPSED_SHARE = 1 / 256
"""Of the photo. A glance could miss a smaller object."""


def _unless_imagined(logits: Floats, pixels: Bytes, model: Model) -> Floats:
    """Looking closely, a network takes details of an empty scene for objects. So a weak mask is
    cleared unless a glance at a smaller size finds something too."""
    feed = model.card.glance
    if not feed or logits.max() >= CERTAIN or (logits > 0).mean() < GLIMPSED_SHARE:
        return logits
    (glimpsed,) = model.run("glance", image=feed.normalise(feed.view(pixels))[None]).values()
    return logits if glimpsed.max() >= CONFIRMED else np.minimum(logits, np.float32(BACKGROUND))


def _predict(pixels: Bytes, model: Model, prompts: Prompts) -> Floats:
    """`prompts` are in the frame of `pixels`."""
    if not prompts:
        return _unless_imagined(model.predict(pixels), pixels, model)
    if not model.has("prompted"):
        return prompts.select(model.predict(pixels), size_of(pixels))
    feed = model.card.input
    image, maps = feed.normalise(model.view(pixels)), prompts.maps(size_of(pixels), feed.size)
    (logits,) = model.run("prompted", image=image[None], prompts=maps[None]).values()
    return prompts.tidy(np.asarray(logits[0, 0], np.float32), size_of(pixels))


def _look(pixels: Bytes, model: Model, prompts: Prompts) -> tuple[Box, Floats]:
    """The part of `pixels` that the model saw, and its logits for that."""
    size, takes_prompts = size_of(pixels), bool(prompts) and model.has("prompted")
    view = prompts.view(size, CONTEXT if takes_prompts else 0)
    logits = _predict(within(pixels, view), model, prompts.within(view))
    if prompts.roi or not takes_prompts:
        return view, logits
    # Once points have found a small object, a second look at it alone gives the detail of an roi.
    found = Prompts(bounds((resize(logits, size) > 0).view(np.uint8)))
    crop = within(pixels, closer := found.view(size, CONTEXT))
    if crop.size > CLOSER_SHARE * pixels.size or min(size_of(crop)) < CLOSER_SIDE:
        return view, logits
    # The crop may hold part of a dropped object, but not its point.
    return closer, _predict(crop, model, prompts.within(closer) or found.within(closer))


def _refine(logits: Floats, pixels: Bytes, model: Model, method: str) -> Bytes:
    def network(inputs: dict[str, Floats]) -> Floats:
        return model.run("matting", **inputs)["alpha"]

    if method == "matte":
        return matting.matte(
            logits, pixels, network, model.runtime.threads, model.runtime.tile_side
        )
    return refine(logits, pixels, method)


def find_mask(photo: Photo, model: Model, options: MaskOptions) -> Mask:
    timings, method = Timings(), options.refine or model.card.refine
    with timings.stage("decode"):
        # The model sees a closer crop for an roi, which needs more pixels too.
        pixels = photo.shown(matting.PIXELS) if method == "matte" or options.roi else photo.reduced
    with timings.stage("predict"):
        size = size_of(pixels)
        frames = Frames(photo.size, size, model.card.input.size, model.card.input.size)
        prompts = Prompts(options.roi, options.keep, options.drop).reduced(frames)
        view, logits = _look(pixels, model, prompts)
    with timings.stage("refine"):
        alpha = _refine(logits, within(pixels, view), model, method)
        if prompts:
            inside = within(alpha, roi) if (roi := prompts.within(view).roi) else alpha
            alpha = np.zeros(size[::-1], np.uint8)
            within(alpha, prompts.roi or view)[:] = inside
    return Mask(photo, model.card.name, options, alpha, timings)
