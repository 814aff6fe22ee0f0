"""What a GPU would run, on the CPU. Only the provider differs."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.support.models import LikeAGpu, install, on, onnx_file, overflowing, redness
from whymask.errors import DeviceError, PassError
from whymask.runtime import cuda
from whymask.runtime.batches import Batcher
from whymask.runtime.devices import Runtime
from whymask.runtime.gates import Gate
from whymask.runtime.replays import Replay
from whymask.runtime.sessions import CPU, OutOfMemoryError, Session, onnxruntime, translated_errors

IMAGES = np.random.default_rng(0).standard_normal((6, 3, 224, 224), np.float32)
RED = {"red": np.reshape([1, 0, 0], (1, 3, 1, 1))}
TAKE_RED = helper.make_node("Conv", ["image", "red"], ["value"])
H100 = cuda.Gpu("H100", 80 * 10**9, (9, 0), 13)


def with_nodes(folder, *nodes, **weights):
    return on(LikeAGpu(), install(folder, onnx_file([TAKE_RED, *nodes], RED | weights)))


def test_lone_masks_are_replayed_and_crowds_are_batched_with_the_same_results(models, catalog):
    model, wanted = on(LikeAGpu(), models / "red"), catalog.model("red").logits(IMAGES)
    model.warm_up()
    assert (model.precision(), model.open("main", "masks").batch) == ("fp16", 16)
    assert isinstance(model.open("main", "mask"), Replay)
    lone = [model.logits(image[None])[0] for image in IMAGES]
    with ThreadPoolExecutor(6) as pool:
        crowd = [found[0] for found in pool.map(model.logits, IMAGES[:, None])]
    np.testing.assert_allclose([lone, crowd, model.logits(IMAGES)], [wanted] * 3, atol=0.02)


def test_a_replay_that_goes_wrong_is_not_used(models, catalog, monkeypatch):
    monkeypatch.setattr(onnxruntime.OrtValue, "update_inplace", lambda *_: None)
    found = on(LikeAGpu(), models / "red").logits(IMAGES[:1])
    np.testing.assert_allclose(found, catalog.model("red").logits(IMAGES[:1]), atol=0.02)


def test_those_who_wait_share_a_batch_and_a_failure_ends_with_its_own():
    started, release, sizes = threading.Event(), threading.Event(), []

    def run(images):
        sizes.append(len(images))
        started.set()
        release.wait(60)
        if images.max() < 0:
            raise PassError
        return 2 * images

    batcher = Batcher(run, 4)
    with ThreadPoolExecutor(7) as pool:
        failing = pool.submit(batcher, np.array([-1]))
        assert started.wait(60)
        others = [pool.submit(batcher, np.array([number])) for number in range(6)]
        while len(batcher._waiting) < 6:
            release.wait(0.01)
        release.set()
    assert isinstance(failing.exception(), PassError)
    assert [other.result().item() for other in others] == [0, 2, 4, 6, 8, 10]
    assert sizes == [1, 4, 2]


@pytest.mark.parametrize(
    ("memory", "side", "batch"), [(80e9, 224, 64), (80e9, 448, 16), (8e9, 224, 9), (8e9, 1024, 1)]
)
def test_batches_are_sized_by_memory(memory, side, batch):
    assert LikeAGpu(memory).place("passes", side**2).batch == batch


@pytest.mark.parametrize(
    "text",
    [
        "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 9",
        "CudaCall [with THRW = true; ...] CUDA failure 2: out of memory ; GPU=0 ; hostname=mine",
    ],
)
def test_batches_are_halved_when_memory_runs_out(models, catalog, monkeypatch, text):
    model, run = on(LikeAGpu(precision="fp32", replayed=False), models / "red"), Session.run
    wanted, room = catalog.model("red").logits(IMAGES), 2

    def cramped(session, feeds):
        with translated_errors():
            if len(feeds["image"]) > room:
                raise RuntimeError(text)
        return run(session, feeds)

    monkeypatch.setattr(Session, "run", cramped)
    np.testing.assert_allclose(model.logits(IMAGES), wanted, atol=1e-5)
    assert model.open("main", "masks").batch == room
    room = 0
    with pytest.raises(OutOfMemoryError) as raised:
        model.logits(IMAGES)
    assert "hostname" not in str(raised.value)


def test_a_card_that_is_full_on_first_use_is_no_fault_of_fp16(models, catalog, monkeypatch):
    model, run = on(LikeAGpu(replayed=False), models / "red"), Session.run

    def cramped(session, feeds):
        if session.precision == "fp16" and len(feeds["image"]) > room:
            raise OutOfMemoryError
        return run(session, feeds)

    monkeypatch.setattr(Session, "run", cramped)
    room = 0
    with pytest.raises(OutOfMemoryError):
        model.logits(IMAGES)
    room = 1
    np.testing.assert_allclose(model.logits(IMAGES), catalog.model("red").logits(IMAGES), atol=0.02)
    assert (model.precision(), model.open("main", "masks").batch) == ("fp16", 1)


@pytest.mark.parametrize("gain", [1e5, 1e-9], ids=["overflows", "strays"])
def test_a_model_that_does_not_bear_fp16_runs_in_fp32(tmp_path, gain):
    scaled = helper.make_node("Mul", ["value", "gain"], ["scaled"])
    back = helper.make_node("Mul", ["scaled", "loss"], ["out"])
    model = with_nodes(tmp_path, scaled, back, gain=gain, loss=9 / gain if gain < 1 else 9)
    wanted = IMAGES[:, 0] * 9 * max(1, gain)
    np.testing.assert_allclose(model.logits(IMAGES), wanted, rtol=1e-4)
    assert model.precision() == model.precision(explaining=True) == "fp32"


def test_a_photo_that_overflows_fp16_still_gets_its_result(tmp_path):
    model = on(LikeAGpu(), install(tmp_path, overflowing()))
    assert model.precision() == "fp16"
    bright = np.full_like(IMAGES[:1], 20)
    np.testing.assert_allclose(model.logits(bright), 20, rtol=1e-4)
    assert model.precision() == "fp32"


@pytest.mark.parametrize("fault", ["fails", "mixes"])
def test_a_model_that_does_not_bear_batches_gets_one_image_at_a_time(tmp_path, catalog, fault):
    one = numpy_helper.from_array(np.array([1, 1, 224, 224]))
    nodes = {
        "fails": [
            helper.make_node("Constant", [], ["one"], value=one),
            helper.make_node("Reshape", ["value", "one"], ["out"]),
        ],
        "mixes": [
            helper.make_node("ReduceMax", ["value"], ["top"]),
            helper.make_node("Sub", ["value", "top"], ["out"]),
        ],
    }
    found = with_nodes(tmp_path, *nodes[fault]).logits(IMAGES)
    np.testing.assert_allclose(found, catalog.from_folder(tmp_path).logits(IMAGES), atol=0.02)


def test_a_fixed_batch_runs_as_on_a_gpu(tmp_path, catalog):
    model = on(LikeAGpu(), install(tmp_path, onnx_file(*redness(), (4, 3, 224, 224))))
    for images in (IMAGES[:1], IMAGES):
        np.testing.assert_allclose(
            model.logits(images), catalog.model("red").logits(images), atol=0.02
        )


@pytest.mark.parametrize(
    ("gpu", "mend"),
    [
        (H100, r"whymask\[cuda\]"),
        (cuda.Gpu("H100", 80 * 10**9, (9, 0), 12), "version 580"),
        (cuda.Gpu("V100", 16 * 10**9, (7, 0), 13), r"no kernels for compute capability 7\.0"),
    ],
)
def test_a_gpu_that_does_not_work_is_explained_and_prints_nothing(monkeypatch, capfd, gpu, mend):
    """The driver is made up, so ONNX Runtime really fails to use the card."""
    monkeypatch.setattr(cuda, "visible_gpu", lambda: gpu)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [cuda.CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load libcublas"))
    assert Runtime("auto", 1).provider == CPU
    with pytest.raises(DeviceError, match=mend):
        Runtime("cuda", 1).place("mask", 1)
    assert not capfd.readouterr().out


def test_nobody_shares_the_gate_while_one_has_it_alone():
    gate, inside, seen = Gate(), [], []

    def enter(number):
        with gate.shared() if number % 5 else gate.alone():
            inside.append(number)
            threading.Event().wait(0.001)
            if not number % 5:
                seen.append(list(inside))
            inside.remove(number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(enter, range(100)))
    assert sorted(seen) == [[number] for number in range(0, 100, 5)]
