"""Pictures made from a known alpha, so that no model's errors take part."""

import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tests.support.formats import CLEAN, display_p3, in_p3, oriented
from tests.support.photos import BOX, GREEN, RED, gap, opened, red_box, saved
from whymask.errors import OptionError
from whymask.imaging.geometry import bounds, resize
from whymask.imaging.photos import Photo
from whymask.masks.layouts import Layout
from whymask.masks.mask import Mask, Timings, working_memory
from whymask.masks.options import MaskOptions

BLUE = (20, 40, 200)


def alpha_of(image):
    return np.where(np.asarray(image)[..., 0] > 128, np.uint8(255), np.uint8(0))


def mask_of(source=None, alpha=None, picture=None, **options):
    alpha = alpha_of(red_box()) if alpha is None else alpha
    chosen = MaskOptions(**options).with_background_file(picture and Photo(picture))
    return Mask(Photo(source or red_box()), "red", chosen, alpha, Timings())


def pixels_of(*arguments, **options):
    return np.asarray(opened(mask_of(*arguments, **options).encode()))


@pytest.mark.parametrize(
    ("options", "canvas", "box"),
    [
        ({"size": "400x400"}, (400, 400), (0, 50, 400, 350)),
        ({"size": "400x200", "margin": "10%"}, (400, 200), (93, 20, 306, 180)),
        ({"size": "40x100", "margin": 4, "crop": True}, (40, 100), (4, 38, 36, 62)),
        ({"crop": True, "margin": "10%"}, (96, 76), (8, 8, 88, 68)),
        ({"crop": True, "margin": 100}, (280, 260), (100, 100, 180, 160)),
    ],
)
@pytest.mark.parametrize("output", ["mask", "cutout", "overlay"])
def test_the_object_lies_where_the_options_put_it(options, canvas, box, output):
    pixels = pixels_of(output=output, **options)
    assert pixels.shape[1::-1] == canvas
    if output == "overlay":
        is_object = np.abs(pixels[..., 0].astype(int) - RED[0] // 2) < 20
    else:
        is_object = np.atleast_3d(pixels)[..., -1] > 127
    assert np.abs(np.subtract(bounds(is_object.view(np.uint8)), box)).max() <= 1


sides = st.integers(1, 300)


@given(
    st.tuples(sides, sides),
    st.one_of(st.none(), st.tuples(sides, sides)),
    st.tuples(*[st.floats(0, 1)] * 4),
    st.sampled_from(
        [{}, {"output": "overlay"}, {"output": "cutout"}, {"background": "blur"}, {"shadow": True}]
    ),
    st.sampled_from([None, 0.5]),
)
def test_any_object_in_any_photo_fits_any_canvas(size, canvas, corners, options, threshold):
    alpha = np.zeros((size[1] // 2 + 1, size[0] // 2 + 1), np.uint8)
    x, y, width, height = (np.array(corners) * (2 * alpha.shape[::-1])).astype(int)
    alpha[y : y + height, x : x + width] = 255
    mask = mask_of(red_box(size), alpha, size=canvas, threshold=threshold, **options)
    assert mask.image().size == (canvas or size)
    box = bounds((mask.probabilities > 127).view(np.uint8))
    assert mask.box == (box and pytest.approx(box, abs=1))


@pytest.mark.parametrize("output", ["mask", "cutout", "overlay"])
def test_a_layout_may_leave_the_photo_partly_or_wholly_off_its_canvas(output):
    mask = mask_of(output=output)
    half = np.asarray(replace(mask, layout=Layout((50, 60), BOX, (-40, 0, 40, 60))).image())
    assert np.array_equal(half, np.asarray(mask.image())[30:90, 80:130])
    away = replace(mask, layout=Layout((50, 60), BOX, (900, 0, 940, 30))).image()
    assert np.ptp(np.asarray(away)) == 0


@pytest.mark.parametrize("size", ["33x41", "900x900"])
def test_scaling_brings_in_no_colour_from_outside_the_object(size):
    pixels = pixels_of(output="cutout", size=size, margin="9%").astype(int)
    soft = (pixels[..., 3] > 30) & (pixels[..., 3] < 240)
    assert soft.any()
    assert np.abs(pixels[soft][:, 1] - RED[1]).max() < 8
    assert not pixels[pixels[..., 3] == 0].any()


def test_a_small_canvas_needs_nothing_at_full_size():
    mask = mask_of(saved(red_box().resize((2400, 1800)), "JPEG"), size="200x200", shadow=True)
    mask.summary()
    assert gap(opened(mask.encode()).getpixel((100, 100)), (*RED, 255)) < 2
    assert min(mask.photo._copies) > 1
    assert "probabilities" not in vars(mask)


def test_a_canvas_counts_as_memory_and_is_held_to_the_pixel_limit():
    photo, options = Photo(red_box(), max_pixels=10**6), MaskOptions(size="2000x2000")
    with pytest.raises(OptionError, match="2000x2000"):
        replace(mask_of(), photo=photo, options=options).encode()
    assert working_memory(photo, MaskOptions(size="1000x1000", shadow=True)) > 8 * 10**6
    assert working_memory(photo, MaskOptions(crop=True, margin=400, shadow=True)) > 8 * 10**6
    assert working_memory(photo, MaskOptions(format="webp")) > 20 * photo.pixels
    large = Photo(saved(Image.new("L", (1000, 1000))))
    assert working_memory(photo, MaskOptions().with_background_file(large)) > 8 * 10**6


@pytest.mark.parametrize("background", ["white", None])
@pytest.mark.parametrize("frame", [{"size": "300x300"}, {"crop": True}, {}])
def test_a_shadow_lies_under_the_object_and_is_not_cut_off(background, frame):
    image = mask_of(shadow=True, background=background, **frame).image()
    shown = Photo(image).reduced.astype(int)
    x0, y0, x1, y1 = bounds((shown[..., 0] - shown[..., 1] > 100).view(np.uint8))
    column = shown[:, (x0 + x1) // 2, 1]
    assert column[y1] < 200 < 235 < column[y0 - 2]
    assert (np.diff(column[y1 + 1 :]) >= 0).all()
    assert shown[-1].min() > 245
    assert (shown[y0 + 7 : y1 - 7, x0 + 7 : x1 - 7] == RED).all()


def test_a_half_transparent_background_shows_through_soft_pixels():
    alpha = alpha_of(red_box())
    alpha[40:50, 50:60] = 128
    pixels = pixels_of(Image.new("RGB", (200, 150), RED), alpha, background="0000ff80")
    assert tuple(pixels[0, 0]) == (0, 0, 255, 128)
    assert tuple(pixels[70, 80]) == (*RED, 255)
    assert gap(pixels[45, 55], (147, 20, 105, 191)) < 1


@pytest.mark.parametrize("frame", [{}, {"size": "300x200", "margin": "30%"}])
def test_a_blurred_background_has_no_detail_and_no_halo(frame):
    photo = np.array(red_box())
    photo[::2, :, 2] = 160
    mask = mask_of(Image.fromarray(photo), background="blur", **frame)
    outside = np.asarray(mask_of(**frame).image()) == 0
    behind = np.asarray(mask.image())[outside].astype(int)
    assert np.abs(behind[:, 0] - GREEN[0]).max() <= 2
    assert np.abs(behind[:, 2] - 110).max() <= 8


def test_a_picture_covers_the_canvas_upright_and_in_the_photos_colour_space():
    picture = Image.new("RGB", (900, 150), "black")
    picture.paste(BLUE, (340, 0, 560, 150))
    cutout = mask_of(in_p3(red_box()), picture=oriented(picture, 6, "PNG")).image()
    assert (cutout.mode, cutout.info["icc_profile"]) == ("RGB", display_p3())
    assert gap(Photo(cutout).reduced[[0, 149, 60], [0, 199, 80]], [BLUE, BLUE, RED]) < 2


@pytest.mark.parametrize("options", [{}, {"size": "500x400", "margin": "25%"}])
@pytest.mark.parametrize("format", ["png", "webp"])
def test_a_cutout_trims_to_its_object(options, format):
    alpha = cv2.GaussianBlur(alpha_of(red_box()), (5, 5), 0)
    alpha = np.maximum(alpha, np.random.default_rng(0).integers(3, size=alpha.shape, dtype="u1"))
    alpha[130:140, 170:190] = 30
    mask = mask_of(red_box().resize((400, 300)), alpha, output="cutout", format=format, **options)
    result = opened(mask.encode()).getchannel("A")
    solid = result.point(lambda value: 255 * (value > 127))
    assert np.abs(np.subtract(result.getbbox(), solid.getbbox())).max() <= 8
    assert result.histogram()[1] == 0
    assert result.getextrema() == (0, 255)


@pytest.mark.parametrize("scale", [1, 4])
def test_hair_carries_no_tint_of_the_old_background(scale):
    """Much of it lies far from any pixel that is purely its own colour, which is not the body's."""
    rng, alpha = np.random.default_rng(0), np.zeros((160, 240), np.uint8)
    for x, end in rng.integers(20, 220, (150, 2)).tolist():
        cv2.line(alpha, (x, 130), (end, 10), 170, lineType=cv2.LINE_AA)
    alpha[130:] = 255
    size = (240 * scale, 160 * scale)
    own = np.full((160, 240, 3), (230, 190, 90), np.uint8)
    own[130:] = RED
    own, opacity = resize(own, size), resize(alpha, size)[..., None] / 255
    behind = np.asarray(CLEAN.resize(size)) // 8 + np.uint8(BLUE)
    photo = Image.fromarray(np.rint(opacity * own + (1 - opacity) * behind).astype(np.uint8))
    result = pixels_of(photo, alpha, background="0f0")
    hair = slice(0, 120 * scale)
    assert gap(result[hair], (opacity * own + (1 - opacity) * (0, 255, 0))[hair]) < 3


@pytest.mark.parametrize("source", ["JPEG", "PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("options", [{}, {"background": "red", "format": "jpeg"}])
def test_dpi_is_kept(source, options):
    result = opened(mask_of(saved(red_box(), source, dpi=(300, 150)), **options).encode())
    assert result.info["dpi"] == pytest.approx((300, 150), abs=0.1)


def test_dpi_turns_with_the_photo_and_is_not_made_up():
    assert Photo(oriented(red_box(), 6, "PNG", dpi=(300, 150))).dpi == pytest.approx(
        (150, 300), 0.01
    )
    for source in (saved(red_box(), "TIFF"), saved(red_box(), "JPEG"), oriented(red_box(), 6)):
        assert "dpi" not in opened(mask_of(source).encode()).info


@pytest.mark.parametrize("format", ["jpeg", "webp"])
def test_quality_trades_bytes_for_faithfulness(format):
    low, high = (
        mask_of(CLEAN, output="overlay", threshold=1, format=format, quality=quality).encode()
        for quality in (20, 95)
    )
    assert len(low) < len(high) / 2
    assert gap(opened(high), CLEAN) < gap(opened(low), CLEAN)


def test_a_mask_can_come_back_from_another_process():
    mask = mask_of(saved(red_box(), "JPEG"), output="cutout")
    assert pickle.loads(pickle.dumps(mask)).encode() == mask.encode()


@pytest.mark.parametrize("options", [{"crop": True, "shadow": True}, {"background": "blur"}])
def test_a_panorama_is_wider_than_some_of_opencvs_limits(options):
    alpha = np.zeros((8, 40_000), np.uint8)
    alpha[2:6, 38_000:39_000] = 255
    image = mask_of(Image.new("RGB", (60_000, 12), RED), alpha, **options).image()
    assert image.getpixel((image.width // 2, image.height // 2))[:3] == RED


def test_a_notebook_gets_a_small_picture_and_a_short_line():
    mask = mask_of(red_box().resize((2000, 1500)), output="cutout")
    picture = opened(mask._repr_png_())
    assert (picture.mode, picture.size) == ("RGBA", (816, 612))
    assert repr(mask) == "<Mask 2000x1500 by red: box (400, 300, 1200, 900), confidence 1.00>"
