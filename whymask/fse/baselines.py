"""What is being explained: the untouched photo, its prediction, and the target's pixels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whymask.errors import OptionError
from whymask.fse import targets
from whymask.fse.options import ExplanationOptions
from whymask.fse.targets import Area, Target
from whymask.fse.windows import Windows
from whymask.imaging.frames import Frames
from whymask.imaging.geometry import Bytes, Floats, Size, size_of

WHEN_EMPTY: dict[Target, str] = {
    Area.OBJECT: "The mask is empty, so there is no object. Use the target all.",
    Area.MASK: "Your mask is empty. Mark the object in white, or use the target extra.",
    Area.MISSED: "The model missed nothing of your mask. Use the target extra or mask.",
    Area.EXTRA: "The model took in nothing beyond your mask. Use the target missed or mask.",
}


@dataclass(frozen=True)
class Baseline:
    options: ExplanationOptions
    size: Size
    """Of the upright photo."""
    photo: Bytes
    """The reduced photo (y, x, sRGB). Pictures have its size."""
    input_size: Size
    logits: Floats
    """(y', x'): the prediction for the untouched photo."""
    mask: Bytes | None = None
    """The caller's own mask (y, x) from 0 to 255, at the size of the reduced photo."""

    @property
    def frames(self) -> Frames:
        return Frames(self.size, size_of(self.photo), self.input_size, size_of(self.logits))

    @cached_property
    def windows(self) -> Windows:
        return Windows(self.options.window, self.options.stride)

    @cached_property
    def target(self) -> Target:
        """The one that the sketches and passes are made for."""
        return self.options.target or (Area.OBJECT if (self.logits > 0).any() else Area.ALL)

    def weights(self, target: Target | None = None) -> Floats:
        """Each output pixel's share (y', x') of `target`, or of the baseline's own."""
        target, found = target or self.target, self.logits > 0
        targets.check(target, self.size, self.mask is not None)
        if isinstance(target, Area):
            drawn = found if self.mask is None else self.frames.array(self.mask, "output")
            # A wire that is thinner than the output's pixels never gets near to white.
            wanted = drawn > drawn.max() / 2
            chosen = {
                Area.ALL: np.ones_like(found),
                Area.OBJECT: found,
                Area.MASK: wanted,
                Area.MISSED: wanted & ~found,
                Area.EXTRA: found & ~wanted,
            }[target]
        else:
            x0, y0, x1, y1 = self.frames.box(target.box, "photo", "output")
            chosen = np.zeros_like(found)
            chosen[y0:y1, x0:x1] = True
        if not chosen.any():
            raise OptionError(WHEN_EMPTY[target])
        return np.asarray(chosen / chosen.sum(), np.float32)
