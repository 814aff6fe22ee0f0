"""Forward passes with a window replaced, and what is kept of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from whymask.errors import PassError
from whymask.fse import graphs
from whymask.fse.fills import Occluder
from whymask.fse.windows import Indices
from whymask.imaging.frames import GRID
from whymask.imaging.geometry import Floats, fit_within, resize
from whymask.imaging.matrices import resizing_matrix
from whymask.models.model import Model, Result
from whymask.runtime.batches import Pace, as_maps, in_lanes, padded
from whymask.runtime.precisions import Precision
from whymask.runtime.sessions import Arrays, NotFiniteError, Resident, Session

CELLS = 56
"""Each pass's change is kept at this many cells a side, to answer for other targets later."""
MEAN_PIXELS = 320 * 320
FILLS_AT_ONCE = 1024
"""Enough to draw them quickly, and few enough that the device soon has work."""
GUESS_S = 0.06
"""For a batch on the grid's size in one lane, until some have been timed."""


@dataclass(frozen=True)
class Draws:
    """Work to do: for each of `windows`, `samples` fills, numbered from its `firsts`."""

    windows: Indices
    firsts: Indices
    samples: int
    sketched: bool = False
    """Whether to sketch these passes instead of running them."""

    @property
    def passes(self) -> int:
        return len(self.windows) * self.samples

    def split(self, passes: int) -> list["Draws"]:
        """Into parts of about `passes` each. A window's samples stay together."""
        step = max(1, passes // self.samples)
        return [
            replace(self, windows=self.windows[i : i + step], firsts=self.firsts[i : i + step])
            for i in range(0, len(self.windows), step)
        ]


@dataclass(frozen=True)
class Passes:
    """FSE(i | m) for some windows m, reduced over the output pixels i in three ways."""

    windows: Indices
    samples: Indices
    """How many fills were averaged for each window."""
    values: Floats
    """(window): the mean over the request's own target, at full resolution."""
    cells: NDArray[np.float16]
    """(window, y, x): the means over a coarse grid."""
    mean: Floats
    """(y, x): the mean over these windows, at full resolution up to `MEAN_PIXELS`."""


class PassRunner:
    """Passes on one photo, which stays on the model's device. Only fills go in, and only what is
    kept of each pass comes out.

    `before_batch` runs in threads that end with the call. It may raise to stop the work.
    """

    def __init__(self, model: Model, occluder: Occluder) -> None:
        self.model, self.occluder = model, occluder
        self._held: dict[str, tuple[Floats, Resident]] = {}
        self._precision: Precision | None = None
        """That of the baseline. A pass in any other would differ by its rounding."""

    def a_shard(self, seconds: float) -> int:
        """How many passes take about that long. No result depends on how they are split."""
        placement = self.model.place("passes")
        side_by_side = placement.batch * placement.lanes
        if self.occluder.options.effort == "exact":
            side_by_side *= self.occluder.options.distinct_samples
        return self._pace.units(seconds, side_by_side)

    def logits(self) -> Floats:
        """The baseline (y', x'). Later passes must run in its precision."""
        self._precision = None
        return np.asarray(self.logits_of(self.occluder.input[None])[0])

    def logits_of(self, inputs: Floats, before_batch: Callable[[], None] = lambda: None) -> Floats:
        """(input, 3, y, x) to (input, y', x'), in the graph and the batch of every other pass, so
        that they are rounded alike."""

        def job(session: Session) -> Floats:
            batch, side = session.batch, self.occluder.options.window
            nowhere = np.full(batch, len(self.occluder.windows.starts))
            fills = np.zeros((batch, 3, side, side), np.float32)
            feeds = self._scene | {"fills": fills, "rows": nowhere, "columns": nowhere}

            def run(part: Floats) -> Floats:
                before_batch()
                photo = part if len(part) == 1 else padded(part, batch)
                return as_maps(session.run(feeds | {"photo": photo})["logits"], batch)[: len(part)]

            parts = (inputs[start : start + batch] for start in range(0, len(inputs), batch))
            with in_lanes(session, run, parts) as maps:
                return np.concatenate(list(maps))

        return self._attempt(job)

    def run(
        self,
        draws: Draws,
        logits: Floats,
        target: Floats,
        before_batch: Callable[[], None] = lambda: None,
    ) -> Passes:
        """`logits` (y', x') is the baseline, and `target` weights its pixels."""
        self._precision = self._precision or self.model.precision(explaining=True)

        def job(session: Session) -> Passes:
            with self._pace.measuring(draws.passes):
                return self._run(session, draws, logits, target, before_batch)

        return self._attempt(job)

    def _attempt(self, job: Callable[[Session], Result]) -> Result:
        def checked(session: Session) -> Result:
            if self._precision not in (None, session.precision):
                raise PassError("The model overflowed in fp16, and now runs in fp32. Ask again.")
            result = job(session)
            self._precision = session.precision
            return result

        return self.model.attempt(checked, "main", "passes", graphs.PAINT)

    @property
    def _session(self) -> Session:
        return self.model.open("main", "passes", graphs.PAINT)

    @property
    def _pace(self) -> Pace:
        placement, (width, height) = self.model.place("passes"), self.occluder.size
        side_by_side = placement.batch * placement.lanes * placement.threads
        return self.model.pace("passes", GUESS_S * width * height / GRID**2 / side_by_side)

    @cached_property
    def _scene(self) -> dict[str, Resident]:
        """What `PAINT` needs besides the fills. An extra, last position lies nowhere."""
        windows, (width, height) = self.occluder.windows, self.occluder.size
        tables = {
            "row_placings": windows.placings(height),
            "column_placings": windows.placings(width).mT,
            "row_covers": windows.covers(height).T[:, :, None],
            "column_covers": windows.covers(width).T[:, None, :],
        }
        arrays = {name: np.concatenate([t, 0 * t[:1]])[:, None] for name, t in tables.items()}
        arrays["photo"] = self.occluder.input[None]
        return {name: self._session.hold(array) for name, array in arrays.items()}

    def _hold(self, session: Session, **arrays: Floats) -> dict[str, Resident]:
        """Each is uploaded unless it is what was last held under its name."""
        for name, array in arrays.items():
            if name not in self._held or not np.array_equal(self._held[name][0], array):
                own = np.array(array, np.float32)
                self._held[name] = own, session.hold(own)
        return {name: self._held[name][1] for name in arrays}

    def _batches(self, draws: Draws, batch: int) -> Iterator[tuple[int, list[Arrays]]]:
        """For each batch of windows: how many are real, and the feeds for each of their samples."""
        at_once = batch * max(1, FILLS_AT_ONCE // (batch * draws.samples))
        for part in draws.split(at_once * draws.samples):
            count = len(part.windows)
            samples = (np.arange(draws.samples)[:, None] + part.firsts).ravel()
            drawn = self.occluder.normalised_fills(np.tile(part.windows, draws.samples), samples)
            fills = np.split(drawn, draws.samples)
            rows, columns = np.divmod(part.windows, len(self.occluder.windows.starts))
            for start in range(0, count, batch):
                chosen = np.s_[start : start + batch]
                place = {
                    "rows": padded(rows[chosen], batch),
                    "columns": padded(columns[chosen], batch),
                }
                feeds = [place | {"fills": padded(sample[chosen], batch)} for sample in fills]
                yield min(batch, count - start), feeds

    def _run(
        self,
        session: Session,
        draws: Draws,
        logits: Floats,
        target: Floats,
        before_batch: Callable[[], None],
    ) -> Passes:
        (height, width), batch, scene = logits.shape, session.batch, self._scene
        text = graphs.reduction(draws.samples, height, width)
        reduction = self.model.runtime.small_session(text, session.provider)
        known = self._hold(
            reduction,
            baseline=logits,
            target=target.reshape(-1, 1),
            cell_rows=resizing_matrix(height, min(CELLS, height)),
            cell_columns=resizing_matrix(width, min(CELLS, width)).T,
            total=np.zeros((1, logits.size), np.float32),
        )

        def run(part: tuple[int, list[Arrays]]) -> tuple[int, dict[str, Resident]]:
            count, samples = part
            drawn = {}
            for number, feeds in enumerate(samples):
                before_batch()
                drawn[f"sample_{number}"] = session.run_resident(scene | feeds)["logits"]
            return count, drawn

        values, cells, counted = [], [], np.tri(batch, dtype=np.float32)[:, None]
        with in_lanes(session, run, self._batches(draws, batch)) as results:
            for count, drawn in results:  # In order, so that the total does not vary.
                reduced = reduction.run_resident(known | drawn | {"counted": counted[count - 1]})
                known["total"] = reduced["new_total"]
                values.append(reduction.fetch(reduced["values"])[:count, 0].copy())
                cells.append(reduction.fetch(reduced["cells"])[0, :count].copy())
        mean = reduction.fetch(known["total"]).reshape(height, width) / len(draws.windows)
        if session.precision == "fp16" and not np.isfinite(mean).all():
            raise NotFiniteError
        return Passes(
            draws.windows,
            np.full(len(draws.windows), draws.samples),
            np.concatenate(values),
            np.concatenate(cells),
            resize(mean, fit_within((width, height), MEAN_PIXELS)),
        )
