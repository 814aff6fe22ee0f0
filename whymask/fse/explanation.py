"""An explanation: the passes so far, and the maps that they give."""

import io
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from whymask.errors import OptionError
from whymask.fse import counterfactuals, figures, pictures, readings
from whymask.fse.baselines import Baseline
from whymask.fse.counterfactuals import Counterfactual, Replacement
from whymask.fse.estimates import Estimate
from whymask.fse.kriging import Observations
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Passes
from whymask.fse.pictures import Picture, Scale
from whymask.fse.sketches import PATHWAYS, Sketches
from whymask.fse.targets import Point, Target
from whymask.imaging.encoding import encode
from whymask.imaging.geometry import Bytes, Floats, resize, size_of
from whymask.outputs import OutputFolder

FILES = (*(f"{name}.png" for name in pictures.DESCRIPTIONS), "arrays.npz", "counterfactual.json")
AREA_REACH = 8.0
"""In grid pixels: the distance over which passes share out the area that they stand for."""


class Moments(BaseModel):
    mean: float
    std: float

    @classmethod
    def of(cls, values: Floats) -> "Moments":
        return cls(mean=values.mean(), std=values.std()) if values.size else cls(mean=0, std=0)


class Statistics(Moments):
    """Of the evidence map, and of its positive and its negative pixels."""

    positive: Moments
    negative: Moments


@dataclass(frozen=True, repr=False)
class Explanation:
    baseline: Baseline
    read_for: Target | None = None
    """Unset, the baseline's own target."""
    shards: Sequence[Passes] = ()
    total: Floats | float = 0.0
    """(y, x): the change, summed over the windows of `shards`."""
    sketch_shards: Sequence[Sketches] = ()
    replacement: Replacement | None = None

    def __repr__(self) -> str:
        work = f"{self.passes} passes, {self.sketches} sketches"
        return f"<Explanation of {self.target}: {work}, fidelity {self.fidelity:.2f}>"

    def _repr_png_(self) -> bytes:
        """What a notebook shows."""
        return self.png("figure")

    def plus(self, more: Iterable[Passes | Sketches | Replacement]) -> "Explanation":
        """With further shards. Their means join `total`, as thousands would fill the memory."""
        shards, sketch_shards, total = list(self.shards), list(self.sketch_shards), self.total
        replacement = self.replacement
        for shard in more:
            if isinstance(shard, Replacement):
                replacement = shard
            elif isinstance(shard, Sketches):
                sketch_shards.append(shard)
            else:
                total = total + shard.mean.astype(np.float32) * len(shard.windows)
                shards.append(replace(shard, mean=np.empty(0, np.float16)))
        return replace(
            self, shards=shards, total=total, sketch_shards=sketch_shards, replacement=replacement
        )

    def at(self, target: Target | str | None) -> "Explanation":
        """The same passes, read for another target."""
        checked = ExplanationOptions(target=target).target or self.baseline.target
        self.baseline.weights(checked)
        return self if checked == self.target else replace(self, read_for=checked)

    @property
    def target(self) -> Target:
        return self.read_for or self.baseline.target

    @cached_property
    def _weights(self) -> Floats:
        return self.baseline.weights(self.target)

    @property
    def logits(self) -> Floats:
        return self.baseline.logits

    @property
    def passes(self) -> int:
        return sum(int(shard.samples.sum()) for shard in self.shards)

    @property
    def sketches(self) -> int:
        return sum(len(shard.windows) for shard in self.sketch_shards)

    @property
    def _is_own(self) -> bool:
        return self.target == self.baseline.target

    @cached_property
    def _counts(self) -> Floats:
        """(row, column): the passes that each window has had."""
        counts = np.zeros(self.baseline.windows.count, np.float32)
        for shard in self.shards:
            np.add.at(counts, shard.windows, shard.samples)
        return counts.reshape(self.baseline.windows.shape)

    @cached_property
    def _means(self) -> Floats:
        """(reading, row, column): each window's mean logit drop. The first reading is the best."""
        if not self.shards:
            return np.zeros((1, *self._counts.shape), np.float32)
        windows, samples, values = (
            np.concatenate([getattr(shard, name) for shard in self.shards])
            for name in ("windows", "samples", "values")
        )
        drops = values[None] if self._is_own else readings.read_cells(self.shards, self._weights).T
        sums = np.array([np.bincount(windows, row * samples, self._counts.size) for row in drops])
        return np.asarray(
            sums.reshape(-1, *self._counts.shape) / self._counts.clip(min=1), np.float32
        )

    @cached_property
    def estimate(self) -> Estimate:
        options, windows = self.baseline.options, self.baseline.windows
        sketches = np.full((options.samples, windows.count, PATHWAYS), np.nan, np.float32)
        for made in self.sketch_shards:
            sketches[made.fills, made.windows] = made.values
        passes = Observations(windows, self._means[0], self._counts, options.distinct_samples)
        estimate = Estimate(passes, sketches.reshape(-1, *windows.shape, PATHWAYS), self._is_own)
        if self._is_own and self.sketch_shards and isinstance(self.target, Point):
            covered = windows.sums(self._weights)
            return replace(estimate, over_point=covered > covered.max() / 2)
        if self._is_own or passes.complete:
            return estimate
        local = readings.local_effects(self.baseline, self.shards, self._weights)
        return replace(estimate, overlooked=local)

    @cached_property
    def fidelity(self) -> float:
        """The correlation of `evidence` with the exact map: an estimate for the explanation's own
        target, and a cautious low figure for any other."""
        if self._is_own:
            return self.estimate.fidelity
        return readings.cautious_fidelity(
            self.estimate.fidelity, self.baseline.windows, self._means
        )

    @cached_property
    def evidence(self) -> Floats:
        """(y, x) over the network's input: how much each pixel raises the target's log-odds."""
        return self.baseline.windows.spread(self.estimate.effects, self.baseline.input_size)

    @property
    def evidence_at_photo_size(self) -> Floats:
        """The same (y, x) over the upright photo."""
        return self.baseline.frames.array(self.evidence, "photo")

    @cached_property
    def scale(self) -> Scale:
        return Scale.of(self.evidence)

    @cached_property
    def counterfactual(self) -> Counterfactual | None:
        """None until the search has run, and for any target but the one that it ran for."""
        baseline, found = self.baseline, self.replacement
        if not found or not self._is_own:
            return None
        boxes = [baseline.windows.box(window, baseline.size) for window in found.windows]
        return counterfactuals.describe(
            self.target, self._weights, self.logits, found.logits, boxes
        )

    @cached_property
    def influence(self) -> Floats:
        """(y', x') over the output: how much a window raises each pixel's log-odds, on average."""
        observed = self.estimate.passes
        if not self.shards:
            return np.zeros_like(self.logits)
        if observed.complete:
            mean = self.total / observed.counts.size
        else:
            # Each window is shared among the passes near it: that is the area they stand for.
            near = observed.windows.gaussian(AREA_REACH) + np.float32(1e-6)
            areas = (
                near @ (1 / (near @ observed.counts @ near)) @ near
            ).ravel() / observed.counts.size
            mean = sum(np.tensordot(areas[s.windows] * s.samples, s.cells, 1) for s in self.shards)
        return resize(np.asarray(mean, np.float32), size_of(self.logits))

    @property
    def statistics(self) -> Statistics:
        values = self.evidence
        positive, negative = Moments.of(values[values > 0]), Moments.of(values[values < 0])
        return Statistics(**Moments.of(values).model_dump(), positive=positive, negative=negative)

    def picture(self, name: Picture) -> Bytes:
        """The mask is grey and the others are RGB. Maps have the size of the reduced photo."""
        photo, size = self.baseline.photo, size_of(self.baseline.photo)
        match name:
            case "evidence":
                return pictures.diverging(self.evidence, size, self.scale.limit)
            case "influence":
                return pictures.diverging(self.influence, size, pictures.peak(self.influence) or 1)
            case "overlay":
                return figures.overlay(photo, self.evidence, self.scale, self._weights)
            case "mask":
                return figures.mask(photo, self.logits)
            case "figure":
                return figures.evidence(self.baseline, self.target, self.evidence, self.fidelity)
            case "counterfactual" if self.replacement and (told := self.counterfactual):
                return figures.counterfactual(self.baseline, self.replacement, told)
            case "counterfactual":
                raise OptionError("The counterfactual comes last, for the original target alone.")
        raise OptionError(f"No picture {name!r}. Use one of: {', '.join(pictures.DESCRIPTIONS)}.")

    def png(self, name: Picture) -> bytes:
        return encode(self.picture(name), "png")

    def arrays(self) -> bytes:
        """An .npz file."""
        file = io.BytesIO()
        np.savez(file, evidence=self.evidence, influence=self.influence, logits=self.logits)
        return file.getvalue()

    def files(self) -> dict[str, bytes]:
        """By their names in `FILES`. Those of the counterfactual are left out where it is None."""
        told = self.counterfactual
        names = [name for name in pictures.DESCRIPTIONS if told or name != "counterfactual"]
        files = {f"{name}.png": self.png(name) for name in names} | {"arrays.npz": self.arrays()}
        return files | ({"counterfactual.json": told.model_dump_json().encode()} if told else {})

    def save(self, folder: str | os.PathLike[str], force: bool = False) -> None:
        """Only with `force` does it replace a file that whymask did not write."""
        results, files = OutputFolder(Path(folder), force), self.files()
        results.check(*files)
        for name, content in files.items():
            results.write(name, content)
