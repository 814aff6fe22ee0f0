"""The page, in headless Chromium against a real server."""

import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.photos import opened, red_box, saved
from tests.support.processes import program

NAME = "<img src=x> it's $(a) box.png"
expect.set_options(timeout=90_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=path, args=["--disable-gpu", "--disable-quic"]
        )


@pytest.fixture
def page(browser, server):
    """Fails its test if a script throws, or if anything is asked of another host."""
    faults = []

    def check_host(request):
        if not request.url.removeprefix("blob:").startswith(("http://127.0.0.1:", "data:")):
            faults.append(request.url)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", check_host)
        page.goto(server.url)
        expect(page.locator("#model option")).not_to_have_count(0)
        yield page
    assert not faults


def upload(page, content=None, name=NAME):
    file = {"name": name, "mimeType": "image/png", "buffer": content or saved(red_box())}
    page.locator("#file").set_input_files(file)


def explain(page, effort="preview"):
    expect(page.locator(".summary").last).to_contain_text("covers")
    expect(page.get_by_label("Download the cut-out").last).to_be_visible()
    page.get_by_label("Effort").select_option(effort)
    page.get_by_role("button", name="Explain").click()


def test_a_photo_gets_its_mask_downloads_and_a_working_curl(page, tmp_path):
    upload(page)
    expect(page.locator(".summary")).to_contain_text("covers 16%")
    expect(page.locator("#name")).to_have_text(NAME)
    with page.expect_download() as download:
        page.get_by_label("Download the cut-out").click()
    cutout = download.value.path().read_bytes()
    assert opened(cutout).mode == "RGBA"

    page.get_by_role("button", name="Cut-out").click()
    (tmp_path / NAME).write_bytes(saved(red_box()))
    subprocess.run(page.locator("#curl").inner_text(), shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "cutout.png").read_bytes() == cutout

    page.get_by_label("Before and after").fill("80")
    expect(page.locator(".after")).to_have_css("clip-path", "inset(0px 0px 0px 80%)")


def test_explaining_then_asking_by_pointer_and_keyboard_then_reloading(page):
    upload(page)
    explain(page)
    expect(page.locator(".status")).to_contain_text("Done: 196 passes. Fidelity 0.")
    stage, curl = page.locator(".why .stage"), page.locator("#curl")
    whole = stage.locator("img").get_attribute("src")
    box = stage.bounding_box()
    stage.click(position={"x": box["width"] * 0.2525, "y": box["height"] * 0.403})
    expect(curl).to_contain_text("target=point:50,60")
    expect(page.locator(".subject")).to_have_text("this point")
    assert stage.locator("img").get_attribute("src") != whole

    stage.drag_to(stage, source_position={"x": 9, "y": 9}, target_position={"x": 200, "y": 150})
    expect(curl).to_contain_text("target=box:3,3,")
    for key in ("ArrowLeft", "Enter"):
        stage.press(key)
    expect(curl).to_contain_text("target=point:")

    page.reload()
    expect(page.locator(".status")).to_contain_text("Done: 196 passes. Fidelity 0.")
    expect(page.locator(".summary")).to_contain_text("covers 16%")


def test_looking_closer_starts_a_job_for_the_chosen_point(page):
    upload(page)
    explain(page)
    expect(page.locator(".status")).to_contain_text("Done")
    stage, closer = page.locator(".why .stage"), page.get_by_role("button", name="Look closer")
    expect(closer).to_be_hidden()
    box = stage.bounding_box()
    stage.click(position={"x": box["width"] * 0.2525, "y": box["height"] * 0.403})
    with page.expect_response(lambda reply: reply.status == 202) as started:
        closer.click()
    assert started.value.json()["target"] == "point:50,60"
    expect(closer).to_be_hidden()
    page.reload()
    expect(page.locator(".subject")).to_have_text("this point")


def test_a_running_job_shows_progress_survives_a_reload_and_cancels(page):
    upload(page)
    explain(page, "exact")
    expect(page.locator(".status")).to_contain_text("left. Fidelity")
    page.reload()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".status")).to_contain_text("Canceled")
    expect(page.locator(".why img")).to_be_visible()


def test_two_models_answer_side_by_side(page):
    page.get_by_alt_text("A cup of coffee").click()
    page.get_by_label("Compare with").select_option("bold")
    expect(page.locator(".model")).to_have_text(["red", "bold"])
    explain(page)
    expect(page.locator(".status")).to_contain_text(["Done", "Done"])
    left, right = (pane.bounding_box() for pane in page.locator(".pane").all())
    assert left["y"] == right["y"]
    page.get_by_role("button", name="The object").first.click()
    expect(page.locator(".subject")).to_have_text(["the masked area"] * 2)


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_dropping_and_pasting_a_format_that_browsers_cannot_show(page, kind):
    script = """([kind, bytes]) => {
        const data = new DataTransfer();
        data.items.add(new File([new Uint8Array(bytes)], "a.tif"));
        const Kind = kind === "drop" ? DragEvent : ClipboardEvent;
        document.dispatchEvent(new Kind(kind, {dataTransfer: data, clipboardData: data}));
    }"""
    page.evaluate(script, [kind, list(saved(red_box(), "TIFF", compression="tiff_lzw"))])
    expect(page.locator(".before")).to_have_js_property("naturalWidth", 200)


def test_a_bad_file_gets_a_sentence_and_the_next_photo_clears_it(page):
    upload(page, b"not a photo")
    expect(page.get_by_role("alert")).to_contain_text("This is not an image")
    expect(page.locator("#results")).to_be_hidden()
    upload(page)
    expect(page.locator(".summary")).to_contain_text("covers")
    expect(page.locator("#error")).to_be_empty()


def test_nothing_overflows_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    upload(page, name="long" * 40)
    explain(page)
    expect(page.locator(".status")).to_contain_text("Done")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_api_key_is_asked_for_and_kept_out_of_the_curl_command(page, cluster):
    page.goto(cluster.serve(api_keys="sesame").url)
    expect(page.get_by_role("alert")).to_contain_text("API key")
    page.get_by_label("API key").fill("sesame")
    page.keyboard.press("Enter")
    expect(page.locator("#key-form")).to_be_hidden()
    upload(page)
    explain(page)
    expect(page.locator(".status")).to_contain_text("Done")
    expect(page.locator("#curl")).to_contain_text("Bearer $API_KEY")


def test_the_api_docs_work_offline_and_take_an_upload(page, server):
    page.goto(f"{server.url}/docs")
    page.get_by_text("Find the main object", exact=True).click()
    file = {"name": "a.png", "mimeType": "image/png", "buffer": saved(red_box())}
    page.locator("input[type=file]").set_input_files(file)
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table img")).to_have_js_property("naturalWidth", 200)
