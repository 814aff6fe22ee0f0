import csv
import itertools
import json
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

import whymask
from tests.support.models import install, onnx_file, redness
from tests.support.photos import COFFEE, gap, write_dataset
from tests.support.processes import BIN, free_port
from whymask.errors import DataError, ModelError
from whymask.evaluation.datasets import find_pairs
from whymask.imaging.geometry import resize
from whymask.imaging.photos import Photo
from whymask.models.cards import read_card
from whymask_training import cli, exporting, history, recipes, splits
from whymask_training.checkpoints import Checkpoint, RunState
from whymask_training.examples import Examples, far_view
from whymask_training.hardware import Hardware
from whymask_training.optimisers import Optimiser, rate_share
from whymask_training.training import Run

CPU = Hardware(torch.device("cpu"), bf16=False, rank=0, processes=1)
RECIPE = """
extends = "default"
start_from = "tiny"
size = 32
network = {backbone = "test_vit", width = 0.5}
[[phases]]
steps = 4
batch = 4
rate = 3e-3
backbone_rate = 1e-3
frozen_blocks = 1
averaged = 0.75
[[phases]]
epochs = 2
batch = 4
optimiser = "sgd"
rate = 1e-2
backbone_rate = 1e-3
"""
MATTING = """
extends = "matting"
size = 48
network = {widths = [4, 4, 4, 4]}
composites = {scenes = 3, coarse_model = "chooser", coarse_sizes = [32]}
"""


@pytest.fixture(scope="module")
def no_sketch_graphs():
    """They take most of an export's time, and test_architectures.py covers them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("whymask_training.sketches.can_sketch", lambda _: False)
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory, no_sketch_graphs):
    """A data set, a recipe, and the untrained model that the recipe starts from."""
    home = write_dataset(tmp_path_factory.mktemp("training") / "discs").parent
    (home / "tiny.toml").write_text(RECIPE)
    recipe = recipes.load(str(home / "tiny.toml"))
    torch.manual_seed(0)
    weights = recipe.network.build(recipe.size, pretrained=False).state_dict()
    Checkpoint(RunState(recipe=recipe, data="nothing", images=0), weights, {}).save(home)
    exporting.export(home, home / "models/tiny", terms="For tests.")
    return home


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("WHYMASK_MODELS", str(home / "models"))


def command(*arguments):
    cli.commands()(list(map(str, arguments)))


def train(home, folder, steps=None, hardware=CPU, **changes):
    training, validation = splits.split(find_pairs(home / "discs"), 1)
    recipe = recipes.load("tiny.toml", **changes).scheduled(len(training))
    run = Run(folder, RunState(recipe=recipe, data="discs", images=len(training)), hardware)
    return list(itertools.islice(run.train(training, validation), steps))


def test_train_export_evaluate(home, tmp_path):
    command("train", "tiny.toml", "discs", "-o", tmp_path, "--steps", 80)
    command("export", tmp_path, "--name", "discs-model")
    command(
        "evaluate",
        "discs-model",
        "tiny",
        "discs/masks",
        "--data",
        "discs",
        "-o",
        tmp_path,
        "--record",
    )
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["discs/masks"]["max_f_pooled"] == pytest.approx(1)
    assert scores["discs-model"]["max_f_pooled"] > 0.9
    assert scores["discs-model"]["mae"] < 0.1 < scores["tiny"]["mae"]
    assert {path.name for path in tmp_path.glob("*.png")} == {"pr.png", "f.png", "trimap.png"}
    card = json.loads((home / "models/discs-model/card.json").read_text())
    assert card["scores"]["discs"]["mae"] == scores["discs-model"]["mae"]
    assert card["terms"] == "For tests."


def test_a_run_keeps_a_history_and_says_whether_it_helped(tmp_path, caplog):
    caplog.set_level("INFO")
    command("train", "tiny.toml", "discs", "-o", tmp_path, "--steps", 60)
    rows = list(csv.DictReader((tmp_path / "history.csv").read_text().splitlines()))
    assert [row["step"] for row in rows] == ["0", "24", "50", "60"]
    assert float(rows[0]["mae"]) > float(rows[-1]["mae"])
    assert float(rows[1]["loss"]) > float(rows[-1]["loss"])
    assert caplog.messages[-1].startswith("Training helped")


@pytest.mark.parametrize(("after", "words"), [(0.8, "worse"), (0.901, "no clear difference")])
def test_a_run_that_did_not_help_says_so(after, words):
    start, end = ({"max_f_pooled": f, "mae": 0.1, "images": 9} for f in (0.9, after))
    scores = {"starting_scores": start, "validation": end}
    state = RunState(recipe=recipes.load("finetune"), data="mine", images=9, **scores)
    assert words in history.verdict(state)


def test_a_run_can_start_from_the_mean_of_two_models(home, tmp_path):
    train(home, tmp_path / "other")
    exporting.export(tmp_path / "other", home / "models/other")
    starts = []
    for changes in ({}, {"start_from": "other"}, {"average_with": "other"}):
        state = RunState(recipe=recipes.load("tiny.toml", **changes), data="discs", images=9)
        starts.append(Run(tmp_path, state, CPU).network.state_dict()["heads.0.0.weight"])
    assert not starts[0].equal(starts[1])
    torch.testing.assert_close(starts[2], (starts[0] + starts[1]) / 2)


def test_an_imported_model_is_no_start_for_training(home, tmp_path):
    install(home / "models/foreign", onnx_file(*redness()))
    with pytest.raises(ModelError, match="'foreign' was imported"):
        command("train", "tiny.toml", "discs", "-o", tmp_path, "--start-from", "foreign")


def test_training_honours_the_pixel_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYMASK_MAX_MEGAPIXELS", "0.001")
    with pytest.raises(DataError, match="megapixels"):
        command("train", "tiny.toml", "discs", "-o", tmp_path)


def test_a_checkpoint_from_before_prompts_resumes_without_them():
    wanted = RunState(recipe=recipes.load("finetune"), data="mine", images=9)
    fields = wanted.model_dump()
    old = fields["recipe"]
    del old["refine"], old["network"]["prompts"], old["augment"]["prompted"]
    resumed = RunState.model_validate(fields | {"step": 5}).continued_by(wanted)
    assert (resumed.step, resumed.recipe.takes_prompts) == (5, False)


def test_prompts_and_matting_train_export_and_reach_a_resized_model(home, tmp_path):
    prompted = RECIPE.replace("0.5}", "0.5, prompts = true}\naugment = {prompted = 0.7}")
    (home / "prompted.toml").write_text(prompted.replace("steps = 4", "steps = 4\nsize = [32, 48]"))
    command("train", "prompted.toml", "discs", "-o", tmp_path / "model", "--steps", 30)
    command("export", tmp_path / "model", "--name", "chooser")
    (home / "matting.toml").write_text(MATTING)
    command(
        "train", "matting.toml", "discs", "-o", tmp_path / "matting", "--steps", 3, "--batch", 2
    )
    command("export", tmp_path / "matting", "--name", "chooser", "--replace", "--terms", "CC0")
    command("resize", "chooser", "--size", 64, "--name", "closer")
    card = read_card(home / "models/closer")
    assert card.terms.endswith("CC0")
    assert (card.glance.size, card.graph("glance").model) == ((32, 32), "chooser")
    for source in ("chooser", "closer"):
        with pytest.raises(ModelError, match="needs the files of chooser"):
            command("resize", source, "--size", 48, "--name", "chooser", "--replace")

    assert sorted(path.name for path in (home / "models/closer").iterdir()) == [
        "card.json",
        "model.onnx",
        "prompted.onnx",
    ]
    closer, photo = whymask.Masker(model="closer"), home / "discs/images/0.jpg"
    matted, plain = closer.mask(photo).values, closer.mask(photo, refine="none").values
    assert 0 < gap(matted, plain) < 40
    assert gap(closer.mask(photo, refine="none", drop=[(25, 22)]).values, plain) > 0
    command(
        "train",
        "prompted.toml",
        "discs",
        "-o",
        tmp_path / "tuned",
        "--start-from",
        "closer",
        "--size",
        64,
        "--steps",
        2,
    )
    assert Checkpoint.load(tmp_path / "tuned").state.step == 2


def test_a_missing_map_is_an_error_not_a_skipped_photo(home, tmp_path):
    maps = shutil.copytree(home / "discs/masks", tmp_path / "maps")
    (maps / "3.png").unlink()
    with pytest.raises(DataError, match=r"3\.jpg: no map"):
        command("evaluate", maps, "--data", "discs")


@pytest.mark.parametrize("stop", [2, 4, 7])
def test_a_stopped_run_resumes_as_if_it_had_not_stopped(home, tmp_path, monkeypatch, stop):
    whole = train(home, tmp_path / "whole")
    monkeypatch.setattr("whymask_training.training.CHECKPOINT_INTERVAL_S", 0)
    assert train(home, tmp_path / "cut", stop) + train(home, tmp_path / "cut") == pytest.approx(
        whole
    )
    with pytest.raises(DataError, match="differs in: seed"):
        train(home, tmp_path / "cut", seed=5)


def test_a_run_is_not_resumed_on_corrected_masks(home, tmp_path):
    data = shutil.copytree(home / "discs", tmp_path / "discs")
    again = "train", "tiny.toml", data, "-o", tmp_path / "run", "--steps", 2
    command(*again)
    for mask in (data / "masks").iterdir():
        Image.open(mask).rotate(180).save(mask)
    with pytest.raises(DataError, match="differs in: photos or masks"):
        command(*again)


def test_a_size_that_the_patches_do_not_divide_is_refused(tmp_path):
    with pytest.raises(DataError, match="Use 48"):
        command("train", "tiny.toml", "discs", "-o", tmp_path, "--size", 40)


def test_bf16_learns_too(home, tmp_path):
    losses = train(home, tmp_path, hardware=replace(CPU, bf16=True))
    assert losses == pytest.approx(train(home, tmp_path / "fp32"), rel=0.1)


def test_two_processes_learn_what_one_does(home, tmp_path):
    command("train", "tiny.toml", "discs", "-o", tmp_path / "one")
    launch = (
        BIN / "torchrun",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    )
    arguments = (
        "--no-python",
        BIN / "whymask-model",
        "train",
        "tiny.toml",
        "discs",
        "-o",
        tmp_path / "two",
    )
    subprocess.run([*launch, *arguments], check=True, capture_output=True)
    start, one, two = (
        Checkpoint.load(folder).weights["heads.0.0.weight"]
        for folder in (home, tmp_path / "one", tmp_path / "two")
    )
    assert (one - two).norm() < 0.2 * (one - start).norm()


def test_the_bundled_model_is_the_start_of_fine_tuning(tmp_path, catalog):
    recipe, model = recipes.load("finetune"), catalog.model("whymask-small")
    network = Run(tmp_path, RunState(recipe=recipe, data="mine", images=9), CPU).network
    inputs = recipe.preprocessing(224).normalise(resize(Photo(COFFEE).reduced, (224, 224)))[None]
    with torch.no_grad():
        logits = network(torch.from_numpy(inputs))[0][:, 0]
    np.testing.assert_allclose(logits, model.logits(inputs, explaining=True), atol=0.01)


def test_repeats_and_test_photos_stay_out_of_the_split(tmp_path):
    write_dataset(tmp_path)
    shutil.copy(tmp_path / "images/1.jpg", tmp_path / "images/2.jpg")
    training, validation = splits.split(find_pairs(tmp_path), 300, [tmp_path / "images/0.jpg"])
    assert (len(training), len(validation)) == (9, 1)
    assert len({pair.image.read_bytes() for pair in training + validation}) == 10


def test_augmented_truth_stays_on_its_object(home):
    recipe = recipes.load("default", augment={"shrink": 0.5, "empty_share": 0.3})
    examples, empty = Examples(find_pairs(home / "discs"), recipe), 0
    for index in range(60):
        (truth,), image = examples[index, 48]
        empty += not truth.any()
        assert not truth.any() or ((image[0] - image[1] > 1.7) == (truth > 0.5)).mean() > 0.95
    assert 5 < empty < 30


@pytest.mark.parametrize("seed", range(8))
def test_a_far_view_adds_background_but_no_second_object(seed):
    truth = np.zeros((60, 80), np.uint8)
    truth[10:30, 25:70] = 255
    image, wider = far_view(np.dstack([truth] * 3), truth, np.random.default_rng(seed))
    assert wider.size > truth.size
    assert wider.sum() == truth.sum()
    np.testing.assert_array_equal(image[..., 0], wider)


@pytest.mark.parametrize(("favoured", "wanted"), [(False, 1 / 3), (True, 2.5 / 4.5)])
def test_intricate_objects_come_up_more_often(tmp_path, favoured, wanted):
    for name, height in {"block": 100, "slab": 101, "wire": 3}.items():
        truth = Image.new("L", (224, 224))
        truth.paste(255, (50, 50, 170, 50 + height))
        for folder in ("images", "masks"):
            (tmp_path / folder).mkdir(exist_ok=True)
            truth.save(tmp_path / folder / f"{name}.png")
    plain = {"crop": 1, "empty_share": 0}
    recipe = recipes.load("default", favour_intricate=favoured, augment=plain)
    examples = Examples(find_pairs(tmp_path), recipe)
    wires = [examples[index, 32][0].mean() < 0.1 for index in range(150)]
    assert np.mean(wires) == pytest.approx(wanted, abs=0.05)


@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_a_phase_can_end_with_the_mean_of_its_last_weights(kind):
    def weights(averaged):
        torch.manual_seed(0)
        layer, fields = torch.nn.Linear(3, 3), {"steps": 8, "batch": 1, "backbone_rate": 0}
        phase = recipes.Phase(**fields, rate=1, optimiser=kind, averaged=averaged)
        optimiser = Optimiser(layer, phase)
        for step in range(phase.steps):
            layer(torch.randn(3)).square().sum().backward()
            optimiser.step(step)
            yield layer.weight.detach().clone()

    plain, averaged = (torch.stack(list(weights(share))) for share in (0, 0.5))
    torch.testing.assert_close(averaged[:-1], plain[:-1])
    torch.testing.assert_close(averaged[-1], plain[4:].mean(0))


def test_poolnets_rate_drops_tenfold_at_epoch_15():
    (phase,) = recipes.load("poolnet-resnet50").scheduled(images=100).phases
    assert [rate_share(phase, step) for step in (0, 149, 150, 239)] == pytest.approx(
        [1, 1, 0.1, 0.1]
    )
