"""Estimating every window's effect from a few, and how good that estimate is.

The model is effect = amplitude * (field + noise). The amplitude says how much a region matters,
and is read off the passes. The field is a Gaussian process with a local and a broad part. The
noise comes from the random fill. The constants are fitted to maps of the bundled model.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from whymask.fse.windows import Windows
from whymask.geometry import Floats

AMPLITUDE_PARTS = ((0.75, 1.0), (2.0, 0.02))
"""Reach, in windows, and weight. The broad part fills the gaps between few passes."""
FIELD_PARTS = ((0.75, 0.55), (6.0, 0.25))
"""Reach, in windows, and variance."""
NOISE = 0.2
FEW_WINDOWS = 70
"""Amplitudes read off about this many windows miss peaks, so the error is above the model's."""
SIMULATIONS = 6
SOLVER_STEPS = 40
MAP_SIZE = (56, 56)


def _smooth(kernel: Floats, values: Floats) -> Floats:
    return kernel @ values @ kernel.T


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray((a * b).sum((-2, -1), keepdims=True))


def variance(windows: Windows, effects: Floats) -> float:
    """Of the evidence map that `effects` (..., row, column) give. The mean of several."""
    return float(windows.spread(effects, MAP_SIZE).var((-2, -1)).mean())


@dataclass(frozen=True)
class Survey:
    """What passes or sketches say. Both arrays have axes (row, column) over all windows."""

    windows: Windows
    means: Floats
    """0 where a window has not been run."""
    counts: Floats
    samples: int
    """How many samples the exact map takes of each window."""

    @property
    def complete(self) -> bool:
        return bool(self.counts.min() >= self.samples)

    @cached_property
    def amplitude(self) -> Floats:
        """The typical size of the effect round each window."""
        # In double precision, so that plans do not depend on the order of these sums.
        seen, squares = (self.counts > 0).astype(float), np.square(self.means, dtype=float)
        weight = np.full_like(squares, 1e-4)
        power = weight * squares.sum() / max(1, seen.sum())
        for reach, share in AMPLITUDE_PARTS:
            kernel = self.windows.gaussian(reach * max(self.windows.side, 8))
            power = power + share * _smooth(kernel, squares)
            weight = weight + share * _smooth(kernel, seen)
        return np.asarray(np.sqrt(power / weight).clip(min=1e-12), np.float32)

    @cached_property
    def _kernels(self) -> list[Floats]:
        """Each part's covariance along one axis."""
        distance = np.abs(self.windows.starts[:, None] - self.windows.starts) / self.windows.side
        return [variance**0.5 * np.exp(-distance / reach) for reach, variance in FIELD_PARTS]

    def _covary(self, values: Floats) -> Floats:
        return np.asarray(sum(_smooth(kernel, values) for kernel in self._kernels))

    def _solve(self, observed: Floats) -> Floats:
        """Kriging weights for each of `observed` (..., row, column). `_covary` makes them a field.

        Each part is separable, so conjugate gradients need only small matrix products.
        """
        seen, noise = self.counts > 0, NOISE / self.counts.clip(min=1)
        # In single precision, the steps would grow rounding to a thousandth of the map.
        observed = observed.astype(float)
        solution = np.zeros_like(observed)
        direction = residual = observed * seen
        error = first_error = _dot(residual, residual)
        for _ in range(SOLVER_STEPS):
            product = self._covary(direction) * seen + noise * direction
            step = error / (_dot(direction, product) + 1e-30)
            solution += step * direction
            residual = residual - step * product
            error, last_error = _dot(residual, residual), error
            if (error <= 1e-3 * first_error).all():
                break
            direction = residual + error / (last_error + 1e-30) * direction
        return solution

    @cached_property
    def _weights(self) -> Floats:
        return self._solve(self.means / self.amplitude)

    @cached_property
    def effects(self) -> Floats:
        """(row, column): each window's effect, measured or estimated."""
        if self.complete or not self.means.any():
            return self.means
        return np.asarray(self.amplitude * self._covary(self._weights), np.float32)

    def simulate(self) -> Floats:
        """(field, row, column): the errors on fields from the model, surveyed at these windows."""
        shape = (2 + len(self._kernels), SIMULATIONS, *self.windows.shape)
        noise, exact_noise, *whites = np.random.default_rng(0).standard_normal(shape, np.float32)
        roots = map(np.linalg.cholesky, self._kernels)
        field = sum(_smooth(root, white) for root, white in zip(roots, whites, strict=True))
        observed = field + noise * np.sqrt(NOISE / self.counts.clip(min=1))
        exact = field + exact_noise * np.float32(np.sqrt(NOISE / self.samples))
        return np.asarray(self._covary(self._solve(observed)) - exact)

    def error_for(self, amplitude: Floats) -> float:
        """As `error`, for effects of this size that are just as rough as the model says."""
        missed = amplitude * _misses(self.windows, self.counts.tobytes(), self.samples)
        return variance(self.windows, missed)

    @cached_property
    def error(self) -> float:
        """The expected variance of the gap between this evidence map and the exact one.

        Simulated errors stand for the real one, scaled by how rough the real passes are.
        """
        if self.complete or not self.means.any():
            return 0.0
        seen = np.count_nonzero(self.counts)
        roughness = (self._weights * self.means / self.amplitude).sum() / seen
        sparseness = 1 + 2 * np.exp(-seen / FEW_WINDOWS)
        return float(roughness * sparseness * self.error_for(self.amplitude))


@lru_cache(maxsize=16)
def _misses(windows: Windows, counts: bytes, samples: int) -> Floats:
    """They depend only on where the passes lie, so all of a job's targets share them."""
    grid = np.frombuffer(counts, np.float32).reshape(windows.shape)
    return Survey(windows, np.zeros_like(grid), grid, samples).simulate()
