import io

import numpy as np
import pytest
from PIL import Image, ImageFilter
from pydantic import ValidationError

import whymask
from tests.support.formats import display_p3, in_p3, oriented
from tests.support.models import install, onnx_file, redness
from tests.support.photos import BOX, COFFEE, GREEN, RED, SAMPLES, gap, opened, red_box, saved
from whymask.errors import OptionError
from whymask.imaging.photos import Photo
from whymask.masks.refinement import refine
from whymask.models.cards import read_card


def result(image, **options):
    return opened(whymask.mask(image, model="red", **options).encode())


def test_the_summary_describes_the_object():
    summary = whymask.mask(red_box(), model="red").summary()
    assert np.abs(np.subtract(summary.box, BOX)).max() <= 1
    assert summary.area == pytest.approx(80 * 60 / (200 * 150), abs=0.01)
    assert 0.9 < summary.confidence <= 1


def test_a_scene_with_no_object_is_not_stretched_into_one():
    mask = whymask.mask(red_box(box=(0, 0, 0, 0)), model="red", crop=True)
    assert (mask.box, mask.summary().area, mask.summary().confidence) == (None, 0, 0)
    assert mask.values.max() < 128
    assert mask.image().size == (200, 150)


def test_a_threshold_makes_the_mask_binary_and_crop_follows_the_box():
    mask = whymask.mask(red_box(), model="red", threshold=0.3, crop=True)
    assert set(np.unique(mask.values)) == {0, 255}
    assert mask.image().size == (mask.box[2] - mask.box[0], mask.box[3] - mask.box[1])


@pytest.mark.parametrize("size", [(1, 1), (10_000, 10), (10, 10_000), (1500, 1100)])
@pytest.mark.parametrize("output", ["mask", "cutout", "overlay"])
def test_results_have_the_photos_size(size, output):
    assert result(red_box(size, (0, 0, 5, 5)), output=output).size == size


@pytest.mark.parametrize("method", ["edges", "crf"])
def test_refining_moves_an_unsure_outline_to_the_photos_edge(method):
    photo = np.asarray(red_box())
    truth = photo[..., 0] > 128
    vague = Image.fromarray(np.roll(truth, 2, 1)).convert("L").filter(ImageFilter.GaussianBlur(5))
    logits = (np.float32(vague.resize((100, 75))) / 255 - 0.5) * 12
    wrong = {m: ((refine(logits, photo, m) > 127) != truth).sum() for m in ("none", method)}
    assert wrong[method] < wrong["none"] / 4


def test_refining_makes_no_object_where_the_model_sees_none():
    photo = np.asarray(red_box())
    logits = np.where(photo[..., 0] > 128, np.float32(-0.5), np.float32(-8))
    assert refine(logits, photo, "edges").max() < 128


def test_a_padded_profile_reaches_a_png():
    photo = saved(red_box(), "JPEG", icc_profile=display_p3() + bytes(3))
    assert result(photo, output="cutout").info["icc_profile"][4:].startswith(display_p3()[4:])


@pytest.mark.parametrize("scale", [1, 8])
def test_a_cutout_hides_no_background_and_has_no_rim_of_it(scale):
    photo = red_box().resize((200 * scale, 150 * scale), Image.Resampling.BILINEAR)
    pixels = np.asarray(result(photo, output="cutout")).astype(int)
    colour, alpha = pixels[..., :3], pixels[..., 3]
    assert not colour[alpha == 0].any()
    assert (colour[alpha == 255] == np.asarray(photo)[alpha == 255]).all()
    rim = (alpha > 5) & (alpha < 128)
    assert rim.any()
    assert np.abs(colour[rim] - RED).max() < 0.2 * np.abs(np.subtract(RED, GREEN)).max()


def test_a_cutout_keeps_existing_transparency():
    photo = red_box().convert("RGBA")
    photo.paste((*RED, 200), (60, 50, 80, 70))
    photo.paste((0, 0, 255, 0), (90, 50, 92, 52))
    cutout = result(photo, output="cutout", threshold=0.5)
    assert cutout.getpixel((70, 60)) == (*RED, 200)
    assert cutout.getpixel((90, 50)) == (0, 0, 0, 0)


@pytest.mark.parametrize("format", ["png", "webp", "jpeg"])
def test_a_background_gives_an_opaque_result_in_the_photos_colour_space(format):
    cutout = result(in_p3(red_box()), output="cutout", background="#1040c0", format=format)
    assert (cutout.mode, cutout.info["icc_profile"][128:]) == ("RGB", display_p3()[128:])
    shown = Photo(cutout).reduced
    assert gap(shown[60, 80], RED) < 4
    assert gap(shown[140, 190], (0x10, 0x40, 0xC0)) < 4


@pytest.mark.parametrize("format", ["png", "webp"])
def test_colours_outside_srgb_survive(format):
    vivid = red_box()
    vivid.paste((255, 0, 0), BOX)
    cutout = result(saved(vivid, icc_profile=(p3 := display_p3())), output="cutout", format=format)
    assert cutout.info["icc_profile"] == p3
    assert gap(cutout.getpixel((80, 60)), (255, 0, 0, 255)) < 2


@pytest.mark.parametrize("format", ["png", "webp", "jpeg"])
def test_results_carry_no_exif(format):
    options = {"output": "cutout", "background": "fff", "format": format}
    content = whymask.mask(oriented(red_box(), 6), model="red", **options).encode()
    assert b"Secret camera" not in content
    assert not opened(content).getexif()


def test_saving_follows_the_file_name(tmp_path):
    whymask.mask(red_box(), model="red").save(tmp_path / "mask.webp")
    assert opened((tmp_path / "mask.webp").read_bytes()).format == "WEBP"
    with pytest.raises(OptionError, match=r"mask\.webp"):
        whymask.mask(red_box(), model="red", format="png").save(tmp_path / "mask.webp")


def test_a_transparent_jpeg_is_a_bad_option_like_any_other(tmp_path):
    with pytest.raises(ValidationError, match="no transparency"):
        whymask.mask(red_box(), model="red", output="cutout", format="jpeg")
    with pytest.raises(ValidationError, match="no transparency"):
        whymask.mask(red_box(), model="red", output="cutout").save(tmp_path / "cutout.jpg")


def test_saving_replaces_any_file_but_an_input(tmp_path):
    photo, wall, other = (tmp_path / f"{name}.png" for name in ("photo", "wall", "other"))
    for path in (photo, wall, other):
        red_box().save(path)
    before = photo.read_bytes()
    found = whymask.mask(str(photo), model="red", background_file=wall, crop=True)
    found.save(other)
    assert other.read_bytes() == found.encode()
    for path in (photo, wall):
        with pytest.raises(whymask.OverwriteError, match="the input"):
            found.save(path)
        assert path.read_bytes() == before


def test_every_kind_of_source_gives_the_same_mask():
    content = COFFEE.read_bytes()
    sources = (
        COFFEE,
        str(COFFEE),
        content,
        io.BytesIO(content),
        opened(content),
        np.asarray(opened(content)),
    )
    first, *others = (whymask.mask(source, model="red").values for source in sources)
    assert all(np.array_equal(first, other) for other in others)


class TestTheBundledModel:
    def test_it_finds_the_astronaut(self):
        values = whymask.mask(SAMPLES / "astronaut.jpg").values
        face, suit, wall, flag = values[[120, 400, 30, 100], [225, 150, 340, 30]]
        assert min(face, suit) > 230
        assert max(wall, flag) < 25

    @pytest.mark.parametrize("colour", ["black", "white", "grey", "red", "navy", "#8fd", "#a52"])
    @pytest.mark.parametrize("size", [(1, 1), (320, 200)])
    def test_one_colour_is_no_object(self, colour, size):
        assert whymask.mask(Image.new("RGB", size, colour)).box is None


@pytest.mark.parametrize(
    ("gain", "glance_gain", "box", "stays"),
    [
        (0.3, 0.01, BOX, False),
        (0.3, 1, BOX, True),
        (2, 0.01, BOX, True),
        (0.3, 0.01, (40, 30, 48, 38), True),
    ],
    ids=["unconfirmed", "confirmed", "certain", "too small to glimpse"],
)
def test_a_weak_mask_stays_only_if_a_glance_confirms_it(tmp_path, gain, glance_gain, box, stays):
    glance = onnx_file(*redness(glance_gain), ("batch", 3, 112, 112))
    card = read_card(install(tmp_path, onnx_file(*redness(gain)), glance=glance))
    card.glance = card.input.model_copy(update={"size": (112, 112)})
    card.write(tmp_path)
    assert (whymask.mask(red_box(box=box), model=tmp_path).values.max() > 127) == stays
