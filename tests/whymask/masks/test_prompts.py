import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper, numpy_helper
from PIL import Image

import whymask
from tests.support.models import install, onnx_file, redness
from tests.support.photos import COFFEE, RED, red_box
from whymask.errors import OptionError
from whymask.masks.prompts import Prompts

LEFT, RIGHT = (20, 30, 70, 90), (120, 50, 180, 120)


def two_boxes(scale=1):
    photo = red_box((200 * scale, 150 * scale), tuple(scale * side for side in LEFT))
    photo.paste(RED, tuple(scale * side for side in RIGHT))
    return photo


@pytest.fixture
def echo(tmp_path, monkeypatch):
    """A model whose prompted mask is the roi and the keep points, less the drop points."""
    feeds = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ("batch", 3, 224, 224))
        for name in ("image", "prompts")
    ]
    weights = {"signs": np.reshape([0, 0, 0, 40, 40, -120], (1, 6, 1, 1)), "bias": [-20]}
    graph = helper.make_graph(
        [
            helper.make_node("Concat", ["image", "prompts"], ["both"], axis=1),
            helper.make_node("Conv", ["both", *weights], ["logits"]),
        ],
        "echo",
        feeds,
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in weights.items()],
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 18)])
    install(tmp_path / "echo", onnx_file(*redness()), prompted=model.SerializeToString())
    monkeypatch.setenv("WHYMASK_MODELS", str(tmp_path))
    return whymask.Masker(model="echo")


@pytest.mark.parametrize(
    ("prompts", "box"),
    [
        ({}, (*LEFT[:2], *RIGHT[2:])),
        ({"keep": [(40, 60)]}, LEFT),
        ({"keep": [(40, 60), (150, 80)]}, (*LEFT[:2], *RIGHT[2:])),
        ({"keep": [(100, 10)]}, None),
        ({"drop": [(40, 60)]}, RIGHT),
        ({"drop": [(100, 10)]}, (*LEFT[:2], *RIGHT[2:])),
        ({"roi": (100, 20, 200, 150)}, RIGHT),
        ({"roi": (100, 20, 150, 150), "drop": [(40, 60)]}, (*RIGHT[:2], 150, RIGHT[3])),
    ],
)
def test_a_model_without_prompts_crops_and_chooses_among_pieces(prompts, box):
    assert whymask.mask(two_boxes(), model="red", **prompts).box == pytest.approx(box, abs=2)


@pytest.mark.parametrize("scale", [1, 20])
def test_prompts_reach_the_network_where_they_lie_in_the_photo(echo, scale):
    photo, roi = two_boxes(scale), tuple(scale * side for side in RIGHT)
    x0, y0, x1, y1 = echo.mask(photo, keep=[(50 * scale, 100 * scale)], refine="none").box
    assert ((x0 + x1) / 2, (y0 + y1) / 2) == pytest.approx((50 * scale, 100 * scale), abs=scale)
    boxed = echo.mask(photo, roi=roi, drop=[(130 * scale, 100 * scale)], refine="none")
    assert boxed.box == pytest.approx(roi, abs=scale)
    assert boxed.values[100 * scale, 130 * scale] == 0
    assert boxed.values[100 * scale, 170 * scale] == 255


@given(st.lists(st.integers(0, 150), min_size=2, max_size=2, unique=True).map(sorted), st.data())
def test_nothing_outside_any_roi_is_object(rows, data):
    columns = sorted(data.draw(st.sets(st.integers(0, 200), min_size=2, max_size=2)))
    roi = columns[0], rows[0], columns[1], rows[1]
    values = whymask.mask(two_boxes(), model="red", roi=roi).values.copy()
    values[slice(*rows), slice(*columns)] = 0
    assert not values.any()


@pytest.mark.parametrize(
    ("prompts", "words"),
    [
        ({"roi": (0, 0, 201, 150)}, "does not fit the 200x150"),
        ({"keep": [(200, 3)]}, "keep 200,3 is outside"),
        ({"drop": [(3, 150)]}, "drop 3,150 is outside"),
        ({"keep": [(3, 3)], "drop": [(3, 3)]}, "both"),
        ({"keep": [(3, 3)], "roi": (9, 9, 50, 50)}, "outside the roi"),
    ],
)
def test_prompts_that_cannot_be_met_are_refused(prompts, words):
    with pytest.raises(OptionError, match=words):
        whymask.mask(two_boxes(), model="red", **prompts)


def test_no_prompts_give_blank_maps():
    assert not Prompts().maps((200, 150), (28, 28)).any()


@pytest.mark.parametrize(("keep", "stays"), [([], False), ([(91, 91)], True)])
def test_a_crumb_goes_unless_a_keep_point_asks_for_it(keep, stays):
    logits = np.full((100, 100), -5, np.float32)
    logits[10:40, 10:40] = logits[10:30, 60:80] = logits[90:93, 90:93] = 5
    tidied = Prompts(keep=[(20, 20), *keep]).tidy(logits, (100, 100))
    assert (tidied[20, 20], tidied[20, 70], tidied[20, 41]) == (5, 5, -5)
    assert (tidied[91, 91] > 0) == stays


def test_a_dropped_object_stays_out_of_the_closer_look_at_its_neighbour():
    cup = whymask.mask(COFFEE, output="cutout", crop=True).image().resize((280, 280))
    photo = Image.new("RGB", (800, 600), (170, 190, 200))
    for left in (60, 345):
        photo.paste(cup, (left, 200), cup)
    found = whymask.mask(photo, drop=[(490, 360)]).values > 127
    assert found[200:480, 60:340].mean() > 0.5
    assert not found[:, 350:].any()
