import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import whymask
from tests.support.photos import opened, red_box, saved
from tests.support.processes import ENDLESS, QUICK, wait_for


@pytest.fixture(scope="module")
def finished(server):
    job = server.start(effort="preview")
    assert server.ended(job)["state"] == "succeeded"
    return job


def test_a_job_gives_what_the_library_does(server, finished):
    job, arrays = server.get(finished).json(), server.arrays(finished)
    wanted = whymask.explain(red_box(), model="red", effort="preview")
    assert (job["progress"], job["passes"], job["model"]) == (1, wanted.passes, "red")
    assert job["fidelity"] == pytest.approx(wanted.fidelity)
    assert job["statistics"]["std"] == pytest.approx(wanted.evidence.std())
    for name in ("evidence", "influence", "logits"):
        assert arrays[name].dtype == np.float32
        np.testing.assert_allclose(arrays[name], getattr(wanted, name), rtol=1e-4, atol=1e-7)


def test_every_link_answers(server, finished):
    links = server.get(finished).json()["links"]
    for name in ("evidence", "overlay", "influence", "mask", "photo"):
        assert opened(server.get(links[name]).content).size == (200, 150)
    assert opened(server.get(links["figure"]).content).width > 600
    assert server.post(links["cancel"]).json()["state"] == "succeeded"


def test_another_target_needs_no_new_passes(server, finished):
    reply = server.get(f"{finished}/evidence.png", params={"target": "point:41,60"})
    assert 0 < float(reply.headers["whymask-fidelity"]) < 1
    assert int(reply.headers["whymask-passes"]) == server.get(finished).json()["passes"]
    evidence = np.abs(server.arrays(finished, target="box:30,50,50,70")["evidence"])
    y, x = np.unravel_index(evidence.argmax(), evidence.shape)
    assert np.hypot(x * 200 / 224 - 40, y * 150 / 224 - 60) < 20
    assert (
        server.get(f"{finished}/evidence.png", params={"target": "point:200,0"}).status_code == 422
    )


def test_events_follow_a_job_to_its_end(server):
    with server.stream("GET", f"{server.start(effort='preview')}/events") as stream:
        events = [json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:")]
    assert events[-1]["state"] == "succeeded"
    assert [e["progress"] for e in events] == sorted(e["progress"] for e in events)


def test_a_short_job_overtakes_an_exact_one_and_canceling_keeps_its_passes(server):
    slow = server.start(**ENDLESS)
    running = server.under_way(slow)
    assert running["eta_s"] > 0
    assert server.ended(server.start(effort="preview"))["state"] == "succeeded"
    assert server.post(f"{slow}/cancel").json()["state"] == "canceled"
    server.ended(server.start(**QUICK))
    kept = server.get(slow).json()
    assert kept["passes"] >= running["passes"]
    assert server.arrays(slow)["evidence"].any()
    server.ended(server.start(**QUICK))
    assert server.get(slow).json() == kept


def test_deleting_a_running_job_leaves_no_file(server):
    job = server.start(**ENDLESS)
    server.under_way(job)
    assert server.delete(job).status_code == 204
    assert {server.get(f"{job}{part}").status_code for part in ("", "/events", "/mask.png")} == {
        404
    }
    server.ended(server.start(**QUICK))
    traces = [server.store / folder / job.rpartition("/")[2] for folder in ("jobs", "open")]
    wait_for(lambda: not any(path.exists() for path in traces))


def test_an_idempotency_key_names_one_job(server):
    headers = {"Idempotency-Key": "order-17"}
    first = server.start(headers=headers, **QUICK)
    assert server.start(headers=headers, **QUICK) == first != server.start(**QUICK)
    assert server.submit(headers=headers, seed=1, **QUICK).status_code == 409
    assert server.submit(saved(red_box((90, 90))), headers, **QUICK).status_code == 409
    server.delete(first)
    with ThreadPoolExecutor(4) as pool:
        (second,) = set(
            pool.map(lambda _: server.start(headers=headers, seed=1, **QUICK), range(4))
        )
    assert second != first
    assert server.ended(second)["seed"] == 1


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ({"samples": 1000}, "samples"),
        ({"stride": 1}, "stride"),
        ({"stride": 20}, "leaves gaps"),
        ({"window": 32, "context": 24}, "as 40 does"),
        ({"window": 40}, "up to 32"),
        ({"target": "dog"}, "point:X,Y"),
        ({"target": "box:0,0,999,9"}, "200x150"),
        ({"target": "object"}, "mask is empty"),
    ],
)
def test_bad_options_say_what_to_change(server, query, words):
    reply = server.submit(saved(red_box(box=(0, 0, 0, 0))), **query)
    assert reply.status_code == 422
    assert words in reply.json()["detail"]


def test_a_job_of_an_unknown_format_is_refused_by_its_version(server):
    job = server.start(**QUICK)
    server.ended(job)
    path = server.store / "jobs" / job.rpartition("/")[2] / "request.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 7}))
    assert "format_version 7" in server.get(job).json()["detail"]


@pytest.mark.parametrize("name", ["0" * 32, "..", "%2e%2e%2fsecret", "x"])
def test_an_unknown_job_is_not_found(server, name):
    assert server.get(f"/v1/explanations/{name}/evidence.png").status_code == 404
