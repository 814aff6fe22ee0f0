"""Which passes to run next.

Passes are planned in whole rounds, each from the finished rounds before it. The result therefore
does not depend on how a round was shared out, or on which part of it ended first.
"""

import numpy as np

from whymask.fse.kriging import Survey
from whymask.fse.passes import Draws
from whymask.fse.windows import Indices, Windows
from whymask.options import ExplanationOptions

BUDGETS = {"preview": 196, "standard": 1060}
"""The pilot and a whole number of rounds."""
GOAL = 0.96
"""The fidelity at which `standard` stops."""
PILOT_SIDE = 14
"""Default windows then tile the photo, so that no small object lies between them."""
ROUND = 96
EXACT_ROUND = 4096
SPACING = 0.3
"""In windows: how far one pass lowers the worth of another."""


def budget(options: ExplanationOptions) -> int:
    """The most passes that an explanation takes."""
    exact = Windows(options.window, options.stride).count * options.distinct_samples
    return min(exact, BUDGETS.get(options.effort, exact))


def _shuffled(windows: Indices) -> Indices:
    """So that the first few already cover the whole photo."""
    return np.random.default_rng(0).permutation(windows)


def _pilot(windows: Windows) -> Indices:
    side = len(windows.starts)
    lines = np.unique(np.linspace(0, side - 1, PILOT_SIDE).round().astype(np.int64))
    tiles, dark = lines[:, None] * side + lines, np.indices((len(lines),) * 2).sum(0) % 2 == 0
    # One colour of the chessboard first, which makes the best picture from half of the passes.
    return np.concatenate([_shuffled(tiles[dark]), _shuffled(tiles[~dark])])


def _where_it_matters(survey: Survey, passes: int) -> Draws:
    """Keep the density of passes in proportion to the amplitude, which minimises the error."""
    windows, counts = survey.windows, survey.counts.astype(np.int64)
    # Rounding keeps the last bits of passes and sums, which differ between machines, from the plan.
    near = np.round(64 * windows.gaussian(SPACING * windows.side)).astype(np.float64) / 64
    worth = np.exp2(np.round(8 * np.log2(survey.amplitude)) / 8) * (counts < survey.samples)
    density = near @ survey.counts @ near + 0.5
    chosen, firsts = [], []
    for _ in range(passes):
        window = int((worth / density).argmax())
        place = row, column = divmod(window, len(near))
        chosen.append(window)
        firsts.append(counts[place])
        counts[place] += 1
        worth[place] *= counts[place] < survey.samples
        density += np.outer(near[row], near[column])
    return Draws(np.array(chosen), np.array(firsts), 1)


def next_round(options: ExplanationOptions, survey: Survey) -> Draws | None:
    """None once the explanation is finished."""
    windows, samples = survey.windows, survey.samples
    done, most = int(survey.counts.sum()), budget(options)
    if done >= most:
        return None
    if most == windows.count * samples:
        chosen = _shuffled(np.arange(windows.count))[done // samples :][: EXACT_ROUND // samples]
        return Draws(chosen, np.zeros_like(chosen), samples)
    if not done:
        chosen = _pilot(windows)
        return Draws(chosen, np.zeros_like(chosen), 1)
    if survey.fidelity >= GOAL:
        return None
    return _where_it_matters(survey, min(ROUND, most - done))
