"""Sketches beside the passes that they stand for."""

import numpy as np

from tests.support.photos import COFFEE
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws, PassRunner
from whymask.fse.sketches import SketchRunner
from whymask.imaging.photos import Photo

FLAT = 1


class Faded(Occluder):
    """Each fill makes only `strength` of its change. That holds where the photo was flattened,
    however a fill is resized."""

    strength = 1

    def flatten(self, windows):
        for x0, y0, x1, y1 in (self.windows.box(window, self.size) for window in windows):
            self.input[:, y0:y1, x0:x1] = FLAT

    def normalised_fills(self, windows, samples):
        return FLAT + self.strength * (super().normalised_fills(windows, samples) - FLAT)


def sketched_and_run(model, count, strengths, **options):
    """The drops (strength, window) of each kind, for two corner windows and random ones."""
    view = model.view(Photo(COFFEE).reduced)
    occluder = Faded(view, model.card.input, ExplanationOptions(**options))
    last = occluder.windows.count - 1
    windows = np.r_[0, last, np.random.default_rng(0).integers(last, size=count - 2)]
    if strengths != [1]:
        occluder.flatten(windows)
    draws, passes = Draws(windows, windows % 3, 1), PassRunner(model, occluder)
    target = np.zeros_like(logits := passes.logits())
    height, width = target.shape
    target[height // 8 : height * 3 // 4, width // 6 : width * 2 // 3] = 1
    target /= target.sum()
    sketches, sketched, run = SketchRunner(model, occluder, target), [], []
    for occluder.strength in strengths:
        sketched.append(sketches.run(draws).values.sum(1))
        run.append(passes.run(draws, logits, target).values)
    return np.array(sketched), np.array(run)


def assert_faint_changes_are_sketched_exactly(model, strength=0.003, **options):
    """A sketch is right to first order, so its central difference is that of the passes."""
    sketched, run = sketched_and_run(model, 5, [strength, -strength], fill="constant", **options)
    wanted = np.diff(run, axis=0)
    assert wanted.any()
    assert np.abs(np.diff(sketched, axis=0) - wanted).max() < 0.03 * np.abs(wanted).max()
