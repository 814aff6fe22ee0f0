import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper

from benchmarks.traffic import watching
from tests.support.models import LikeAGpu, install, on, onnx_file, overflowing, redness
from tests.support.photos import COFFEE
from whymask.errors import PassError
from whymask.fse import graphs, runs
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws, PassRunner
from whymask.imaging.geometry import resize
from whymask.imaging.photos import Photo
from whymask.runtime.devices import Runtime

PIXELS = Photo(COFFEE).reduced
DRAWS = Draws(np.arange(0, 11_025, 500), np.arange(23) % 3, 2)
OPEN_SHAPE = ("batch", 3, "height", "width")


def runner(model, pixels=PIXELS, **options):
    occluder = Occluder(model.view(pixels), model.card.input, ExplanationOptions(**options))
    return PassRunner(model, occluder)


def run(passes, draws=DRAWS, **more):
    logits = passes.logits()
    return passes.run(draws, logits, np.full_like(logits, 1 / logits.size), **more)


def assert_close(found, wanted, share=1e-4):
    assert np.abs(found - wanted).max() <= share * np.abs(wanted).max() > 0


@settings(max_examples=12)
@given(
    st.tuples(st.integers(16, 330), st.integers(16, 330)),
    st.integers(4, 32),
    st.sampled_from([11, 18]),
    st.sampled_from(["batch", 1, 3]),
)
def test_the_graph_replaces_a_window_as_the_host_would(
    tmp_path_factory, catalog, size, window, opset, batch
):
    graph = onnx_file(*redness(), (batch, *OPEN_SHAPE[1:]), opset=opset)
    model = catalog.from_folder(install(tmp_path_factory.mktemp("model"), graph, size))
    passes = runner(model, window=window, stride=4, fill="neighbour")
    windows = np.linspace(0, passes.occluder.windows.count - 1, 7).astype(int)
    found = run(passes, Draws(windows, windows % 5, 1))
    inputs = np.stack([passes.occluder.without(w, w % 5) for w in windows])
    changes = passes.logits() - model.logits(inputs, explaining=True)
    assert_close(found.values, changes.mean((1, 2)), 1e-3)
    assert_close(found.mean, changes.mean(0), 1e-3)
    assert_close(found.cells, [resize(c, found.cells.shape[:0:-1]) for c in changes], 2e-3)


def test_several_windows_are_replaced_at_once(catalog):
    passes = runner(model := catalog.model("red"))
    each = [passes.occluder.without(window, 1) for window in (0, 5000)]
    both = (sum(each) - passes.occluder.input)[None]
    found = passes.logits_of(passes.occluder.without([0, 5000], [1, 1])[None])[0]
    assert_close(found, model.logits(both, explaining=True)[0])


def test_probabilities_are_averaged_not_logits(catalog):
    drawn = np.float32([[0, 500, 500, -900], [np.log(9), -500, 700, -800]])
    wanted = [np.log(0.7 / 0.3), 0, 500 + np.log(2), -800 - np.log(2)]
    zeros, ones = np.zeros((1, 4), np.float32), np.ones((1, 1), np.float32)
    feeds = {"sample_0": drawn[:1], "sample_1": drawn[1:], "baseline": zeros, "total": zeros}
    feeds |= {"target": zeros.T, "cell_columns": zeros.T, "cell_rows": ones, "counted": ones}
    session = catalog.runtime.small_session(graphs.reduction(2, 1, 4), catalog.runtime.provider)
    np.testing.assert_allclose(-session.run(feeds)["new_total"][0], wanted, atol=1e-4)


def test_lanes_and_shards_change_no_bit_and_batches_only_the_last(models):
    alone, lanes = (runner(on(Runtime("cpu", n), models / "red")) for n in (1, 4))
    one, side_by_side = run(alone), run(lanes)
    assert np.array_equal(side_by_side.values, one.values)
    assert np.array_equal(side_by_side.mean, one.mean)
    parts = [run(alone, part) for part in DRAWS.split(10)]
    assert np.array_equal(np.concatenate([part.values for part in parts]), one.values)
    assert np.array_equal(np.concatenate([part.cells for part in parts]), one.cells)
    batched = run(runner(on(LikeAGpu(8e9, precision="fp32"), models / "red")))
    assert_close(batched.values, one.values)
    assert_close(batched.mean, one.mean)


def test_shards_grow_with_the_devices_speed(models):
    passes = runner(on(Runtime("cpu", 2), models / "red"), effort="exact")
    assert passes.a_shard(0) == 2 * 5
    guessed = passes.a_shard(60)
    passes._pace._seconds /= 100
    assert passes.a_shard(60) == pytest.approx(100 * guessed, rel=0.01)


def test_an_exact_run_moves_little(tmp_path, catalog):
    """Its output is as large as the bundled model's, and its shards as small as a CPU's."""
    weights = {"red": np.reshape([1, 0, 0], (1, 3, 1, 1))}
    graph = onnx_file([helper.make_node("Conv", ["image", "red"], ["out"])], weights)
    model, options = catalog.from_folder(install(tmp_path, graph)), {"stride": 14}
    with watching() as traffic:
        passes = runner(model, effort="exact", **options)
        logits, windows = passes.logits(), np.arange(passes.occluder.windows.count)
        for part in (draws := Draws(windows, 0 * windows, 5)).split(30):
            passes.run(part, logits, np.full_like(logits, 1 / logits.size))
    assert 3_000 < sum(traffic.sizes) / draws.passes <= 16_000


def test_a_stop_is_raised_in_threads_that_end_with_the_call(catalog):
    threads = set()

    def stop():
        threads.add(threading.current_thread())
        raise InterruptedError

    with pytest.raises(InterruptedError):
        run(runner(catalog.model("red")), before_batch=stop)
    assert [thread.is_alive() for thread in threads] == [False]


def test_passes_that_overflow_are_never_set_against_an_fp16_baseline(tmp_path):
    model = on(LikeAGpu(8e9), install(tmp_path, overflowing()))
    passes = runner(model, fill="constant")
    passes.occluder.normalised_fills = lambda windows, _: np.full(
        (len(windows), 3, 16, 16), 20, "f"
    )
    assert model.precision(explaining=True) == "fp16"
    with pytest.raises(PassError, match="Ask again"):
        run(passes)
    assert model.precision(explaining=True) == "fp32"
    assert np.isfinite(run(passes).values).all()


def test_a_mask_that_overflows_between_shards_stops_the_explanation(tmp_path):
    model = on(LikeAGpu(8e9), install(tmp_path, overflowing()))
    options = ExplanationOptions(fill="constant", target="all", stride=8)
    with pytest.raises(PassError, match="Ask again"):
        runs.explain(
            Photo(COFFEE),
            model,
            options,
            lambda _: model.logits(np.full((1, 3, 224, 224), 20, "f")),
        )


def test_an_explanation_in_a_gpus_batches_is_the_cpus(models, catalog):
    options = ExplanationOptions(effort="exact", stride=16, samples=2, target="all")
    wanted, found = (
        runs.explain(Photo(COFFEE), model, options).evidence.ravel()
        for model in (catalog.model("red"), on(LikeAGpu(), models / "red"))
    )
    assert np.corrcoef(wanted, found)[0, 1] > 0.999
