import json

import numpy as np
import pytest
from PIL import Image

import whymask
from tests.support.folders import files_in
from tests.support.photos import COFFEE, red_box
from whymask.errors import OptionError
from whymask.fse import runs
from whymask.fse.counterfactuals import describe
from whymask.fse.explanation import FILES
from whymask.fse.fills import Occluder
from whymask.fse.options import ExplanationOptions
from whymask.fse.search import Objective
from whymask.fse.targets import Area, Point
from whymask.imaging.photos import Photo

LAYOUT = {"model": "red", "stride": 8, "fill": "constant", "effort": "preview"}
SPOTS = [(320, 32, 352, 48), (64, 176, 96, 192)]


@pytest.fixture(scope="module")
def spotted():
    """The model also takes in two spots, each the size of a window, that the mask leaves out."""
    photo, mask = red_box((448, 224), (160, 64, 288, 160)), np.zeros((224, 448), np.uint8)
    mask[60:164, 152:296] = 255
    for spot in SPOTS:
        photo.paste(photo.getpixel((200, 100)), spot)
    return photo, whymask.explain(photo, mask=mask, target="extra", **LAYOUT)


def test_it_finds_the_windows_that_cause_an_error_and_no_more(spotted):
    told = spotted[1].counterfactual
    assert sorted(told.boxes) == sorted(SPOTS)
    assert (told.before, told.after) == (1, 0)
    assert told.sentence == "Replacing 2 windows takes the mask from 100% of the extra part to 0%."


def test_after_is_what_the_model_makes_of_the_photo_with_those_boxes_replaced(spotted, catalog):
    photo, found = spotted[0].copy(), spotted[1]
    for box in found.counterfactual.boxes:
        photo.paste((128, 128, 128), box)
    logits = catalog.model("red").predict(np.asarray(photo))
    np.testing.assert_allclose(found.replacement.logits, logits, atol=0.05)


def test_it_is_saved_with_its_picture_and_belongs_to_its_own_target(spotted, tmp_path):
    (found := spotted[1]).save(tmp_path)
    assert files_in(tmp_path) == sorted(FILES)
    assert json.loads((tmp_path / "counterfactual.json").read_text())["after"] == 0
    _, before, after = np.split(found.picture("counterfactual")[30:210, 8:-8], 3, axis=1)
    assert (before == 255).all(2).sum() > (after == 255).all(2).sum()
    other = found.at("object")
    assert other.counterfactual is None
    assert not any("counterfactual" in name for name in other.files())
    with pytest.raises(OptionError, match="original target"):
        other.picture("counterfactual")


def test_it_brings_in_what_was_left_out():
    photo = red_box((224, 224), (0, 0, 224, 224))
    photo.paste((30, 30, 30), (100, 100, 106, 106))
    options = LAYOUT | {"fill": "conditional"}
    told = whymask.explain(photo, target="point:102,102", **options).counterfactual
    assert told.sentence == "Replacing 1 window brings this point into the mask."


def test_it_says_so_when_nothing_changes():
    told = whymask.explain(Image.new("RGB", (50, 50), "blue"), **LAYOUT).counterfactual
    assert (told.before, told.after) == (0, 0)
    assert told.sentence == "No 8 windows change this; the model is sure."


@pytest.mark.parametrize(
    ("target", "after", "words"),
    [
        (Area.OBJECT, [0.3, 0.3], "No 8 windows change this; its cause is spread"),
        (Area.OBJECT, [0.3, -1], "from 100% of the object to 50%"),
        (Point(0, 0), [-1, -1], "takes this point out of"),
    ],
)
def test_the_sentence_follows_the_logits(target, after, words):
    weights = np.float32([[0.5, 0.5]])
    told = describe(target, weights, np.float32([[1, 1]]), np.float32([after]), [(0, 0, 1, 1)])
    assert words in told.sentence


def test_a_mask_that_moves_has_changed_though_its_area_has_not():
    weights, logits = np.float32([[0.5, 0.5]]), np.float32([[3, -3]])
    told = describe(Area.ALL, weights, logits, -logits, [(0, 0, 1, 1)])
    assert told.sentence == "Replacing 1 window moves the mask, which then covers 50% of the photo."


def test_a_wire_that_is_thinner_than_the_output_can_be_the_target():
    wire = np.zeros((1000, 1000), np.uint8)
    wire[900, :] = 255
    found = whymask.explain(red_box((1000, 1000)), mask=wire, target="missed", **LAYOUT)
    rows = np.flatnonzero(found.baseline.weights().any(1)) / len(found.logits)
    assert rows == pytest.approx([0.9], abs=0.03)


def test_with_sketches_it_lowers_the_loss_and_keeps_the_fills_that_it_drew(catalog):
    model, photo = catalog.model(), Photo(COFFEE)
    options = ExplanationOptions(effort="preview", target="all", stride=16, samples=2)
    found = runs.explain(photo, model, options)
    replaced, objective = found.replacement, Objective(found.baseline)
    before, after = (objective.step(None, logits) for logits in (found.logits, replaced.logits))
    assert after.loss < before.loss
    occluder = Occluder(model.view(photo.reduced), model.card.input, options)
    for window, fill in zip(replaced.windows, replaced.fills, strict=True):
        drawn = occluder.fills(np.array([window] * 2), np.arange(2)).clip(0, 255)
        assert np.abs(drawn - fill).max((1, 2, 3)).min() <= 0.51
    assert len(set(replaced.windows)) == len(replaced.windows) <= 8
