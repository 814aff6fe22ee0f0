"""Every window's effect, from a few passes and, where the model can make them, many sketches.

The sketches give a first map. The passes scale it, and what they leave unexplained is added to it.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whymask.fse.kriging import Observations, variance
from whymask.imaging.geometry import Floats

RIDGE, POINT_RIDGE = 2, 300
"""In passes: how firmly the sketches' gains are held to their prior. The few passes over a point
far outweigh a typical draw, and their noise would set the gains."""
POINT_EMPHASIS = 2.5
"""How much more the sketches err where a window covers the point, and so changes it directly."""
FEW_PASSES = 196
"""Fewer leave gaps in the photo. The sketches then say how large the remainder is in those."""
UNCHECKED_ERROR, CHECKING_PASSES = 0.1, 16
"""Of a sketched map's variance: its error, until this many passes have measured that."""


@dataclass(frozen=True)
class Estimate:
    passes: Observations
    sketches: Floats
    """(sample, row, column, pathway), NaN where there is none. Passes repeat sketched draws."""
    prior: float
    """The sketches' gain before any pass: 1 for the target that they were made for, else 0."""
    overlooked: Floats | None = None
    """(row, column): the size of effects that passes placed for another target are apt to miss."""
    over_point: NDArray[np.bool_] | None = None
    """(row, column): if the sketches were made for a point, the windows that cover it."""

    @property
    def emphasis(self) -> Floats | float:
        """(row, column): how far the sketches may err, relative to their amplitude."""
        if self.over_point is None:
            return 1.0
        return np.where(self.over_point, np.float32(POINT_EMPHASIS), np.float32(1))

    @cached_property
    def _made(self) -> Floats:
        return np.isfinite(self.sketches[..., 0]).astype(np.float32)

    def _mean(self, chosen: Floats) -> Floats:
        """(row, column, pathway), over the samples that are 1 in `chosen` (sample, row, column)."""
        total = (np.nan_to_num(self.sketches) * chosen[..., None]).sum(0)
        return np.asarray(total / chosen.sum(0).clip(min=1)[..., None])

    @cached_property
    def _paired(self) -> Floats:
        """(row, column, pathway): the sketches of the very draws that the passes made."""
        samples = np.arange(len(self.sketches))[:, None, None]
        return self._mean(self._made * (samples < self.passes.counts))

    @cached_property
    def _gains(self) -> Floats:
        """(pathway), by ridge regression of the passes on their sketches."""
        seen = self.passes.counts > 0
        paired, made = self._paired[seen].astype(float), self.sketches[self._made > 0]
        firmness = RIDGE if self.over_point is None else POINT_RIDGE
        ridge = firmness * np.square(made, dtype=float).sum(0) / max(1, len(made)) + 1e-30
        unexplained = self.passes.means[seen] - self.prior * paired.sum(1)
        step = np.linalg.solve(paired.T @ paired + np.diag(ridge), paired.T @ unexplained)
        return np.asarray(self.prior + step, np.float32)

    @cached_property
    def sketched(self) -> Observations:
        means = self._mean(self._made) @ self._gains
        return replace(self.passes, means=means, counts=self._made.sum(0))

    @cached_property
    def residuals(self) -> Observations:
        """What the passes found beyond their sketches."""
        residuals = replace(self.passes, means=self.passes.means - self._paired @ self._gains)
        if not self._made.any() or residuals.counts.sum() >= FEW_PASSES:
            return residuals
        means, counts = self._mean(self._made).sum(-1), self._made.sum(0)
        profile = replace(residuals, means=means, counts=counts).amplitude * self.emphasis
        return replace(residuals, profile=profile, knows_peaks=bool(self.prior))

    @cached_property
    def effects(self) -> Floats:
        """(row, column): each window's effect, measured or estimated."""
        return self.sketched.effects + self.residuals.effects

    @property
    def draws(self) -> Floats:
        """(sample, row, column): each draw's effect, by its sketch or else by its window's."""
        return np.where(self._made > 0, self.sketches @ self._gains, self.effects)

    @cached_property
    def _signal(self) -> float:
        return variance(self.passes.windows, self.effects)

    def _correlation(self, error: float) -> float:
        return float(np.sqrt(self._signal / (self._signal + error + 1e-30)))

    @property
    def ceiling(self) -> float:
        """The fidelity that any number of passes would give with these sketches."""
        return self._correlation(self.sketched.error)

    @property
    def fidelity(self) -> float:
        """The expected correlation of the evidence map with the exact one."""
        if self.passes.complete:
            return 1.0
        is_sketched = self.prior and self._made.any()
        checked = min(1, self.passes.counts.sum() / CHECKING_PASSES) if is_sketched else 1
        error = checked * self.residuals.error + (1 - checked) * UNCHECKED_ERROR * self._signal
        if self.overlooked is not None:
            error += self.passes.error_for(self.overlooked)
        return self._correlation(self.sketched.error + error)
