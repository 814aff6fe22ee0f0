"""Adding photos, one or many."""

import io
from zipfile import ZipFile

import pytest
from playwright.sync_api import expect

from tests.support.browsers import Hold, upload
from tests.support.photos import opened, red_box, saved

PASTE = """(bytes) => {
    const clipboardData = new DataTransfer();
    clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png"));
    document.body.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""
LINK = {"mimeType": "text/uri-list", "data": "http://127.0.0.1/photo.jpg"}


def drop(tab, *paths, items=()):
    """As the system drops them, since a script cannot make a folder."""
    session = tab.page.context.new_cdp_session(tab.page)
    data = {"items": list(items), "files": list(map(str, paths)), "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 300, "data": data})


def test_dropped_photos_and_folders_are_downloaded_together(tab, server, tmp_path):
    sizes = {"Käse.png": (200, 150), "shoot/käse.jpg": (210, 150), "shoot/day/b.png": (220, 150)}
    (tmp_path / "shoot/day").mkdir(parents=True)
    for name, size in sizes.items():
        red_box(size).save(tmp_path / name)
    for name in ("shoot/notes.txt", "shoot/._b.png", "shoot/broken.png"):
        (tmp_path / name).write_text("no photo")
    drop(tab, tmp_path / "Käse.png", tmp_path / "shoot")
    expect(tab(".tiles img")).to_have_count(3)
    tab.choose("White")

    with ZipFile(io.BytesIO(tab.download(tab.button("Download all 4"))[1])) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    widths = {name: opened(content).width for name, content in files.items()}
    assert widths == {"Käse-cutout.png": 200, "b-cutout.png": 220, "käse-cutout-2.png": 210}
    assert files["Käse-cutout.png"] == server.mask(background="white").content
    expect(tab(".notice")).to_contain_text("broken.png was left out. This is not an image")

    tab.page.reload()
    tab.choose("b.png")
    assert tab.download() == ("b-cutout.png", files["b-cutout.png"])


def test_one_dropped_connection_costs_a_download_of_all_only_that_photo(tab):
    tab.add(upload("a.png"), upload("b.png"))
    expect(tab(".tiles img")).to_have_count(2)
    tab.settled()
    tab.page.route("**/v1/masks*", lambda route: route.abort(), times=1)
    with ZipFile(io.BytesIO(tab.download(tab.button("Download all 2"))[1])) as archive:
        assert archive.namelist() == ["b-cutout.png"]
    expect(tab(".notice")).to_contain_text("a.png was left out. The server cannot be reached.")


def test_a_link_an_empty_folder_and_a_crowd_each_get_a_true_sentence(tab, tmp_path):
    drop(tab, items=[LINK])
    expect(tab(".notice")).to_contain_text("the page fetches no links")
    drop(tab, tmp_path)
    expect(tab(".notice")).to_have_text("There are no photos in that folder.")
    for number in range(101):
        (tmp_path / f"{number}.png").touch()
    drop(tab, tmp_path)
    expect(tab(".notice")).to_contain_text("up to 100 photos")
    assert not tab.sent("v1/masks|photo.jpg")


def test_a_pasted_photo_can_be_saved_for_its_command(tab, tmp_path):
    tab.page.evaluate(PASTE, list(saved(red_box())))
    tab(".terminal summary").click()
    name, content = tab.download(tab.button("Save image.png"))
    (tmp_path / name).write_bytes(content)
    assert tab.run_command(tmp_path).returncode == 0
    assert (tmp_path / "image-cutout.png").read_bytes() == tab.download()[1]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"no photo", "This is not an image"), (bytes(4_000_000), "larger than 3 MB")],
    ids=["text", "large"],
)
def test_a_bad_file_gets_a_sentence_and_the_next_photo_clears_it(tab, content, words):
    tab.add(upload(content=content))
    expect(tab.page.get_by_role("alert")).to_contain_text(words)
    tab.add()
    tab.settled()
    expect(tab.page.get_by_role("alert")).to_have_count(0)


def test_a_server_without_heic_gets_advice_that_a_visitor_can_follow(tab):
    problem = {"detail": "HEIC images need the extra `heic`. Install whymask[heic]."}
    tab.page.route("**/v1/masks?*", lambda route: route.fulfill(status=415, json=problem))
    tab.add()
    advice = "This server cannot read HEIC photos. Export the photo as a JPEG."
    expect(tab.page.get_by_role("alert")).to_have_text(advice)


@pytest.mark.parametrize("slow", ["samples/cat.jpg", "v1/masks"])
def test_the_last_photo_chosen_wins_over_one_that_is_still_on_its_way(tab, server, slow):
    expect(tab.page.get_by_alt_text("A cat")).to_have_js_property("complete", True)
    hold = Hold(tab.page, slow)
    tab.page.get_by_alt_text("A cat").click()
    tab.until(lambda: hold.routes)
    hold.released = True
    tab.add()
    tab.settled()
    hold.release()
    expect(tab(".tiles img")).to_have_count(2)
    assert tab.download() == ("box-cutout.png", server.mask(output="cutout").content)


def test_dragging_one_of_the_pages_own_pictures_adds_nothing(shown):
    sample = shown.page.get_by_alt_text("A cat")
    sample.scroll_into_view_if_needed()
    box = sample.bounding_box()
    x, y = box["x"] + 10, box["y"] + 10
    shown.drag((x, y), (x + 12, y + 12))
    shown.settled()
    expect(shown(".heading h2")).to_have_text("cat.jpg")
    expect(shown(".terminal pre")).to_contain_text("samples/cat.jpg")
    expect(shown(".tiles label")).to_have_count(2)


def test_a_removed_photo_leaves_the_browser(shown):
    address = shown.page.url
    shown.button("Remove this photo").click()
    expect(shown.button("Choose photos")).to_be_visible()
    shown.page.goto(address)
    shown.page.reload()
    expect(shown.page.get_by_role("alert")).to_contain_text("does not have the photo")
