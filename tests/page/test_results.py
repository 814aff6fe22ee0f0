"""Seeing, finishing and downloading a result."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.browsers import Hold, upload
from tests.support.photos import GREEN, RED, gap, opened, red_box, saved

AWKWARD_NAME = """-<img src=x> it's "$(a)", b;type=c.png"""
COUNT_ADDRESSES = """
    window.held = new Set();
    const { createObjectURL: create, revokeObjectURL: revoke } = URL;
    URL.createObjectURL = (blob) => { const url = create(blob); held.add(url); return url; };
    URL.revokeObjectURL = (url) => { held.delete(url); revoke(url); };
"""


@pytest.mark.parametrize(("label", "output"), [("Cut-out", "cutout"), ("Mask", "mask")])
def test_the_download_is_what_the_api_gives(shown, server, label, output):
    shown.choose(label)
    assert shown.download() == (f"box-{output}.png", server.mask(output=output).content)
    expect(shown(".summary")).to_contain_text("% sure")


def test_a_photo_with_no_object_says_so(tab):
    tab.add(upload(content=saved(Image.new("RGB", (200, 150), GREEN))))
    expect(tab(".summary")).to_have_text("The model found no main object.")


def test_a_picture_is_finished_and_its_choices_outlive_a_reload(shown, server):
    expect(shown.page.get_by_role("radio", name="JPEG")).to_be_disabled()
    shown.choose("White", "JPEG")
    shown.select("Size", "Another size")
    for label, value in {"Width": "300", "Height": "200", "Margin": "20", "Quality": "70"}.items():
        shown.page.get_by_label(label).fill(value)
        shown.page.get_by_label(label).blur()
    shown.page.get_by_label("Shadow").check()
    finish = {"background": "white", "size": "300x200", "margin": "20%", "shadow": True}
    wanted = "box-cutout.jpg", server.mask(**finish, format="jpeg", quality=70).content
    assert shown.download() == wanted
    shown.page.reload()
    assert shown.download() == wanted

    shown.choose("Transparent")
    assert shown.download()[0] == "box-cutout.png"
    shown.choose("Mask")
    assert opened(shown.download()[1]).size == (300, 200)


def test_a_background_picture_and_awkward_names_work_in_the_command_too(tab, tmp_path):
    files = {AWKWARD_NAME: red_box(), "sea, calm.png": Image.new("RGB", (50, 50), "navy")}
    for name, image in files.items():
        image.save(tmp_path / name, "PNG")
    photo, sea = (tmp_path / name for name in files)
    tab.add(photo)
    tab.pick_files("A picture of your own", sea)
    expect(tab(".heading h2")).to_have_text(AWKWARD_NAME)
    expect(tab(".terminal pre")).to_contain_text("background_file")
    content = tab.download()[1]
    assert opened(content).getpixel((190, 140))[:3] == (0, 0, 128)
    assert tab.run_command(tmp_path).returncode == 0
    (result,) = tmp_path.glob("*-cutout.png")
    assert result.read_bytes() == content


def test_the_command_for_a_sample_needs_no_file(tab, tmp_path):
    tab.page.get_by_alt_text("A cup of coffee").click()
    expect(tab(".terminal")).to_be_visible()
    assert tab.run_command(tmp_path).returncode == 0
    assert (tmp_path / "coffee-cutout.png").read_bytes() == tab.download()[1]


def test_two_models_stand_side_by_side_and_zoom_together(tab):
    tab.add(upload(content=saved(red_box((1500, 1000), (300, 200, 900, 700)))))
    tab.select("Compare with", "bold")
    expect(tab(".pane h3")).to_have_text(["red", "bold"])
    left, right = (stage.bounding_box() for stage in tab(".stage").all())
    assert left["y"] == right["y"]
    names, contents = zip(*map(tab.download, tab("a[download]").all()), strict=True)
    assert names == ("box-red-cutout.png", "box-bold-cutout.png")
    assert contents[0] != contents[1]

    tab.button("Zoom").first.click()
    expect(tab(".frame").last).to_have_js_property("offsetWidth", 1500)
    tab(".viewport").first.evaluate("viewport => viewport.scrollTo(70, 40)")
    expect(tab(".viewport").last).to_have_js_property("scrollLeft", 70)


def test_a_result_shows_work_and_is_never_saved_out_of_date(shown):
    hold = Hold(shown.page, "background=ffffff")
    shown.choose("White")
    expect(shown(".veil")).to_have_text("Updating…")
    expect(shown("a[download]")).not_to_have_attribute("href", re.compile("."))
    shown.choose("Black")
    hold.release()
    assert opened(shown.download()[1]).getpixel((190, 140))[:3] == (0, 0, 0)


def test_a_failed_result_says_so_and_can_be_tried_again(shown):
    shown.page.route(re.compile("output=mask"), lambda route: route.abort(), times=1)
    shown.choose("Mask")
    expect(shown.page.get_by_role("alert")).to_have_text("The server cannot be reached.")
    shown.button("Try again").click()
    expect(shown.page.get_by_alt_text("The mask")).to_be_visible()


def test_trying_again_mends_every_request_that_failed(tab):
    tab.page.route("**/v1/masks*", lambda route: route.abort())
    tab.add()
    expect(tab.button("Try again")).to_be_visible()
    tab.page.unroute("**/v1/masks*")
    tab.button("Try again").click()
    expect(tab(".splitter")).to_be_visible()


def test_a_webp_mask_loses_nothing(shown, server):
    shown.choose("Mask", "WebP")
    assert shown.download() == ("box-mask.webp", server.mask(format="webp").content)


def test_a_browser_that_stores_nothing_still_takes_photos(tab):
    blocked = "{get() { throw new DOMException('', 'SecurityError'); }}"
    tab.page.add_init_script(f"Object.defineProperty(window, 'sessionStorage', {blocked})")
    tab.page.reload()
    tab.add()
    assert opened(tab.download()[1]).size == (200, 150)


@pytest.mark.parametrize("format", ["WEBP", "TIFF"])
def test_before_is_upright_whatever_the_browser_makes_of_the_file(tab, format):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = red_box().transpose(Image.Transpose.ROTATE_90)
    tab.add(upload(content=saved(turned, format, exif=exif)))
    tab.page.get_by_label("Before and after").fill("100")
    expect(tab(".before")).to_have_js_property("naturalWidth", 200)
    seen = opened(tab(".frame").screenshot()).convert("RGB").resize((200, 150))
    assert gap([seen.getpixel((50, 40)), seen.getpixel((150, 120))], [RED, GREEN]) < 8


def test_replaced_pictures_are_freed(tab):
    tab.page.evaluate(f"() => {{ {COUNT_ADDRESSES} }}")
    tab.add()
    for swatch in ["White", "Black", "Sand", "Sky"] * 2:
        tab.choose(swatch)
        tab.settled()
    assert tab.page.evaluate("held.size") == 2


def test_back_from_the_api_docs_finds_the_photo_at_full_size(tab):
    tab.add(upload(content=saved(red_box((1500, 1000)))))
    tab.settled()
    tab.page.get_by_role("link", name="API").click()
    expect(tab(".swagger-ui").first).to_be_visible()
    tab.page.go_back()
    assert opened(tab.download()[1]).size == (1500, 1000)


def test_the_api_docs_work_offline_and_take_an_upload(visit, server):
    tab = visit(f"{server.url}/docs")
    tab.page.get_by_text("Find the main object", exact=True).click()
    tab("input[type=file]").first.set_input_files(upload())
    tab.button("Execute").click()
    expect(tab(".live-responses-table img")).to_have_js_property("naturalWidth", 200)


def test_an_address_that_makes_no_sense_gets_a_sentence(visit, server):
    rubbish = "mark=keep:9,x&mark=roi:0,0&tab=constructor&size=big&model=gone&constructor=1"
    tab = visit(f"{server.url}/#photo=coffee.jpg&{rubbish}")
    expect(tab(".caveat")).to_have_text("This server has no model gone.")
    tab.settled()
    tab.page.goto(f"{server.url}/#photo=elsewhere")
    expect(tab.page.get_by_role("alert")).to_contain_text("does not have the photo")
