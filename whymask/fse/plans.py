"""Which sketches and passes to run next.

They are planned in whole rounds, each from the finished rounds before it. The result therefore
does not depend on how a round was shared out, or on which part of it ended first.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from whymask.fse.estimates import Estimate
from whymask.fse.kriging import Observations
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws
from whymask.fse.targets import Point
from whymask.fse.windows import Indices, Windows
from whymask.imaging.geometry import Floats


@dataclass(frozen=True)
class SearchBudget:
    """For the counterfactual."""

    steps: int
    breadth: int
    """Passes in each step."""
    sketch_before: tuple[int, ...] = ()
    """The steps before which a model that can sketch ranks the windows afresh."""

    @property
    def passes(self) -> int:
        return self.steps * self.breadth


PASSES = {"preview": 196, "standard": 1060}
"""The most that an effort takes: its first round and a whole number more. So are the next two."""
PASSES_AFTER_SKETCHES = {"preview": 80, "standard": 576}
SKETCHES = {"preview": 1497, "standard": 3801}
QUICK_SEARCH, FULL_SEARCH = SearchBudget(8, 2), SearchBudget(8, 4, (3,))
GOAL, SKETCH_GOAL = 0.96, 0.98
"""The fidelity at which passes stop, and that at which sketches do."""
GOAL_AFTER_SKETCHES = {"preview": 0.92, "standard": 0.94}
"""Of the fidelity that the sketches allow."""
FIRST_ROUND_AFTER_SKETCHES = {"preview": 16, "standard": 64}
LINES = 27
"""Of the first sketches. On every second line, default windows tile the photo and miss nothing."""
TILES = (LINES // 2 + 1) ** 2
ROUND, ROUND_AFTER_SKETCHES, SKETCH_ROUND, EXACT_ROUND = 96, 64, 1536, 4096
SKETCHES_A_PASS = 60
"""They take about the same time."""
SPACING, POINT_SPACING, SKETCH_SPACING = 0.3, 0.2, 0.15
"""In windows: how far one draw lowers the priority of another."""


def _shuffled(windows: Indices) -> Indices:
    """So that the first few already cover the whole photo."""
    return np.random.default_rng(0).permutation(windows)


def lattice(windows: Windows, step: int) -> Draws:
    """One pass at each crossing of every `step`th of `LINES`."""
    side = len(windows.starts)
    lines = np.unique(np.linspace(0, side - 1, LINES)[::step].round().astype(np.int64))
    tiles, dark = lines[:, None] * side + lines, np.indices((len(lines),) * 2).sum(0) % 2 == 0
    # One colour of the chessboard first, which makes the best picture from half of the passes.
    chosen = np.concatenate([_shuffled(tiles[dark]), _shuffled(tiles[~dark])])
    return Draws(chosen, np.zeros_like(chosen), 1)


def _by_importance(
    observed: Observations, amplitude: Floats, passes: int, most: Floats, spacing: float = SPACING
) -> Draws:
    """Keep the density of passes in proportion to the amplitude, which minimises the error.

    No window gets more than it has in `most` (row, column).
    """
    windows, counts = observed.windows, observed.counts.astype(np.int64)
    # Rounding keeps the last bits of passes and sums, which differ between machines, from the plan.
    near = np.round(64 * windows.gaussian(spacing * windows.side)).astype(np.float64) / 64
    priority = np.exp2(np.round(8 * np.log2(amplitude)) / 8) * (counts < most)
    density = near @ observed.counts @ near + 0.5
    chosen, firsts = [], []
    for _ in range(passes):
        window = int((priority / density).argmax())
        place = row, column = divmod(window, len(near))
        chosen.append(window)
        firsts.append(counts[place])
        counts[place] += 1
        priority[place] *= counts[place] < most[place]
        density += np.outer(near[row], near[column])
    return Draws(np.array(chosen), np.array(firsts), 1)


@dataclass(frozen=True)
class Plan:
    options: ExplanationOptions
    can_sketch: bool = False

    @cached_property
    def _windows(self) -> Windows:
        return Windows(self.options.window, self.options.stride)

    @property
    def _exact(self) -> int:
        return self._windows.count * self.options.distinct_samples

    @property
    def passes(self) -> int:
        """The most that the explanation takes."""
        # The page waits for a point's map, so its preview never takes a second round.
        is_glimpse = self.options.effort == "preview" and isinstance(self.options.target, Point)
        after_sketches = FIRST_ROUND_AFTER_SKETCHES if is_glimpse else PASSES_AFTER_SKETCHES
        budgets = after_sketches if self.can_sketch else PASSES
        return min(self._exact, budgets.get(self.options.effort, self._exact))

    @property
    def is_whole(self) -> bool:
        """Whether every pass will be run."""
        return self.passes == self._exact

    @property
    def sketches(self) -> int:
        """The most that the explanation takes."""
        if not self.can_sketch or self.is_whole:
            return 0
        return min(self._exact, SKETCHES[self.options.effort])

    def _round(self, done: int) -> int:
        if not self.sketches:
            return ROUND
        return ROUND_AFTER_SKETCHES if done else FIRST_ROUND_AFTER_SKETCHES[self.options.effort]

    @property
    def search(self) -> SearchBudget:
        return QUICK_SEARCH if self.options.effort == "preview" else FULL_SEARCH

    def share(self, passes: int, sketches: int) -> float:
        """Of the work, from 0 to 1. The search is the last of it."""
        # Few explanations with sketches need a second round of passes, so none is counted on.
        planned = max(passes, self._round(0) if self.sketches else self.passes)
        # The first pass ends the sketching, whatever that had left.
        done = passes * SKETCHES_A_PASS + (self.sketches if passes else sketches)
        return done / ((planned + self.search.passes) * SKETCHES_A_PASS + self.sketches)

    def _next_sketches(self, estimate: Estimate) -> Draws | None:
        observed = estimate.sketched
        if not (done := int(observed.counts.sum())):
            return lattice(self._windows, step=1)
        enough = done >= self.passes and estimate.ceiling >= SKETCH_GOAL
        if done >= self.sketches or enough:
            return None
        most = np.full_like(observed.counts, observed.samples)
        count = min(SKETCH_ROUND, self.sketches - done)
        return _by_importance(observed, observed.amplitude, count, most, SKETCH_SPACING)

    def whole_round(self, done: int) -> Draws | None:
        """Where the plan `is_whole`, the next round depends only on how many passes are `done`."""
        samples, every = self.options.distinct_samples, _shuffled(np.arange(self._windows.count))
        chosen = every[done // samples :][: EXACT_ROUND // samples]
        return Draws(chosen, np.zeros_like(chosen), samples) if chosen.size else None

    def next_round(self, estimate: Estimate) -> Draws | None:
        """None once the explanation is finished."""
        samples, done = estimate.passes.samples, int(estimate.passes.counts.sum())
        if self.is_whole:
            return self.whole_round(done)
        if done >= self.passes:
            return None
        if not done and self.sketches and (draws := self._next_sketches(estimate)):
            return replace(draws, sketched=True)
        if not done and not self.sketches:
            # With gaps between these passes, a small object could lie unseen.
            return lattice(self._windows, step=2)
        effort = self.options.effort
        goal = GOAL_AFTER_SKETCHES[effort] * estimate.ceiling if self.sketches else GOAL
        # Fidelity is too rough to stop on until some passes have gone where the effects are large.
        if done > (0 if self.sketches else TILES) and estimate.fidelity >= goal:
            return None
        everywhere = np.full_like(estimate.residuals.counts, samples)
        most = estimate.sketched.counts if self.sketches else everywhere
        foreseen = estimate.sketched.amplitude * estimate.emphasis
        amplitude = estimate.residuals.amplitude if done else foreseen
        count = min(self._round(done), self.passes - done)
        spacing = SPACING if estimate.over_point is None else POINT_SPACING
        return _by_importance(estimate.passes, amplitude, count, most, spacing)
