"""The whole job on the GPU, beside its goals. On a CPU it is a rehearsal, at a small scale.

Each case runs in a process of its own, so that one that fails leaves the others their chance.
"""

import argparse
import multiprocessing
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode

import numpy as np

from benchmarks import traffic
from benchmarks.photos import SMALL, jpegs
from benchmarks.servers import START_TIMEOUT_S, Server, masks_per_second, whymask_server
from benchmarks.timing import mask_file, seconds
from whymask.evaluation import scoring
from whymask.evaluation.datasets import find_pairs
from whymask.evaluation.metrics import Scores
from whymask.fse import runs
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws, PassRunner
from whymask.imaging.photos import Photo
from whymask.models.cards import Card, write_model
from whymask.models.catalog import Catalog
from whymask.models.model import Model
from whymask.runtime.devices import GPU_BATCH_PIXELS, Reference, Runtime, Work
from whymask.runtime.graphs import parse
from whymask.runtime.sessions import Placement
from whymask.settings import Settings

JOB_TIMEOUT_S = 120
OPEN = "queued", "running"
TARGETS = "all", "object", "all", "object"
MEAN_OF_RGB = """mean (float[batch, 3, y, x] image) => (float[batch, 1, y, x] logits) {
    rgb = Constant<value_ints = [1]>()
    logits = ReduceMean(image, rgb)
}"""
TINY = {"window": 56, "stride": 56, "samples": 1, "fill": "neighbour"}


@dataclass(frozen=True)
class Row:
    case: str
    value: float
    unit: str = ""
    least: float | None = None
    most: float | None = None

    def text(self, judged: bool) -> str:
        goal, is_met = "", True
        if self.least is not None:
            goal, is_met = f"{self.least:g} or more", self.value >= self.least
        if self.most is not None:
            goal, is_met = f"{self.most:g} or less", self.value <= self.most
        verdict = ("met" if is_met else "MISSED") if goal and judged else ""
        return f"| {self.case} | {self.value:.4g} {self.unit} | {goal} | {verdict} |"


@dataclass(frozen=True)
class Bench:
    data: Path
    on_gpu: bool

    def scaled(self, full: Any, rehearsed: Any) -> Any:
        return full if self.on_gpu else rehearsed

    def photos(self, count: int) -> list[bytes]:
        return jpegs(find_pairs(self.data)[0].image.parent, SMALL, count)


def _model(**settings: Any) -> Model:
    model = Catalog(Settings(**settings)).model()
    model.warm_up()
    return model


def _wait(is_done: Callable[[], object], timeout_s: float) -> None:
    deadline = time.monotonic() + timeout_s
    while not is_done():
        if time.monotonic() > deadline:
            raise TimeoutError(f"Nothing came of it in {timeout_s} s.")
        time.sleep(0.02)


def _job(server: Server, photo: bytes, **options: Any) -> tuple[float, int]:
    """Seconds from the upload to the job's end, and the passes that it took."""
    started = time.perf_counter()
    path = f"/v1/explanations?{urlencode(options | {'target': 'all'})}"
    link = server.ok("POST", path, photo).json()["links"]["self"]
    _wait(lambda: server.ok("GET", link).json()["state"] not in OPEN, JOB_TIMEOUT_S)
    spent, job = time.perf_counter() - started, server.ok("GET", link).json()
    if job["state"] != "succeeded":
        raise RuntimeError(job)
    return spent, job["passes"]


def _jobs(bench: Bench, photos: list[bytes], efforts: list[str]) -> list[tuple[float, int]]:
    """In turn, on a new server. The first loads the model."""
    layout, asked = bench.scaled({}, TINY), zip(photos, efforts, strict=True)
    with whymask_server() as server:
        _wait(lambda: server.ok("GET", "/readyz").json()["workers"], START_TIMEOUT_S)
        return [_job(server, photo, effort=effort, **layout) for photo, effort in asked]


def standard(bench: Bench) -> list[Row]:
    photos = bench.photos(bench.scaled(6, 2))
    cold, *warm = (spent for spent, _ in _jobs(bench, photos, ["standard"] * len(photos)))
    return [
        Row("The first job, which loads the model", cold, "s"),
        Row("`standard`, as a job over HTTP", median(warm), "s", most=1),
    ]


def exact(bench: Bench) -> list[Row]:
    _, last = photos = bench.photos(2)
    _, (spent, passes) = _jobs(bench, photos, ["standard", "exact"])
    try:
        from benchmarks.eager import seconds_a_pass

        model, shapes = Catalog(Settings()).model(), bench.scaled([(12, 20), (48, 8)], [(1, 1)])
        eager = passes * min(seconds_a_pass(model, last, bench.on_gpu, *shape) for shape in shapes)
    except Exception:  # Such as a PyTorch without CUDA. The job's own time still stands.
        traceback.print_exc()
        eager = float("nan")
    return [
        Row(f"`exact`, {passes:,} passes, as a job over HTTP", spent, "s", most=10),
        Row("As many passes in eager PyTorch, scaled up", eager, "s"),
        Row("The job's speed against that", eager / spent, "times", least=2),
    ]


def latency(bench: Bench) -> list[Row]:
    photos = bench.photos(bench.scaled(100, 4))

    def median_ms(model: Model) -> float:
        mask_file(model, photos[0])
        return 1000 * median(seconds(mask_file, model, photo) for photo in photos)

    rows = [Row("A lone 400x300 mask in the library", median_ms(_model()), "ms", most=5)]
    if bench.on_gpu:
        rows.append(Row("The same with no CUDA graph", median_ms(_model(cuda_graphs=False)), "ms"))
    return rows


def throughput(bench: Bench) -> list[Row]:
    photos, (clients, span_s) = bench.photos(24), bench.scaled((48, 8), (2, 1))
    rates, cores = {}, Settings().threads
    for processes in bench.scaled([max(1, cores // 4), max(1, cores // 2)], [1]):
        with whymask_server("--processes", str(processes)) as server:
            # The port opens with the first process, and the others still have to start.
            masks_per_second(server, photos, clients, 2 * span_s)
            rates[processes] = masks_per_second(server, photos, clients, span_s)
    rows = [Row(f"Masks over HTTP, --processes {n}", rate, "a second") for n, rate in rates.items()]
    best = max(rates.values())
    return [*rows, Row(f"Masks over HTTP, {cores} cores", best, "a second", least=500)]


def agreement(bench: Bench) -> list[Row]:
    model = _model()
    both = model, Model(model.folder, model.card, Reference(model.runtime.threads))
    layout, correlations = bench.scaled({"stride": 8, "samples": 1}, TINY), []
    for photo, target in zip(bench.photos(4), bench.scaled(TARGETS, ["all"]), strict=False):
        options = ExplanationOptions.model_validate(layout | {"effort": "exact", "target": target})
        maps = [runs.explain(Photo(photo), each, options).evidence.ravel() for each in both]
        correlations.append(np.corrcoef(maps)[0, 1])
    pairs = find_pairs(bench.data)
    sample, scores = pairs[:: max(1, len(pairs) // bench.scaled(500, 4))], []
    for each in both:
        records = scoring.score(sample, {"": scoring.served(each)}, model.runtime.threads)
        scores.append(Scores(record.measures for record in records).summary()["max_f_pooled"])
    return [
        Row("Evidence against the CPU's fp32, lowest correlation", min(correlations), least=0.999),
        Row(f"Gap in max F to it, {len(sample)} photos", abs(scores[0] - scores[1]), most=0.001),
    ]


class Batching(Runtime):
    """The CPU, with the batches of an H100."""

    def place(self, work: Work, pixels: int) -> Placement:
        return Placement(batch=GPU_BATCH_PIXELS // pixels)


def _shard(model: Model, photo: bytes, count: int) -> tuple[float, float, float]:
    """Of `exact`, on `count` windows, after one that uploads the photo. For each pass: seconds,
    kB moved, and ms outside the runtime."""
    options = ExplanationOptions(effort="exact")
    occluder = Occluder(model.view(Photo(photo).reduced), model.card.input, options)
    runner = PassRunner(model, occluder)
    target = np.full_like(logits := runner.logits(), 1 / logits.size)
    windows = np.random.default_rng(0).permutation(occluder.windows.count)[:count]
    draws = Draws(windows, np.zeros_like(windows), options.samples)
    occluder.fills(windows, draws.firsts)
    runner.run(draws.split(1)[0], logits, target)
    with traffic.watching() as seen:
        spent = seconds(runner.run, draws, logits, target)
    passes = draws.passes
    return spent / passes, sum(seen.sizes) / 1000 / passes, 1000 * seen.outside_s / passes


def host(bench: Bench) -> list[Row]:
    model, (photo,) = _model(), bench.photos(1)
    spent, moved, outside = _shard(model, photo, bench.scaled(768, 12))
    rows = [
        Row("Passes in the library", 1 / spent, "a second"),
        Row("Moved for each pass", moved, "kB", most=16),
        Row("Outside the runtime, each", outside, "ms", most=0.05),
    ]
    if not bench.on_gpu:
        with tempfile.TemporaryDirectory() as folder:
            card = Card(name="mean", input=model.card.input, output=model.card.output)
            write_model(Path(folder), card, {"main": parse(MEAN_OF_RGB).SerializeToString()})
            *_, outside = _shard(Model(Path(folder), card, Batching("cpu", 1)), photo, 768)
        rows.append(
            Row("The same in a GPU's batches, of a trivial network", outside, "ms", most=0.05)
        )
    return rows


CASES = {case.__name__: case for case in (host, latency, agreement, standard, exact, throughput)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="DUTS-TE, or a sample of it with its masks.")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    given = parser.parse_args()
    gpu, why = Catalog(Settings()).runtime.choice
    bench, spawn = Bench(given.data, bool(gpu)), multiprocessing.get_context("spawn")
    print(f"On the {gpu.name}." if gpu else f"A rehearsal on the CPU, since {why}.")
    print("\n| Case | Measured | Goal | |\n|---|---|---|---|", flush=True)
    for name in given.only:
        with ProcessPoolExecutor(1, spawn) as process:
            try:
                rows = process.submit(CASES[name], bench).result()
                lines = [row.text(judged=bench.on_gpu or name == "host") for row in rows]
            except Exception as error:
                traceback.print_exc()
                lines = [f"| {name} | {type(error).__name__} | | FAILED |"]
        print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
