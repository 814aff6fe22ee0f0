"""Telling the model which object is meant."""

from playwright.sync_api import expect

from tests.support.browsers import query_of, upload
from tests.support.photos import RED, opened, red_box, saved

LEFT, RIGHT = (80, 60), (160, 110)


def kept(tab):
    """Which of the two boxes the downloaded cut-out has."""
    tab.button("Done").click()
    cutout = opened(tab.download()[1])
    tab.choose("Fix")
    tab.settled()
    return [point for point in (LEFT, RIGHT) if cutout.getpixel(point)[3] > 127]


def prompts(tab):
    tab.settled()
    query = query_of(tab.sent("output=mask")[-1])
    return {name: query[name] for name in ("keep", "drop", "roi") if name in query}


def test_keep_drop_and_a_box_choose_the_object_and_can_be_undone(tab):
    photo = red_box()
    photo.paste(RED, (140, 95, 185, 135))
    tab.add(upload(content=saved(photo)))
    tab.choose("Fix")
    tab.click_at(*RIGHT)
    assert kept(tab) == [RIGHT]
    tab.click_at(*LEFT)
    assert kept(tab) == [LEFT, RIGHT]

    tab.button("Clear").click()
    tab.choose("Drop")
    tab.click_at(*RIGHT)
    assert kept(tab) == [LEFT]
    tab.button("Undo").click()
    tab.drag(tab.spot(195, 145), tab.spot(130, 92))
    assert prompts(tab) == {"roi": ["130,92,196,146"]}
    tab.page.reload()
    assert kept(tab) == [RIGHT]

    for _ in range(2):
        tab.button("Undo").click()
    assert prompts(tab) == {"keep": ["160,110", "80,60"]}
    expect(tab(".marker.keep")).to_have_count(2)


def test_the_keyboard_marks_points_and_boxes(shown):
    shown.choose("Fix")
    for key in ("ArrowLeft", "ArrowUp", "Enter"):
        shown(".picking").press(key)
    assert prompts(shown) == {"keep": ["95,71"]}
    for key in ("Control+z", *["Shift+ArrowLeft", "Shift+ArrowUp"] * 4, "Enter"):
        shown.page.keyboard.press(key)
    assert prompts(shown) == {"roi": ["75,56,95,72"]}


def test_a_click_that_slips_is_still_a_click(shown):
    shown.choose("Fix")
    x, y = shown.spot(*LEFT)
    shown.drag((x, y), (x + 12, y + 12))
    assert prompts(shown) == {"keep": ["80,60"]}


def test_a_new_mark_replaces_those_that_it_contradicts(shown):
    shown.choose("Fix")
    shown.click_at(*LEFT)
    shown.drag(shown.spot(195, 145), shown.spot(130, 92))
    assert prompts(shown) == {"roi": ["130,92,196,146"]}
    shown.click_at(*LEFT)
    assert prompts(shown) == {"keep": ["80,60"]}
    shown.choose("Drop")
    shown.click_at(*LEFT)
    assert prompts(shown) == {"drop": ["80,60"]}


def test_an_enlarged_picture_follows_the_keyboard(shown):
    shown.choose("Fix")
    shown.button("Zoom").click()
    for _ in range(18):
        shown(".picking").press("ArrowDown")
    expect(shown(".marker.cursor")).to_be_in_viewport()
