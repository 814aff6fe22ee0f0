"""Estimating every window's effect from a few, and how good that estimate is.

The model is effect = amplitude * (field + noise). The amplitude says how much a region matters,
and is read off the passes. The noise comes from the random fill. The constants, and those of the
field, are fitted to maps of the bundled model.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from whymask.fse.gaussian_process import Doubles, GaussianProcess, process_of
from whymask.fse.windows import Windows
from whymask.imaging.geometry import Floats

AMPLITUDE_KERNELS = ((0.75, 1.0), (2.0, 0.02))
"""Width, in windows, and weight. The broad part fills the gaps between few passes."""
FEW_WINDOWS = 70
"""Amplitudes read off about this many windows miss peaks, so the error is above the model's."""
HEAVY_TAILS = 1.4
"""Where sketches show the peaks, it is still this much above: a few draws have outsize effects."""
MAP_SIZE = (56, 56)


def _smooth(kernel: Floats, values: Floats) -> Floats:
    return kernel @ values @ kernel.T


def variance(windows: Windows, effects: Floats) -> float:
    """Of the evidence map that `effects` (..., row, column) give. The mean of several."""
    return float(windows.spread(effects, MAP_SIZE).var((-2, -1)).mean())


@dataclass(frozen=True)
class Observations:
    """What passes or sketches say. Both arrays have axes (row, column) over all windows."""

    windows: Windows
    means: Floats
    """0 where a window has not been run."""
    counts: Floats
    samples: int
    """How many samples the exact map takes of each window."""
    profile: Floats | float = 1.0
    """How the size of the effects varies over the windows, as far as that is known beforehand."""
    knows_peaks: bool = False
    """Whether `profile` comes from sketches for this very target."""

    @property
    def complete(self) -> bool:
        return bool(self.counts.min() >= self.samples)

    @cached_property
    def amplitude(self) -> Floats:
        """The typical size of the effect round each window."""
        # In double precision, so that plans do not depend on the order of these sums.
        seen, squares = (
            (self.counts > 0).astype(float),
            np.square(self.means / self.profile, dtype=float),
        )
        weight = np.full_like(squares, 1e-4)
        power = weight * squares.sum() / max(1, seen.sum())
        for reach, share in AMPLITUDE_KERNELS:
            kernel = self.windows.gaussian(reach * max(self.windows.side, 8))
            power = power + share * _smooth(kernel, squares)
            weight = weight + share * _smooth(kernel, seen)
        return np.asarray((self.profile * np.sqrt(power / weight)).clip(min=1e-12), np.float32)

    @property
    def _process(self) -> GaussianProcess:
        return process_of(self.windows, self.counts.tobytes(), self.samples)

    @cached_property
    def _weights(self) -> Doubles:
        return self._process.weights(self.means / self.amplitude)

    @cached_property
    def effects(self) -> Floats:
        """(row, column): each window's effect, measured or estimated."""
        if self.complete or not self.means.any():
            return self.means
        return np.asarray(self.amplitude * self._process.covary(self._weights), np.float32)

    def error_for(self, amplitude: Floats) -> float:
        """As `error`, for effects of this size that are just as rough as the model says."""
        return variance(self.windows, amplitude * self._process.simulated_errors)

    @cached_property
    def error(self) -> float:
        """The expected variance of the gap between this evidence map and the exact one.

        Simulated errors stand for the real one, scaled by how rough the real passes are.
        """
        if self.complete or not self.means.any():
            return 0.0
        seen = np.count_nonzero(self.counts)
        roughness = (self._weights * self.means / self.amplitude).sum() / seen
        excess = HEAVY_TAILS if self.knows_peaks else 1 + 2 * np.exp(-seen / FEW_WINDOWS)
        return float(roughness * excess * self.error_for(self.amplitude))
