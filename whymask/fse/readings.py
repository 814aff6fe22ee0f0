"""Reading stored passes for a target that they were not made for, and how far to trust that."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from whymask.fse.baselines import Baseline
from whymask.fse.kriging import MAP_SIZE
from whymask.fse.passes import Passes
from whymask.fse.windows import Windows
from whymask.imaging.geometry import Floats, resize, size_of

OUTLINE_SHIFT = 1.5
"""In grid pixels: how far a fill typically moves the part of the mask's outline that it covers."""
DOUBT = 0.5
"""Of a pixel's log-odds: what a fill over it may take away, however calm the passes elsewhere."""
CAUTION = 1.35
"""Times the expected angle between a reading and the exact map: what bad luck makes of it."""
SAMPLING_CAUTION = 1.5
"""Times that again for the part that is due to few passes: a map may hang on one or two."""
AWAY = 0.5
"""Of the step towards a neighbouring cell: a pixel may also differ from its cell the other way."""


def read_cells(shards: Sequence[Passes], weights: Floats) -> Floats:
    """(window, reading): the logit drops for the target with these `weights` (y', x').

    The first reading takes the cells that hold the target. Where it fills only part of a cell, it
    may behave more like a neighbouring one, so eight more readings move that part to each of those.
    """
    filled = resize((weights > 0).astype(np.float32), size_of(shards[0].cells[0]))
    shares = filled / filled.sum()
    unresolved, readings = shares * (1 - filled), [shares]
    rows, columns = np.indices(shares.shape)
    for down, across in set(product((-1, 0, 1), repeat=2)) - {(0, 0)}:
        to = (rows + down).clip(0, rows.max()), (columns + across).clip(0, columns.max())
        np.add.at(moved := shares - unresolved, to, unresolved)
        readings.append(moved)
    stacked = np.stack(readings, -1)
    used = stacked.any(-1)
    return np.concatenate([shard.cells[:, used] @ stacked[used] for shard in shards])


def local_effects(baseline: Baseline, shards: Sequence[Passes], weights: Floats) -> Floats:
    """(row, column): the size of what a window may do to the target's pixels beneath it.

    Few passes cover any one place, and on the mask's outline the sign changes from fill to fill.
    """
    frames, windows = baseline.frames, baseline.windows
    gradient = np.hypot(*np.gradient(frames.array(baseline.logits, "grid")))
    on_outline = OUTLINE_SHIFT * windows.sums(weights * frames.array(gradient, "output"))
    beneath = []
    for shard in shards:
        rows, columns = np.divmod(shard.windows, len(windows.starts))
        down, across = (windows.spans(length) for length in shard.cells.shape[1:])
        for cells, (y0, y1), (x0, x1) in zip(shard.cells, down[rows], across[columns], strict=True):
            beneath.append(cells[y0:y1, x0:x1].mean(dtype=float))
    typical = np.linalg.norm(beneath) / max(1, len(beneath)) ** 0.5
    likely = np.hypot(on_outline, typical * windows.sums(weights))
    possible = DOUBT * windows.sums(weights * np.abs(baseline.logits))
    return np.asarray(np.maximum(likely, possible), np.float32)


def cautious_fidelity(expected: float, windows: Windows, readings: Floats) -> float:
    """A low bound for the correlation, from the `expected` one and (reading, row, column).

    A correlation is the cosine of the angle between two maps, and independent errors add to that
    angle in squares. Below 0, even the map's sign is in doubt.
    """
    maps = windows.spread(readings, MAP_SIZE).reshape(len(readings), -1).astype(float)
    maps -= maps.mean(1, keepdims=True)
    if not (best := maps[0]).any():
        return 0.0 if maps.any() else expected
    others = np.concatenate([maps, best + AWAY * (best - maps)])
    lengths = np.linalg.norm(others, axis=1) * np.linalg.norm(best)
    least = np.clip((others @ best / lengths.clip(min=1e-300)).min(), -1, 1)
    angle = CAUTION * np.hypot(SAMPLING_CAUTION * np.arccos(expected), np.arccos(least))
    return float(np.cos(min(angle, np.pi)))
