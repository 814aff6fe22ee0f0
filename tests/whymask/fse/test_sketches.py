import shutil

import numpy as np
import pytest

from benchmarks.traffic import watching
from tests.support.models import on
from tests.support.photos import COFFEE
from tests.support.sketches import assert_faint_changes_are_sketched_exactly, sketched_and_run
from whymask.errors import ModelError
from whymask.fse import runs
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws
from whymask.fse.sketches import SketchRunner
from whymask.imaging.photos import Photo
from whymask.runtime.devices import Reference


@pytest.mark.parametrize("layout", [{"window": 16}, {"window": 14, "stride": 14}, {"window": 31}])
def test_a_sketch_is_right_to_first_order(catalog, layout):
    assert_faint_changes_are_sketched_exactly(catalog.model(), **layout)


def test_the_fine_model_sketches_at_its_own_size(catalog):
    """A fainter change is lost in the rounding of its passes."""
    assert_faint_changes_are_sketched_exactly(catalog.model("whymask-fine"), strength=0.03)


def test_sketches_of_whole_fills_follow_their_passes(catalog):
    sketched, run = sketched_and_run(catalog.model(), 20, [1])
    assert np.corrcoef(sketched, run)[0, 1] > 0.85


def test_a_damaged_graph_is_named(catalog, tmp_path):
    folder = shutil.copytree(catalog.model().folder, tmp_path / "copy")
    (folder / "sketch.onnx").write_bytes(b"")
    with pytest.raises(ModelError, match=r"sketch\.onnx of the model 'copy' does not match"):
        runs.explain(Photo(COFFEE), catalog.from_folder(folder), ExplanationOptions())


def sketch_runner(model):
    view = model.view(Photo(COFFEE).reduced)
    occluder = Occluder(view, model.card.input, ExplanationOptions())
    return SketchRunner(model, occluder, np.full(view.shape[:2], 1 / view[..., 0].size, np.float32))


def test_int8_sketches_follow_fp32_ones_however_the_work_is_split(catalog):
    model, windows = catalog.model(), np.arange(0, 11_025, 100)
    draws, quick = Draws(windows, windows % 5, 1), sketch_runner(model)
    found = quick.run(draws).values
    with watching() as traffic:
        parts = [quick.run(part).values for part in draws.split(quick.a_shard(0))]
    assert len(parts) > 1
    assert np.array_equal(np.concatenate(parts), found)
    # Four patches of changes, their numbers and the result: no weights, and no state.
    assert sum(traffic.sizes) == len(windows) * (4 * 3 * 14 * 14 * 4 + 4 * 8 + 2 * 4)
    wanted = sketch_runner(on(Reference(1), model.folder)).run(draws).values
    assert np.corrcoef(found.sum(1), wanted.sum(1))[0, 1] > 0.98
