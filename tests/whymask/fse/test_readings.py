"""Passes read for a target that they were not made for."""

import numpy as np
import pytest
from skimage import data

import whymask
from tests.support.photos import COFFEE, red_box
from whymask.fse import runs
from whymask.fse.explanation import Explanation
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Draws, PassRunner
from whymask.fse.plans import lattice
from whymask.imaging.photos import Photo


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def readings(model, source, pick, count, **layout):
    """(target, fidelity, correlation with its true map), read from the passes that `pick` gives."""
    photo, options = Photo(source), ExplanationOptions(target="all", fill="constant", **layout)
    runner = runs.Runner.start(photo.reduced, photo.size, model, options)
    baseline, windows = runner.baseline, runner.baseline.windows
    found = Explanation(baseline).plus([runner.run(pick(windows))])
    passes = PassRunner(model, Occluder(model.view(photo.reduced), model.card.input, options))
    inputs = np.stack([passes.occluder.without(w, 0) for w in range(windows.count)])
    drops = baseline.logits - passes.logits_of(inputs)
    rng = np.random.default_rng(0)
    corners = [(19, 400) if photo.size[1] > 400 else (0, 0)]
    corners += rng.integers(0, np.array(photo.size) - 40, (count, 2)).tolist()
    for x, y in corners:
        for target in (f"point:{x},{y}", f"box:{x},{y},{x + 7},{y + 40}"):
            read = found.at(target)
            true = np.tensordot(drops, baseline.weights(read.target)).reshape(windows.shape)
            true = windows.spread(true, baseline.input_size)
            yield target, read.fidelity, correlation(read.evidence, true)


def every(windows):
    return Draws(np.arange(windows.count), np.zeros(windows.count, int), 1)


def test_an_exact_job_does_not_overstate_what_its_cells_resolve(catalog):
    rows = list(readings(catalog.model(), data.astronaut(), every, 100, window=32, stride=32))
    assert not [row for row in rows if row[1] > row[2] + 0.15]
    assert np.median([fidelity for _, fidelity, _ in rows]) > 0.5


@pytest.mark.parametrize("step", [2, 5])
def test_a_quick_job_does_not_overstate_it_either(catalog, step):
    rows = readings(catalog.model("red"), COFFEE, lambda w: lattice(w, step), 20, stride=8)
    assert not [row for row in rows if row[1] > row[2] + 0.15]


def test_large_targets_are_read_well_and_say_so():
    options = {"model": "red", "effort": "exact", "stride": 16, "samples": 1}
    found = whymask.explain(COFFEE, target="all", **options)
    for target in ("object", "box:100,50,400,300"):
        asked, read = whymask.explain(COFFEE, target=target, **options), found.at(target)
        assert correlation(asked.evidence, read.evidence) > 0.98
        assert read.fidelity > 0.9
    assert asked.at("all").fidelity == pytest.approx(1)


def test_a_point_on_the_outline_claims_less_than_one_inside():
    photo = red_box(box=(50, 40, 150, 110))
    found = whymask.explain(photo, model="red", effort="preview", stride=4, fill="constant")
    assert found.at("point:50,75").fidelity < found.at("point:100,75").fidelity - 0.1
