import csv
import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.support.folders import put
from tests.support.models import install, onnx_file, redness
from tests.support.photos import BOX, red_box, saved
from tests.support.processes import program
from whymask.errors import PassError
from whymask.evaluation import scoring
from whymask.evaluation.auditing import report, run

QUICK = "--effort", "preview", "--fill", "constant"
AUDIT = "audit", "photos", "-o", "out", *QUICK
TRUTHS = {
    "good": BOX,
    "extra": (40, 30, 70, 90),
    "missed": (40, 30, 200, 90),
    "wrong": (140, 100, 190, 140),
}


def truth(box):
    image = Image.new("L", (200, 150))
    image.paste(255, box)
    return saved(image)


def rows():
    with Path("out/scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def page_text():
    return Path("out/report.html").read_text()


@pytest.fixture(autouse=True)
def _photos(command):
    put({f"photos/{name}.png": saved(red_box()) for name in TRUTHS})
    put({f"masks/{name}_mask.png": truth(box) for name, box in TRUTHS.items()})


@pytest.fixture
def calls(monkeypatch):
    """The names of the slow functions, as they are called."""
    made = []

    def counted(function):
        return lambda *given, **named: made.append(function.__name__) or function(*given, **named)

    monkeypatch.setattr(scoring, "find_mask", counted(scoring.find_mask))
    monkeypatch.setattr(run, "explain", counted(run.explain))
    return made


def test_the_worst_come_first_and_are_explained_by_their_error(command):
    done = command(*AUDIT, "--truth", "masks", "--explain", "3")
    assert (done.status, done.out) == (0, "out/report.html\n")
    assert "white on black (4)" in done.err
    wanted = {
        "wrong.png": ("wrong object", 0, 5 / 17, 12 / 17),
        "extra.png": ("too much", 3 / 8, 0, 5 / 8),
        "missed.png": ("too little", 1 / 2, 1 / 2, 0),
        "good.png": ("good", 1, 0, 0),
    }
    assert [row["photo"] for row in rows()] == re.findall("<h3>(.*)</h3>", page_text()) == [*wanted]
    for row in rows():
        verdict, *shares = wanted[row["photo"]]
        assert (row["model"], row["verdict"]) == ("red", verdict)
        found = [float(row[key]) for key in ("iou", "missed", "extra")]
        assert found == pytest.approx(shares, abs=0.04)
    targets = re.findall(r"<b>red, on (.*?)\.</b> \w.*window", page_text())
    assert targets == ["the extra region", "the extra region", "what it missed"]
    assert "Statistics of the evidence" not in page_text()


def test_without_truth_the_most_doubtful_come_first(command):
    dull = red_box()
    dull.paste((160, 80, 80), BOX)
    put({"photos/z-dull.png": saved(dull), "photos/z-empty.png": saved(red_box(box=(0,) * 4))})
    assert command(*AUDIT, "--explain", "1").status == 0
    first, second, *_ = rows()
    assert (first["photo"], first["verdict"], first["iou"]) == ("z-empty.png", "nothing found", "")
    assert (second["photo"], second["verdict"]) == ("z-dull.png", "doubtful")


def test_what_is_left_out_is_named_and_the_rest_is_done(command):
    put({"photos/good.png": b"no", "photos/alone.png": b"", "photos/raw.nef": b""})
    put({"masks/wrong_mask.png": saved(Image.new("L", (5, 5)))})
    done = command(*AUDIT, "--truth", "masks", "--explain", "0")
    assert (done.status, len(rows())) == (1, 2)
    for words in ("good.png", "alone.png: no mask", "5x5 pixels", "raw.nef"):
        assert words in done.err
        assert words in page_text()


def test_an_explanation_that_fails_is_named_and_the_next_is_made(command, monkeypatch):
    explain, failures = run.explain, [PassError("Memory ran out.")]

    def failing_once(*given, **named):
        if failures:
            raise failures.pop()
        return explain(*given, **named)

    monkeypatch.setattr(run, "explain", failing_once)
    assert command(*AUDIT, "--truth", "masks", "--explain", "2").status == 1
    assert "It could not be explained. Memory ran out." in page_text()
    assert page_text().count("<b>red, on ") == 1


def test_masks_that_are_all_full_stop_it_before_any_work(command, calls):
    put({f"masks/{name}_mask.png": truth((0, 0, 200, 150)) for name in TRUTHS})
    assert "Nearly all masks are full" in command(*AUDIT, "--truth", "masks").err
    assert calls == []


def test_it_resumes_and_redoes_only_what_changed(command, calls):
    words = *AUDIT, "--truth", "masks", "--explain", "1"
    command(*words)
    first = page_text()
    calls.clear()
    command(*words)
    assert (calls, page_text()) == ([], first)
    put({"masks/missed_mask.png": truth(BOX)})
    command(*words)
    assert calls == ["find_mask"]
    assert rows()[2]["verdict"] == "good"
    for path in Path("out/.audit").iterdir():
        path.write_text("{")
    assert command(*words).status == 0


def test_names_stay_text(command):
    for name in ("=1+1", '<img src=x onerror="x">', os.fsdecode(b"caf\xe9")):
        put({f"photos/{name}.png": saved(red_box())})
    assert command(*AUDIT, "--explain", "0").status == 0
    assert {"./=1+1.png", '<img src=x onerror="x">.png'} < {row["photo"] for row in rows()}
    assert "&lt;img src=x" in page_text()
    assert "<img src=x" not in page_text()


def test_pictures_keep_to_their_budget(command, monkeypatch):
    monkeypatch.setattr(report, "PICTURE_BYTES", 5000)
    command(*AUDIT, "--truth", "masks", "--explain", "0")
    assert 0 < page_text().count('class="photo"') < page_text().count("<article") == 4


def test_compare_explains_the_whole_output_of_every_photo(command):
    for name in ("extra", "missed", "wrong"):
        Path(f"photos/{name}.png").unlink()
    models = "--model", "red", "--model", "bold"
    assert command("compare", *AUDIT[1:], *models, "--truth", "masks").status == 0
    assert page_text().count("on the whole output") == 2
    assert "Statistics of the evidence" in page_text()
    assert "Max F, pooled" in page_text()
    assert page_text().count('src="') == page_text().count('src="data:') == 1 + 2 * 4


def test_the_report_sorts_filters_and_fits_a_phone(command):
    nodes, weights = redness()
    install(Path("green"), onnx_file(nodes, weights | {"gain": np.float32(-1)}))
    command(*AUDIT, "--truth", "masks", "--model", "red", "--model", "green", "--explain", "0")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-gpu"]
        )
        page, faults = browser.new_page(viewport={"width": 360, "height": 700}), []
        page.on("pageerror", faults.append)
        page.goto(Path("out/report.html").resolve().as_uri())
        shown = page.locator("article:not([hidden]) h3")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.select_option("[name=order]", "name")
        expect(shown).to_have_text(["extra.png", "good.png", "missed.png", "wrong.png"])
        page.click("[data-show=wins][data-model='0']")
        expect(shown).to_have_text(["good.png", "extra.png", "missed.png"])
        page.click("[data-show=wins][data-model='1']")
        expect(shown).to_have_text(["wrong.png"])
        page.click("[data-show='too little'][data-model='0']")
        expect(shown).to_have_text(["missed.png"])
        page.fill("[name=search]", "absent")
        expect(page.locator("output")).to_have_text("0 of 4")
    assert faults == []
