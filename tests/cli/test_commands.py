import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import whymask
from tests.support.folders import files_in
from tests.support.formats import FILES
from tests.support.photos import opened, red_box, saved
from tests.support.processes import BIN
from whymask_cli.plans import plan_folder

PHOTO = saved(red_box())


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WHYMASK_DEFAULT_MODEL", "red")
    (tmp_path / "a.png").write_bytes(PHOTO)


def run(*arguments, stdin=None):
    return subprocess.run([BIN / "whymask", *arguments], input=stdin, capture_output=True)


def test_a_folder_keeps_its_structure_and_a_bad_file_does_not_stop_it(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    for name in ("a.jpg", "a.png", "deep/写真.JPG", "._a.jpg", "notes.txt"):
        (tmp_path / "in" / name).write_bytes(PHOTO)
    (tmp_path / "in/bad\x1b[2J.jpg").write_text("no")
    for _ in range(2):
        done = run("mask", "in", "-o", "in/masks")
        assert files_in(tmp_path / "in/masks") == ["a.jpg.png", "a.png.png", "deep/写真.png"]
    assert done.returncode == 1
    assert rb"bad\x1b[2J.jpg: This is not an image" in done.stderr


def test_every_format_gives_the_librarys_mask(tmp_path):
    (tmp_path / "in").mkdir()
    for name, (content, _) in FILES.items():
        (tmp_path / "in" / f"{name}.jpg").write_bytes(content)
    assert run("mask", "in", "-o", "out").returncode == 0
    for name, (content, _) in FILES.items():
        assert (tmp_path / "out" / f"{name}.png").read_bytes() == whymask.mask(
            content, model="red"
        ).encode()


def test_results_never_collide(tmp_path):
    names = ["x/a.jpg", "y/a.jpg", "y/A.JPG", "a.jpg.png", "a.jpg-2.png", "b.png"]
    results = plan_folder([tmp_path / name for name in names], tmp_path / "out", ".png").results
    assert len({result.name.casefold() for result in results.values()}) == len(names)
    assert results[tmp_path / "b.png"].name == "b.png"


@pytest.mark.parametrize("out", ["a.png", ".", "link/a.png"])
def test_an_input_is_never_overwritten(tmp_path, out):
    (tmp_path / "link").symlink_to(tmp_path)
    assert b"would overwrite the input" in run("mask", "a.png", "-o", out).stderr
    assert (tmp_path / "a.png").read_bytes() == PHOTO


def test_standard_input_and_output():
    done = run("mask", "-", "-o", "-", "--output", "json", stdin=PHOTO)
    assert json.loads(done.stdout)["width"] == 200


def test_one_file_takes_its_format_from_its_name(tmp_path):
    run("mask", "a.png", "-o", "cut.webp", "--output", "cutout", "--crop")
    cutout = opened((tmp_path / "cut.webp").read_bytes())
    assert (cutout.format, cutout.mode) == ("WEBP", "RGBA")
    assert cutout.width < 100


def test_explain_writes_pictures_and_arrays(tmp_path):
    done = run("explain", "a.png", "-o", "why", "--effort", "preview", "--target", "object")
    assert b"fidelity" in done.stdout
    assert b"window" in done.stdout
    names = "counterfactual", "evidence", "figure", "influence", "mask", "overlay"
    pictures = [f"{name}.png" for name in names]
    assert files_in(tmp_path / "why") == ["arrays.npz", "counterfactual.json", *pictures]
    wanted = whymask.explain(PHOTO, model="red", effort="preview", target="object").evidence
    with np.load(tmp_path / "why/arrays.npz") as arrays:
        np.testing.assert_allclose(arrays["evidence"], wanted, rtol=1e-4, atol=1e-7)


def test_explain_asks_about_the_extra_part_beside_a_mask(tmp_path):
    truth = whymask.mask(PHOTO, model="red").values.copy()
    truth[: np.flatnonzero(truth.any(1)).mean().astype(int)] = 0
    Image.fromarray(truth).save(tmp_path / "truth.png")
    asked = "--mask", "truth.png", "--target", "extra", "--effort", "preview"
    assert run("explain", "a.png", "-o", "why", *asked).returncode == 0
    wanted = whymask.explain(PHOTO, model="red", effort="preview", target="extra", mask=truth)
    with np.load(tmp_path / "why/arrays.npz") as arrays:
        np.testing.assert_allclose(arrays["evidence"], wanted.evidence, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["mask", "absent.jpg", "-o", "out"], b"No such file"),
        (["mask", "a.png", "-o", "out", "--model", "absent"], b"whymask-small"),
        (["mask", "a.png", "-o", "out", "--threshold", "7"], b"threshold"),
        (["explain", "a.png", "-o", "out", "--target", "dog"], b"point:X,Y"),
        (["mask", "a.png", "-o", "out", "--watch"], b"--watch takes folders"),
        (["explain", "a.png", "-o", "out", "--target", "missed"], b"your own mask"),
        (["worker"], b"WHYMASK_REDIS_URL"),
    ],
)
def test_mistakes_get_a_sentence(arguments, words):
    done = run(*arguments)
    assert done.returncode
    assert words in done.stderr
    assert b"Traceback" not in done.stderr
    assert b"pydantic" not in done.stderr


@pytest.mark.parametrize(
    "command", ["serve", "worker", "mask", "explain", "audit", "compare", "doctor"]
)
def test_help_has_an_example(command):
    assert b"Example:" in run(command, "--help").stdout


def test_help_loads_nothing_heavy():
    heavy = "{'numpy', 'torch'} & set(sys.modules)"
    code = f"import sys, whymask_cli.main, whymask_training.cli; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
