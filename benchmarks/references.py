"""Slow reference maps for a photo's targets, each from its own pixels. Making them can resume."""

import io
from pathlib import Path

import numpy as np

from whymask.evaluation.metrics import band
from whymask.files import write_whole
from whymask.fse.baselines import Baseline
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import PassRunner
from whymask.fse.targets import Area, Point, Rectangle, Target
from whymask.fse.windows import Indices
from whymask.imaging.geometry import Floats
from whymask.imaging.photos import Photo
from whymask.models.model import Model

EACH_KIND, EDGE_PIXELS = 8, 3


def targets_of(baseline: Baseline) -> dict[Target, str]:
    """With their kinds: random points on the object, at its edge and off it, and random boxes."""
    (width, height), rng = baseline.size, np.random.default_rng(1)
    inside = baseline.frames.array(baseline.logits, "photo") > 0
    edge = band(inside.astype("uint8"), 2 * EDGE_PIXELS) > 0
    found: dict[Target, str] = {Area.OBJECT: "object", Area.ALL: "all"}
    for kind, area in {"on": inside & ~edge, "edge": edge, "off": ~inside & ~edge}.items():
        found |= {Point(x, y): kind for y, x in rng.choice(np.argwhere(area), EACH_KIND).tolist()}
    for x, y in rng.integers(0, (width * 3 // 4, height * 3 // 4), (EACH_KIND, 2)).tolist():
        found[Rectangle(x, y, x + width // 4, y + height // 4)] = "box"
    return found


def references(
    path: Path, model: Model, stride: int, samples: int, folder: Path
) -> dict[Target, tuple[str, Floats]]:
    """Each target's kind and evidence. Each row of windows is kept in `folder` as it ends."""
    photo, options = Photo(path), ExplanationOptions(stride=stride, samples=samples, seed=1)
    occluder = Occluder(model.view(photo.reduced), model.card.input, options)
    passes, windows = PassRunner(model, occluder), occluder.windows
    saved = folder / f"{path.stem}-{model.fingerprint[:8]}-{stride}-{samples}"

    def keep(name: str, values: Floats) -> None:
        np.save(file := io.BytesIO(), values)
        write_whole(saved / name, file.getvalue())

    # The targets are drawn from the logits, whose last bits differ between machines.
    if not (saved / "logits.npy").exists():
        keep("logits.npy", passes.logits())
    logits = np.load(saved / "logits.npy")
    baseline = Baseline(options, photo.size, photo.reduced, occluder.size, logits)
    kinds = targets_of(baseline)
    weights = np.stack([baseline.weights(target) for target in kinds])

    def drops(row: Indices) -> Floats:
        """(column, target)."""
        inputs = [occluder.without(window, sample) for window in row for sample in range(samples)]
        drawn = passes.logits_of(np.stack(inputs)).reshape(len(row), samples, *logits.shape)
        odds = np.exp(drawn, dtype=float)
        rest = 1 / (1 + odds)
        of_mean = np.log((odds * rest).sum(1) / rest.sum(1)).astype(np.float32)
        return np.asarray(np.einsum("cyx,tyx->ct", logits - of_mean, weights, optimize=True))

    rows = []
    for number, row in enumerate(np.arange(windows.count).reshape(windows.shape)):
        if not (saved / (name := f"row-{number:03}.npy")).exists():
            keep(name, np.concatenate([drops(part) for part in np.array_split(row, 4)]))
        rows.append(np.load(saved / name))
    maps = windows.spread(np.moveaxis(np.array(rows), 2, 0), occluder.size)
    return {target: (kinds[target], found) for target, found in zip(kinds, maps, strict=True)}
