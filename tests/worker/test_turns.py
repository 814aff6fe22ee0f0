"""How jobs are cut into shards and shared out, and what that costs."""

import asyncio
import json
import math
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations, cycle, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whymask
from tests.support.models import install, onnx_file, redness
from tests.support.photos import red_box
from tests.support.processes import QUICK
from whymask.errors import ModelError
from whymask.fse import plans
from whymask.fse.runs import Runner
from whymask.models.model import Model
from whymask.runtime.cuda import Gpu
from whymask_worker import reporting, results, spans, turns, viewers
from whymask_worker.attempts import MAX_ATTEMPTS
from whymask_worker.reports import STANDSTILL_S, Report
from whymask_worker.store import Folder
from whymask_worker.sweeps import Sweep


@pytest.fixture(scope="module")
def wanted():
    return whymask.explain(red_box(), model="red", **QUICK)


def assert_same(rig, job, wanted):
    progress, found = rig.progress(job), rig.explanation(job)
    assert (progress.state, progress.passes) == ("succeeded", wanted.passes)
    assert progress.counterfactual.boxes == wanted.counterfactual.boxes
    for name in ("evidence", "influence", "logits"):
        expected = getattr(wanted, name)
        assert np.abs(getattr(found, name) - expected).max() <= 1e-5 * np.ptp(expected)


@pytest.fixture
def requests(monkeypatch):
    """Counts the calls that would each be one request to a bucket."""
    counts = Counter()
    for name in ("create", "read", "files", "folders", "delete", "delete_folder"):

        def counted(*arguments, name=name, call=getattr(Folder, name)):  # noqa: B008
            counts[name] += 1
            return call(*arguments)

        monkeypatch.setattr(Folder, name, counted)
    return counts


def test_devices_of_different_speeds_cut_their_own_shards_and_give_one_result(rig, wanted):
    job = rig.submit()
    for rig.shard in (3, 20, 1, 1000):
        rig.worker = rig.new_worker()
        rig.work(1)
    rig.work()
    names = sorted(name for name in rig.jobs.files(job) if "shard" in name)
    assert [int(name[-9:-4]) for name in names] == [3, 23, 24, 49]
    assert_same(rig, job, wanted)


def test_a_fast_device_leaves_other_workers_their_share(rig):
    rig.shard, job = 100, rig.submit()
    for name in ("one", "other"):
        rig.queues.renew(name, None)
    rig.work(1)
    assert rig.progress(job).passes == 25


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_shard_takes_at_most_five_store_requests(rig, requests, monkeypatch, count):
    """At worst: the estimate is always due, and any worker may plan a round or end the job."""
    monkeypatch.setattr(reporting, "ESTIMATE_SHARE", math.inf)
    monkeypatch.setattr(reporting, "LONGEST_ESTIMATE_GAP_S", 3600)
    monkeypatch.setattr(plans, "EXACT_ROUND", 58)
    rig.shard, job = 1, rig.submit(stride=16)
    requests.clear()
    for rig.worker in cycle([rig.new_worker() for _ in range(count)]):
        if not rig.work(1):
            break
    made, progress = requests.total(), rig.progress(job)
    assert (progress.state, progress.passes) == ("succeeded", 169)
    assert made <= 5 * progress.passes


def test_another_worker_renews_the_estimate_once_the_first_has_left(rig, monkeypatch):
    monkeypatch.setattr(reporting, "ESTIMATE_SHARE", math.inf)
    monkeypatch.setattr(reporting, "LONGEST_ESTIMATE_GAP_S", 3600)
    job = rig.submit()
    rig.work(1)
    first, rig.worker = rig.progress(job), rig.new_worker()
    rig.work(1)
    assert (rig.progress(job).passes, rig.progress(job).fidelity) == (20, first.fidelity)
    rig.queues.offer_again_in(f"{job}-estimator", 0)
    rig.work(1)
    assert rig.progress(job).fidelity == rig.explanation(job).fidelity != first.fidelity


def test_jobs_of_one_effort_take_turns_and_a_preview_goes_first(rig):
    rig.shard, slow = 1, rig.submit()
    rig.work(1)
    quick, preview = rig.submit(window=56, stride=56), rig.submit(effort="preview")
    assert set(rig.work(50)) == {preview}
    assert rig.work(6) == [slow, quick] * 3
    rig.work(28)
    assert [rig.progress(job).state for job in (slow, quick)] == ["running", "succeeded"]


def test_viewers_share_what_the_worker_publishes_and_list_nothing(rig, requests, monkeypatch):
    monkeypatch.setattr(viewers, "LOOK_S", 3600)
    rig.shard, job = 1, rig.submit()
    rig.work(1)

    async def watch():
        streams = [rig.client.follow(job) for _ in range(50)]
        requests.clear()
        first = await asyncio.gather(*map(anext, streams))
        assert {(seen.passes, seen.statistics is not None) for seen in first} == {(1, True)}
        assert requests == {"read": 2}
        waiting = asyncio.gather(*map(anext, streams))
        while not waiting.done():  # Until the listener, which starts now, has heard of a change.
            await asyncio.to_thread(rig.work, 1)
            await asyncio.wait([waiting], timeout=0.2)
        assert all(seen.passes > 1 for seen in waiting.result())
        await asyncio.gather(*(stream.aclose() for stream in streams))

    rig.client.start()
    try:
        asyncio.run(asyncio.wait_for(watch(), 60))
    finally:
        rig.client.stop()


def test_the_time_left_follows_the_recent_pace_and_is_unknown_at_a_standstill():
    report = Report(result={}, shares=[(100, 0.5), (101, 0.55), (104, 0.6)])
    assert report.eta_s(105) == 16
    assert report.eta_s(105 + STANDSTILL_S) is None
    assert Report(result={}, shares=[(100, 0)]).eta_s(101) is None


def test_a_worker_given_up_for_lost_delivers_and_no_pass_counts_twice(rig, wanted):
    job = rig.submit()
    rig.work(1)
    paused = rig.queues.dequeue()
    rig.sweep(Sweep.recover)
    rig.shard = 7
    rig.work(2)
    hidden = [
        path for path in (rig.store / "jobs" / job).glob("*shard*") if "-00000-" not in path.name
    ]
    contents = {path: path.read_bytes() for path in hidden}
    for path in hidden:
        path.unlink()
    rig.shard = 11
    rig.new_worker().take(paused)
    for path, content in contents.items():
        path.write_bytes(content)
    rig.work()
    rig.sweep(Sweep.recover)
    rig.work()
    assert len(contents) == 2
    assert_same(rig, job, wanted)


SPANS = st.lists(
    st.tuples(st.integers(0, 12), st.integers(1, 6)).map(lambda s: (s[0], sum(s))), max_size=7
)


@given(SPANS)
def test_the_spans_that_count_cover_most_and_the_rest_is_left(given_spans):
    def places(chosen):
        return sorted(place for start, stop in chosen for place in range(start, stop))

    chosen = spans.disjoint(given_spans)
    assert set(chosen) <= set(given_spans)
    assert all(first[1] <= second[0] for first, second in pairwise(chosen))
    choices = (places(c) for n in range(8) for c in combinations(given_spans, n))
    assert len(places(chosen)) == max(len(c) for c in choices if len(c) == len(set(c)))
    left = places(spans.without([(2, 9), (11, 20)], chosen))
    assert left == sorted(set(places([(2, 9), (11, 20)])) - set(places(chosen)))


def test_workers_that_finish_a_round_together_plan_the_next_once(rig):
    job, create, together = rig.submit(), rig.jobs.create, threading.Barrier(4, timeout=60)
    rig.work(1)

    def create_together(*arguments):
        created = create(*arguments)
        together.wait()
        return created

    rig.jobs.create, task = create_together, rig.queues.dequeue()
    parts = [task.model_copy(update={"spans": [(n, min(49, n + 10))]}) for n in range(10, 49, 10)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda part: rig.new_worker().take(part), parts))
    rig.jobs.create = create
    assert rig.work() == [job]
    assert rig.progress(job).state == "succeeded"


def test_a_worker_that_listed_a_shard_notices_that_another_is_making_it_again(rig, wanted):
    job, first = rig.submit(), rig.worker
    rig.work(5)
    rig.file(job, "*shard*").write_bytes(b"damaged")
    rig.worker, rig.shard = rig.new_worker(), 4
    rig.work(2)
    rig.redis.delete(*rig.redis.keys("whymask:claim:*"))
    rig.worker = first
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(turns, "TURN_S", 3600)
        rig.work()
    assert_same(rig, job, wanted)


def test_a_job_starts_again_when_its_models_card_changes(rig, wanted):
    finished = rig.submit()
    rig.work()
    job = rig.submit()
    rig.work(2)
    card = json.loads((path := rig.models / "red/card.json").read_text())
    card["input"]["mean"] = [0.2, 0.6, 0.6]
    path.write_text(json.dumps(card))
    rig.work(1)
    assert rig.progress(job).passes == 10
    rig.work()
    fresh = rig.submit()
    rig.work()
    assert not np.allclose(rig.explanation(fresh).logits, wanted.logits, atol=0.1)
    assert_same(rig, job, rig.explanation(fresh))
    assert_same(rig, finished, wanted)


def test_a_job_whose_new_weights_leave_its_target_empty_takes_the_default_one(rig):
    job = rig.submit(target="object")
    rig.work(2)
    install(rig.models / "red", onnx_file(*redness(gain=0)))
    rig.work(1)
    assert rig.progress(job).target == "all"
    rig.crash()
    rig.work()
    rig.restart()
    assert rig.progress(job).state == "succeeded"
    assert rig.progress(job).target == rig.explanation(job).target == "all"
    assert rig.explanation(job).png("overlay")


def test_a_job_outlasts_the_moment_in_which_its_model_is_half_replaced(rig, wanted):
    job, graph = rig.submit(), rig.models / "red/model.onnx"
    whole = graph.read_bytes()
    graph.write_bytes(whole[:100])
    rig.restart()
    with pytest.raises(ModelError):
        rig.work()
    graph.write_bytes(whole)
    rig.sweep(Sweep.recover)
    rig.work()
    assert_same(rig, job, wanted)


def test_a_shard_may_be_larger_than_the_cache_of_those_just_written(rig, wanted, monkeypatch):
    monkeypatch.setattr(results, "WRITTEN_BYTES", 1000)
    job = rig.submit()
    rig.work()
    assert_same(rig, job, wanted)


def test_each_kind_of_gpu_has_a_run_of_its_own(rig, monkeypatch):
    model, keys = rig.catalog.model("red"), []
    monkeypatch.setattr(Model, "precision", lambda *_, **__: "fp16")
    for name in ("H100", "H100", "T4"):
        monkeypatch.setattr(model.runtime, "_choice", (Gpu(name, 10**10, (9, 0), 13), ""))
        keys.append(results.run_key(model))
    assert keys[0] == keys[1] != keys[2]


def test_no_pass_joins_a_baseline_of_another_precision(rig, wanted, monkeypatch):
    job, run, precision = rig.submit(), Runner.run, Model.precision
    rig.work(1)
    first = rig.file(job, "*shard*").name.partition("-")[0]

    def fall_back(*arguments):
        monkeypatch.setattr(Model, "precision", precision)
        shard = run(*arguments)
        monkeypatch.setattr(Model, "precision", lambda *_, **__: "another")
        return shard

    monkeypatch.setattr(Runner, "run", fall_back)
    rig.work()
    assert len([name for name in rig.jobs.files(job) if name.startswith(f"{first}-shard")]) == 1
    assert not any(name.startswith(first) for name in rig.jobs.ending(job).files)
    assert_same(rig, job, wanted)


@pytest.mark.parametrize(
    ("crash", "words"), [(ValueError("/secret/path"), "ValueError"), (SystemExit(), "stopped")]
)
def test_a_job_that_always_crashes_ends_as_failed(rig, monkeypatch, crash, words):
    def run(*_):
        raise crash

    monkeypatch.setattr(Runner, "run", run)
    job = rig.submit()
    for _ in range(MAX_ATTEMPTS):
        with pytest.raises(type(crash)):
            rig.work(1)
        rig.crash()
    rig.work()
    ended = rig.progress(job)
    assert (ended.state, "tried 5 times" in ended.error) == ("failed", True)
    assert words in ended.error
    assert "secret" not in ended.error


def test_crashes_between_which_a_job_advances_never_add_up(rig, wanted):
    rig.shard, job = 5, rig.submit()
    while rig.work(1):
        rig.crash()
    assert_same(rig, job, wanted)
