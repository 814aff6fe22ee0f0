"""A loaded model: photos in, logits out."""

import logging
import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from whymask.errors import ModelError, PassError
from whymask.imaging.geometry import Bytes, Floats
from whymask.models.cards import BUNDLED, Card, Role, read_card
from whymask.models.loading import runnable_graph
from whymask.runtime import heap, trials
from whymask.runtime.batches import Batcher, Pace, padded, run_images, sizes
from whymask.runtime.devices import SMALL_INPUT_PIXELS, Runtime, Work
from whymask.runtime.precisions import Precision
from whymask.runtime.replays import Replay
from whymask.runtime.sessions import Arrays, NotFiniteError, OutOfMemoryError, Placement, Session

log = logging.getLogger(__name__)
Result = TypeVar("Result")
MASKS: tuple[Work, Work] = "mask", "masks"
MATTING_LENDER = BUNDLED / "whymask-small"


class Model:
    def __init__(self, folder: Path, card: Card, runtime: Runtime) -> None:
        self.folder, self.card, self.runtime = folder, card, runtime
        self._pixels = math.prod(card.input.size)
        self._sessions: dict[tuple[Role, Placement, str], Session] = {}
        self._loading: dict[object, threading.Lock] = {}
        self._limits: trials.Limits | None = None
        self._paces: dict[Work, Pace] = {}
        self._shared: Batcher | None = None
        self._running = 0
        self._lock = threading.Lock()
        self._turn = threading.Lock() if self._pixels > SMALL_INPUT_PIXELS else nullcontext()

    @property
    def can_sketch(self) -> bool:
        return self.card.can_sketch

    @property
    def fingerprint(self) -> str:
        return self.card.fingerprint

    @property
    def weight_bytes(self) -> int:
        """Of all that is loaded."""
        return sum(session.weight_bytes for session in list(self._sessions.values()))

    def precision(self, explaining: bool = False) -> Precision:
        """What masks, or an explanation's passes, really run in."""
        if explaining:
            return self.place("passes").precision
        return self.open("main", "masks" if self._batcher else "mask").precision

    def has(self, role: Role) -> bool:
        """Whether `run` can run it."""
        return role in self._source(role)[1].graphs

    def view(self, pixels: Bytes) -> Bytes:
        """The whole of `pixels` (y, x, sRGB) as the network sees it."""
        return self.card.input.view(pixels)

    def predict(self, pixels: Bytes, explaining: bool = False) -> Floats:
        """The log-odds (y', x') for one photo (y, x, sRGB)."""
        inputs = self.card.input.normalise(self.view(pixels))[None]
        return np.asarray(self.logits(inputs, explaining)[0])

    def logits(self, inputs: Floats, explaining: bool = False) -> Floats:
        """Normalised inputs (batch, 3, y, x) to log-odds (batch, y', x')."""
        if explaining:
            return self._run_images("passes", inputs)
        if self._batcher:
            return self._batcher(inputs)
        with self._turn, self._masking() as work:
            return self._run_images(work, inputs)

    def run(self, role: Role, **arrays: NDArray[Any]) -> Arrays:
        """One run of another graph than the main one, as a part of making a mask."""
        # Matting takes small tiles, however large the model's own input is.
        with nullcontext() if role == "matting" else self._turn, self._masking() as work:
            work = "masks" if self._batcher else work
            return self.attempt(lambda session: session.run(arrays), role, work)

    def warm_up(self) -> None:
        """Load what masks need, and make one. On a GPU, make a batch of each size."""
        with ThreadPoolExecutor(1) as pool:
            for_crowds = pool.submit(self.open, "main", "masks")
            self.logits(image := self._scenes()[:1])
            for size in sizes(for_crowds.result())[1:]:
                self.logits(padded(image, size))
        if self.card.refine == "matte" and self.has("matting"):
            self.open("matting", "masks")
            self.open("matting", "masks" if self._batcher else "mask")

    def place(self, work: Work, role: Role = "main") -> Placement:
        """What the runtime offers, within what this model bears."""
        if role == "matting":
            # It is too small to gain by fewer bits, and divides by small distances.
            return replace(self.runtime.place(work, SMALL_INPUT_PIXELS), precision="fp32")
        wish = self.runtime.place(work, self._pixels)
        if work not in (*MASKS, "passes") or (wish.precision != "fp16" and wish.batch < 2):
            return wish
        with self._loading.setdefault("limits", threading.Lock()):
            if not self._limits:
                self._limits = self._try(replace(wish, replayed=False))
            return self._limits.on(wish)

    def pace(self, work: Work, guess_s: float) -> Pace:
        return self._paces.setdefault(work, Pace(guess_s))

    def open(self, role: Role, work: Work, before: str = "") -> Session:
        """It is loaded on first use, and kept. `before` is a graph that feeds the main one."""
        key = role, self.place(work, role), before
        with self._loading.setdefault(key, threading.Lock()):
            if not (session := self._sessions.get(key)):
                session = self._sessions[key] = self._load(*key)
                heap.trim()
            return session

    def attempt(
        self, job: Callable[[Session], Result], role: Role, work: Work, before: str = ""
    ) -> Result:
        """Do `job`, and again with half the batch if memory runs out, or in fp32 if fp16 does."""
        while True:
            session = self.open(role, work, before)
            batch = session.batch
            try:
                return job(session)
            except OutOfMemoryError:
                if batch == 1 or session.placement.fixed_batch:
                    raise
                session.batch = min(session.batch, batch // 2)
                log.warning("Memory ran out, so %s now takes %d", self.card.name, session.batch)
            except NotFiniteError:
                log.warning("%s overflowed in fp16, and now runs in fp32", self.card.name)
                self._limits = replace(self._limits or trials.Limits(), bears_fp16=False)
                for key in [key for key in list(self._sessions) if key[1].precision == "fp16"]:
                    self._sessions.pop(key, None)

    def _source(self, role: Role) -> tuple[Path, Card]:
        if role == "matting" and role not in self.card.graphs:
            return MATTING_LENDER, self._lenders_card
        return self.folder, self.card

    @cached_property
    def _lenders_card(self) -> Card:
        return read_card(MATTING_LENDER)

    def _scenes(self) -> Floats:
        return self.card.input.normalise(trials.scenes(self.card.input.size))

    def _try(self, wish: Placement) -> trials.Limits:
        find = partial(trials.find_limits, partial(self._load, "main"), wish)
        try:
            return find(self._scenes())
        except OutOfMemoryError:
            log.warning("Memory ran out, so %s now takes one image at a time", self.card.name)
        # Outside `except`, whose traceback would keep the first sessions in memory.
        return replace(find(self._scenes()[:1]), bears_batches=False)

    def _load(self, role: Role, placement: Placement, before: str = "") -> Session:
        graph, placement = runnable_graph(*self._source(role), role, placement, before)
        if not placement.replayed:
            return Session(graph, placement)
        ordinary = self.open("main", "masks")
        feeds = {ordinary.inputs[0]: padded(self._scenes()[:1], placement.batch)}
        try:
            return Replay(graph, placement, feeds, ordinary.run(feeds))
        except (ModelError, PassError) as error:
            log.warning("%s runs without a CUDA graph. %s", self.card.name, error)
            return ordinary

    def _run_images(self, work: Work, images: Floats) -> Floats:
        return self.attempt(lambda session: run_images(session, images), "main", work)

    @property
    def _batcher(self) -> Batcher | None:
        """Where the device gains by batches or replays."""

        def run(images: Floats) -> Floats:
            return self._run_images("mask" if len(images) == 1 else "masks", images)

        lone, crowd = (self.runtime.place(work, self._pixels) for work in MASKS)
        with self._lock:
            if not self._shared and (lone.replayed or crowd.batch > 1):
                self._shared = Batcher(run, crowd.batch)
            return self._shared

    @contextmanager
    def _masking(self) -> Iterator[Work]:
        with self._lock:
            self._running += 1
            work: Work = "masks" if self._running > 1 else "mask"
        try:
            yield work
        finally:
            with self._lock:
                self._running -= 1
