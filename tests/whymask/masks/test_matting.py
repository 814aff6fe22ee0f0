import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import whymask
from tests.support.photos import BOX, red_box
from whymask.imaging.geometry import resize
from whymask.masks import matting
from whymask.masks.guides import CELL, STRIDE, extend
from whymask.masks.matting import matte, tiles

SIZE = (640, 480)
FUR, SKY = np.array([200, 130, 50]), np.array([60, 110, 190])


def disc_logits(size=(224, 224), radius=60):
    y, x = np.indices(size[::-1])
    return np.float32(1.5 * (radius - np.hypot(x - size[0] / 2, y - size[1] / 2)))


@pytest.fixture(scope="module")
def network(catalog):
    return lambda inputs: catalog.model("red").run("matting", **inputs)["alpha"]


@given(st.integers(1, 30), st.integers(1, 90), st.floats(0, 0.1), st.integers(0, 99))
def test_tiles_cover_the_zone_once_and_lie_on_the_lattice(rows, columns, share, seed):
    zone = np.uint8(np.random.default_rng(seed).random((2 * rows, 2 * columns)) < share)
    covered = np.zeros_like(zone)
    for box in tiles(zone):
        assert not np.mod(box, STRIDE).any()
        x0, y0, x1, y1 = np.floor_divide(box, CELL)
        covered[y0:y1, x0:x1] += 1
    assert (covered >= zone).all()
    assert covered.max() <= 1


@given(st.integers(1, 300), st.integers(1, 300))
def test_any_size_of_photo_gets_each_tile_back_in_its_place(width, height):
    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    alpha = matte(np.zeros((9, 9), np.float32), pixels, lambda inputs: inputs["image"][:, :1])
    np.testing.assert_array_equal(alpha, pixels[..., 0])


@given(st.integers(1, 300), st.integers(1, 300))
def test_squares_all_have_one_shape_and_go_back_to_their_places(width, height):
    def network(inputs):
        assert [array.shape[2:] for array in inputs.values()] == [(96, 96), (96, 96), (12, 12)]
        return inputs["image"][:, :1]

    pixels = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    alpha = matte(np.zeros((9, 9), np.float32), pixels, network, side=96)
    np.testing.assert_array_equal(alpha, pixels[..., 0])


def test_colours_extend_from_the_nearest_weighted_place():
    colours, weights = np.full((20, 60, 3), 99, np.float32), np.zeros((20, 60), np.float32)
    colours[:, :4], colours[:, -4:], weights[:, :4], weights[:, -4:] = FUR, SKY, 1, 1
    extended = extend(colours, weights)
    np.testing.assert_allclose(extended[10, [0, 8, -9, -1]], [FUR, FUR, SKY, SKY], atol=3)


def test_a_sure_interior_and_a_sure_background_are_left_alone(network):
    noise = np.random.default_rng(0).integers(256, size=(40, 50, 3), dtype=np.uint8)
    alpha, depth = matte(disc_logits(), resize(noise, SIZE), network), resize(disc_logits(), SIZE)
    assert alpha[depth > 30].min() == 255
    assert alpha[depth < -40].max() == 0


def test_a_doubt_is_cleared_unless_it_touches_the_object():
    logits = disc_logits()
    logits[10:30, 10:30] = logits[110:114, 170:210] = -1
    pixels = np.full((224, 224, 3), 255, np.uint8)
    alpha = matte(logits, pixels, lambda inputs: 0.5 + inputs["logits"] / 6)
    assert not alpha[:40, :40].any()
    assert alpha[110:114, 180:210].min() > 64


def test_a_cleared_doubt_inside_a_tile_is_wholly_clear(network):
    logits = disc_logits()
    logits[46:56, 46:56] = -1
    assert not matte(logits, np.full((224, 224, 3), 120, np.uint8), network)[46:56, 46:56].any()


def test_a_large_photo_gets_no_haze_where_a_small_copy_has_no_strands():
    def network(inputs):
        """It takes all that is bright for hair."""
        return np.maximum(inputs["logits"] > 0, inputs["image"][:, :1] > 0.5).astype(np.float32)

    pixels = np.zeros((1344, 1344, 3), np.uint8)
    pixels[668:676, :], pixels[::4, :300:4] = 255, 255
    alpha = matte(disc_logits(), pixels, network)
    assert alpha[668:676, 270:300].min() == 255
    assert not alpha[:640, :270].any()


def test_an_empty_mask_costs_no_pass():
    logits, pixels = np.full((224, 224), -9, np.float32), np.asarray(red_box())
    assert not matte(logits, pixels, lambda _: pytest.fail("the network ran")).any()


@pytest.fixture(scope="module")
def furry():
    """A disc with strands that its logits lack, and its true alpha."""
    alpha = np.uint8(255 * (resize(disc_logits(), SIZE) > 0))
    for angle in np.random.default_rng(0).uniform(0, 2 * np.pi, 200):
        tip = np.add((320, 240), (190 * np.cos(angle), 145 * np.sin(angle))).astype(int)
        cv2.line(alpha, (320, 240), tip.tolist(), 255, 1, cv2.LINE_AA)
    alpha = cv2.GaussianBlur(alpha, (0, 0), 0.6) / 255
    return np.uint8(SKY + alpha[..., None] * (FUR - SKY)), alpha


def test_strands_that_the_model_cut_off_come_back(network, furry):
    pixels, truth = furry
    strands = (resize(disc_logits(), SIZE) < -4) & (truth > 0.5)
    alpha = matte(disc_logits(), pixels, network) / 255
    assert alpha[strands].mean() > 0.4
    assert alpha[truth == 0].mean() < 0.005


def test_tiles_leave_no_seams(network, furry, monkeypatch):
    tiled = matte(disc_logits(), furry[0], network)
    squared = matte(disc_logits(), furry[0], network, side=256)
    monkeypatch.setattr(matting, "tiles", lambda _: [(0, 0, *SIZE)])
    whole = matte(disc_logits(), furry[0], network)
    assert np.quantile(cv2.absdiff(tiled, whole), 0.999) < 26
    assert np.quantile(cv2.absdiff(squared, whole), 0.999) < 26


def test_any_model_can_be_matted():
    mask = whymask.mask(red_box(), model="red", refine="matte")
    assert mask.box == pytest.approx(BOX, abs=1)
