"""Plans and the estimator together, mostly on made-up effects."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import whymask
from whymask.fse.baselines import Baseline
from whymask.fse.explanation import Explanation
from whymask.fse.options import ExplanationOptions
from whymask.fse.passes import Passes
from whymask.fse.plans import Plan
from whymask.fse.sketches import Sketches
from whymask.fse.windows import Windows


def test_a_flat_photo_gives_a_neutral_map():
    found = whymask.explain(Image.new("RGB", (9, 9)), effort="preview", stride=16, fill="neighbour")
    assert found.sketches
    assert np.abs(found.evidence).max() < 1e-4
    assert 0 <= found.fidelity <= 1


def simulate(options, sketch_of, size=1):
    """Follows a plan on made-up effects. Gives its steps, and the exact map."""
    windows, rng = Windows(options.window, options.stride), np.random.default_rng(0)
    blur = windows.gaussian(3)
    field = (blur @ rng.standard_normal(windows.shape) @ blur).ravel()
    effects = np.float32(field / field.std() + 0.3 * rng.standard_normal((10, windows.count)))
    effects *= size
    guesses, plan = np.float32(sketch_of(effects, rng)), Plan(options, can_sketch=True)
    baseline = Baseline(
        options, (8, 8), np.zeros((8, 8, 3), np.uint8), (56, 56), np.ones((8, 8), np.float32)
    )
    steps, sketched = [Explanation(baseline)], set()
    while draws := plan.next_round(steps[-1].estimate):
        drawn, count = (draws.firsts, draws.windows), len(draws.windows)
        pairs = set(zip(*drawn, strict=True))
        assert len(pairs) == count
        if draws.sketched:
            assert not pairs & sketched
            sketched |= pairs
            shard = Sketches(draws.windows, draws.firsts, guesses[drawn])
        else:
            assert pairs <= sketched or not plan.sketches
            samples, cells = np.full(count, draws.samples), np.zeros((count, 1, 1), np.float16)
            shard = Passes(draws.windows, samples, effects[drawn], cells, cells[0])
        steps.append(steps[-1].plus([shard]))
    exact = effects[: options.samples].mean(0).reshape(windows.shape)
    return steps, windows.spread(exact, (56, 56))


def halves(effects, _):
    return np.stack([effects, effects], -1) / 2


def miscalibrated(effects, rng):
    share = rng.standard_normal(effects.shape)
    return np.stack([(effects + share) / 3, -share / 2], -1)


def useless(effects, rng):
    return rng.standard_normal((*effects.shape, 2))


@pytest.mark.parametrize(("sketch_of", "least"), [(halves, 0.97), (useless, 0.8)])
def test_fidelity_says_how_well_sketches_and_passes_did(sketch_of, least):
    (*_, found), exact = simulate(ExplanationOptions(), sketch_of)
    measured = np.corrcoef(found.evidence.ravel(), exact.ravel())[0, 1]
    assert measured > least
    assert found.fidelity == pytest.approx(measured, abs=0.05)


def test_passes_put_each_part_of_the_sketches_on_its_right_scale():
    right, wrong = (simulate(ExplanationOptions(), of)[0][-1] for of in (halves, miscalibrated))
    assert np.corrcoef(right.evidence.ravel(), wrong.evidence.ravel())[0, 1] > 0.97
    assert wrong.evidence.std() == pytest.approx(right.evidence.std(), rel=0.03)


@settings(max_examples=25)
@given(st.sampled_from(["preview", "standard"]), st.integers(6, 56), st.integers(1, 10))
def test_every_layout_ends_within_its_budget_and_only_advances(effort, stride, samples):
    options = ExplanationOptions(
        effort=effort, window=56, stride=stride, samples=samples, fill="neighbour"
    )
    plan, (steps, _) = Plan(options, can_sketch=True), simulate(options, useless)
    assert 0 < steps[-1].passes <= plan.passes
    assert steps[-1].sketches <= plan.sketches
    shares = [plan.share(step.passes, step.sketches) for step in steps]
    assert shares == sorted(set(shares))
    assert shares[-1] < 1


def test_the_last_bits_of_the_sketches_do_not_grow():
    (*_, found), _ = simulate(ExplanationOptions(), halves)
    nudged = [replace(s, values=np.nextafter(s.values, 0)) for s in found.sketch_shards]
    gap = replace(found, sketch_shards=nudged).evidence - found.evidence
    assert np.abs(gap).max() < 1e-5 * np.ptp(found.evidence)


@pytest.mark.parametrize(("effort", "few"), [("preview", 16), ("standard", 64)])
def test_good_sketches_need_few_passes_and_poor_ones_get_more(effort, few):
    options = ExplanationOptions(effort=effort)
    good, poor = (simulate(options, of)[0][-1] for of in (halves, useless))
    assert good.passes == few < poor.passes


def test_the_preview_of_a_point_stays_quick_and_owns_up_to_poor_sketches():
    (*_, found), _ = simulate(ExplanationOptions(effort="preview", target="point:1,1"), useless)
    assert found.passes == 16
    assert found.fidelity < 0.5


def test_passes_go_where_windows_cover_a_point_and_do_not_overturn_the_rest():
    """Here the sketches have the wrong sign over the point, and are right elsewhere."""
    covered = Windows(16, 2).sums(np.outer(*[np.arange(8) == 4] * 2)).ravel()
    over = covered > covered.max() / 2
    options = ExplanationOptions(effort="preview", target="point:4,4")
    steps, exact = simulate(options, lambda e, _: halves(np.where(over, -e, e), _), 1 + 2 * over)
    assert over[steps[-1].shards[0].windows].sum() >= 8
    far = np.s_[:12]
    assert np.corrcoef(steps[-1].evidence[far].ravel(), exact[far].ravel())[0, 1] > 0.9


def test_a_few_passes_at_one_strong_place_say_nothing_of_the_rest():
    """Their residuals are large, and would ruin the fidelity if taken as typical."""
    near = Windows(16, 2).gaussian(6)[30]
    size = np.float32(1 + 30 * np.outer(near, near).ravel())
    steps, exact = simulate(
        ExplanationOptions(effort="preview"), lambda e, _: halves(e, _) + 0.1 * size[:, None], size
    )
    measured = np.corrcoef(steps[-1].evidence.ravel(), exact.ravel())[0, 1]
    assert measured > 0.9
    assert measured > steps[-1].fidelity > 0.9 * steps[-1].estimate.ceiling


def test_sketches_alone_answer_only_for_their_own_target():
    steps, _ = simulate(ExplanationOptions(effort="preview"), halves)
    assert (steps[1].passes, steps[1].evidence.any()) == (0, True)
    other = steps[1].at("point:1,1")
    assert other.fidelity <= 0
    assert not other.evidence.any()


def test_calm_passes_elsewhere_do_not_vouch_for_a_place_that_none_covered():
    """The model is sure of the place, so a fill over it has much to take away."""
    (*_, found), _ = simulate(ExplanationOptions(effort="preview", target="all"), halves)
    shards = [replace(s, cells=np.float16(s.values)[:, None, None]) for s in found.shards]
    sure = replace(found.baseline, logits=np.full((8, 8), -100, np.float32))
    found = replace(found, baseline=sure, shards=shards)
    assert found.at("point:0,0").fidelity < 0.2 < 0.9 < found.fidelity
