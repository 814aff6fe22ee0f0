"""What `whymask doctor` measures."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from statistics import median

import numpy as np

from whymask import __version__
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws, PassRunner
from whymask.fse.sketches import SketchRunner
from whymask.imaging.geometry import Floats
from whymask.imaging.photos import Photo
from whymask.masks.options import MaskOptions
from whymask.masks.prediction import find_mask
from whymask.models.model import Model
from whymask.runtime.devices import Reference
from whymask.runtime.sessions import onnxruntime

PHOTOS = "coffee.jpg", "astronaut.jpg", "cat.jpg"
MOST_MASK_GAP = {"int8": 0.03, "fp16": 0.005, "fp32": 0.001}
"""In mean probability."""
MOST_PASS_ERROR, MOST_SKETCH_ERROR = 0.15, 0.3
"""As shares of the effects' own size. They allow correlations of about 0.99 and 0.95."""
WINDOWS, SKETCHES = 24, 128
STEP_S = 5.0
"""A slow model gets fewer passes, so that no step takes much longer than this."""
TIMING_S = 1.0


@dataclass(frozen=True)
class Finding:
    subject: str
    text: str
    mend: str = ""
    """Set where something is wrong."""


def _seconds(work: Callable[[], object]) -> float:
    """The median of as many runs as fit in `TIMING_S`."""
    times: list[float] = []
    while sum(times) < TIMING_S:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def _mask_gap(found: Floats, wanted: Floats) -> float:
    """The largest of the photos' mean gaps in probability."""
    return float(np.abs(np.tanh(found / 2) - np.tanh(wanted / 2)).mean((1, 2)).max() / 2)


def _error(found: Floats, wanted: Floats) -> float:
    return float(np.linalg.norm(found - wanted) / max(float(np.linalg.norm(wanted)), 1e-3))


class Checkup:
    def __init__(self, model: Model) -> None:
        self.model, (self.gpu, self.why) = model, model.runtime.choice
        self.reference = Model(model.folder, model.card, Reference(model.runtime.threads))
        samples = files("whymask_service") / "page" / "samples"
        self.files = [(samples / name).read_bytes() for name in PHOTOS]
        views = [model.view(Photo(file).reduced) for file in self.files]
        self.inputs = model.card.input.normalise(np.stack(views))
        self.occluder = Occluder(views[0], model.card.input, ExplanationOptions())

    def findings(self) -> Iterator[Finding]:
        """Each as soon as it is known."""
        model, gpu = self.model, self.gpu
        yield Finding("Software", f"whymask {__version__}, ONNX Runtime {onnxruntime.__version__}")
        device = f"the CPU, with {model.runtime.threads} threads"
        if gpu:
            device = f"{gpu.name}, {gpu.memory / 1e9:.0f} GB, a driver for CUDA {gpu.cuda}"
        yield Finding("Device", device)
        yield Finding("Why", self.why)
        model.warm_up()
        precisions = f"masks in {model.precision()}, passes in {model.precision(explaining=True)}"
        yield Finding("Model", f"{model.card.name}: {precisions}")
        yield from self._masks()
        yield from self._explanation()

    def _verdict(self, subject: str, text: str, is_right: bool) -> Finding:
        mend = "Reinstall whymask, and report this output if that does not help."
        if self.gpu:
            mend = (
                "Update the NVIDIA driver, and reinstall whymask[cuda]. If only lone masks differ, "
                "set WHYMASK_CUDA_GRAPHS=false. Until then, set WHYMASK_DEVICE=cpu."
            )
        return Finding(subject, text, "" if is_right else mend)

    def _refined_gap(self, photo: Photo, options: MaskOptions) -> float:
        found, wanted = (find_mask(photo, m, options).values for m in (self.model, self.reference))
        return float(np.abs(found / 255 - wanted / 255).mean())

    def _masks(self) -> Iterator[Finding]:
        model, wanted = self.model, self.reference.logits(self.inputs)
        ways = {"Lone masks": np.concatenate([model.logits(one[None]) for one in self.inputs])}
        if self.gpu:
            ways["In a batch"] = model.logits(self.inputs)
        most = MOST_MASK_GAP[model.precision()]
        for subject, found in ways.items():
            gap = _mask_gap(found, wanted)
            text = f"within {gap:.4f} of the CPU's fp32 (limit {most})"
            yield self._verdict(subject, text, gap <= most)
        photo, options = self.files[0], MaskOptions()
        width, height = Photo(photo).size
        boxed = MaskOptions(roi=(width // 8, height // 8, width * 7 // 8, height * 7 // 8))
        gap = max(self._refined_gap(Photo(photo), each) for each in (options, boxed))
        text = f"within {gap:.4f} of the CPU's fp32, with and without an roi (limit {most})"
        yield self._verdict("Refined", text, gap <= most)
        whole = _seconds(lambda: find_mask(Photo(photo), model, options).encode())
        network = _seconds(lambda: model.logits(self.inputs[:1]))
        text = "{:.1f} ms for a {}x{} photo, {:.1f} of them in the network"
        yield Finding("Latency", text.format(1000 * whole, width, height, 1000 * network))

    def _draws(self, count: int) -> Draws:
        windows = np.random.default_rng(0).integers(self.occluder.windows.count, size=count)
        return Draws(windows, np.zeros_like(windows), 1)

    def _explanation(self) -> Iterator[Finding]:
        passes, occluder = PassRunner(self.model, self.occluder), self.occluder
        logits = passes.logits()
        chosen = logits > np.median(logits) if np.ptp(logits) else np.ones_like(logits)
        target = np.asarray(chosen / chosen.sum(), np.float32)

        def plain(image: Floats) -> float:
            return float((self.reference.logits(image[None])[0] * target).sum())

        started, before = time.perf_counter(), plain(occluder.input)
        affordable = int(STEP_S / (time.perf_counter() - started))
        draws = self._draws(min(WINDOWS, max(2, affordable)))
        wanted = before - np.array([plain(occluder.without(w, 0)) for w in draws.windows])
        error = _error(passes.run(draws, logits, target).values, wanted)
        text = "{} effects within {:.1%} of the CPU's fp32 (limit {:.0%})"
        yield self._verdict(
            "Passes", text.format(draws.passes, error, MOST_PASS_ERROR), error <= MOST_PASS_ERROR
        )
        draws = self._draws(passes.a_shard(TIMING_S))
        speed = f"{draws.passes / _seconds(lambda: passes.run(draws, logits, target)):,.1f} passes"
        if self.model.can_sketch:
            sketches, draws = SketchRunner(self.model, occluder, target), self._draws(SKETCHES)
            wanted = SketchRunner(self.reference, occluder, target).run(draws).values
            error = _error(sketches.run(draws).values, wanted)
            text = text.format(SKETCHES, error, MOST_SKETCH_ERROR)
            yield self._verdict("Sketches", text, error <= MOST_SKETCH_ERROR)
            draws = self._draws(sketches.a_shard(TIMING_S))
            speed += f" or {draws.passes / _seconds(lambda: sketches.run(draws)):,.0f} sketches"
        yield Finding("Speed", f"{speed} a second")
