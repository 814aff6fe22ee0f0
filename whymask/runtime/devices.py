"""The device, and how each kind of work runs on it: precision, threads, lanes and batches."""

import logging
import threading
from dataclasses import replace
from functools import lru_cache
from typing import Literal

from whymask.errors import DeviceError
from whymask.runtime import cuda
from whymask.runtime.graphs import parse
from whymask.runtime.sessions import CPU, CUDA, Placement, Session
from whymask.settings import Device

log = logging.getLogger(__name__)
Work = Literal["mask", "masks", "passes", "gradients", "sketches", "faint sketches"]
"""`mask` is a lone one, and `masks` are those of a crowd. Faint sketches are of fills that may
differ little from what they replace."""

SMALL_INPUT_PIXELS = 256 * 256
"""Larger inputs keep many cores busy alone, and several at once would take too much memory."""
CPU_PATCHES, GPU_PATCHES = 256, 4096
"""In a batch of sketches."""
GPU_BATCH_PIXELS = 64 * 224**2
GPU_LANES = 2
"""One batch is prepared while the other runs."""
GPU_TILE_SIDE = 512
"""cuDNN plans every convolution anew whenever its input's shape changes."""
BYTES_A_PIXEL = 2000
"""A guess at a network's working memory. Where it is too low, batches are halved."""
MEMORY_SHARE = 1 / 8
"""Of the card, for one batch. Other lanes, models and processes need theirs."""


class Runtime:
    def __init__(self, device: Device, threads: int, cuda_graphs: bool = True) -> None:
        self.device, self.threads, self.cuda_graphs = device, threads, cuda_graphs
        self.small_session = lru_cache(32)(self._small_session)
        self._choice: tuple[cuda.Gpu | None, str] | None = None
        self._choosing = threading.Lock()

    def _choose(self) -> tuple[cuda.Gpu | None, str]:
        if self.device == "cpu":
            return None, "WHYMASK_DEVICE is cpu"
        try:
            gpu = cuda.working_gpu()
        except DeviceError as fault:
            if self.device == "cuda":
                raise DeviceError(f"WHYMASK_DEVICE is cuda, but no GPU works: {fault}.") from fault
            log.info("Running on the CPU: %s", fault)
            return None, f"no GPU works: {fault}"
        log.info("Running on the %s", gpu.name)
        return gpu, f"WHYMASK_DEVICE is {self.device}, and the GPU passed its probe"

    @property
    def choice(self) -> tuple[cuda.Gpu | None, str]:
        """The GPU that really works, or none, and why."""
        with self._choosing:
            self._choice = self._choice or self._choose()
            return self._choice

    @property
    def provider(self) -> str:
        return CUDA if self.choice[0] else CPU

    @property
    def tile_side(self) -> int | None:
        """Where a graph that takes any size should always get the same one."""
        return GPU_TILE_SIDE if self.choice[0] else None

    def _on_cpu(self, work: Work, pixels: int) -> Placement:
        # Batches gain nothing here, and under int8 one image's range would affect another's.
        # A lone pass gets every core. In a crowd, one core for each pass gets more done.
        alone, crowd = Placement(threads=self.threads), Placement(lanes=self.threads)
        passes = crowd if pixels <= SMALL_INPUT_PIXELS else alone
        match work:
            case "mask":
                return replace(alone, precision="int8")
            case "masks":
                return replace(passes, precision="int8")
            case "passes":
                # The noise of int8 activations is as large as a window's effect on the photo.
                return passes
            case "gradients":
                return replace(alone, rare=True)
            case "sketches":
                # They run the window's own patches alone, where its effect is far above that noise.
                return replace(crowd, precision="int8", batch=CPU_PATCHES, exact_sums=True)
            case "faint sketches":
                return replace(crowd, batch=CPU_PATCHES)

    def _on_gpu(self, work: Work, pixels: int, memory: int) -> Placement:
        batch = int(min(GPU_BATCH_PIXELS, MEMORY_SHARE * memory / BYTES_A_PIXEL) // pixels)
        match work:
            case "mask":
                return Placement(CUDA, "fp16", replayed=self.cuda_graphs)
            case "masks":
                return Placement(CUDA, "fp16", batch=max(1, batch // 4))
            case "passes":
                return Placement(CUDA, "fp16", lanes=GPU_LANES, batch=max(1, batch))
            case "gradients":
                return Placement(CUDA)
            case "sketches" | "faint sketches":
                return Placement(CUDA, lanes=GPU_LANES, batch=GPU_PATCHES)

    def place(self, work: Work, pixels: int) -> Placement:
        """For a network whose input has so many `pixels`."""
        gpu, _ = self.choice
        return self._on_gpu(work, pixels, gpu.memory) if gpu else self._on_cpu(work, pixels)

    def _small_session(self, text: str, provider: str) -> Session:
        """Of a graph in ONNX's text format, which has no weights."""
        return Session(parse(text), Placement(provider))


class Reference(Runtime):
    """The CPU with everything in fp32, which other results are checked against."""

    def __init__(self, threads: int) -> None:
        super().__init__("cpu", threads)

    def place(self, work: Work, pixels: int) -> Placement:
        return replace(super().place(work, pixels), precision="fp32")
