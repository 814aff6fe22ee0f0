import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.models import MEAN, STD, onnx_file, redness
from tests.support.photos import red_box
from whymask.errors import ModelError
from whymask.models.catalog import BUNDLED
from whymask_training import cli
from whymask_training.importing import import_model

NODES, WEIGHTS = redness(gain=20, output="logits")
SIGMOID = helper.make_node("Sigmoid", ["logits"], ["out"])
OPEN_SHAPE = ("batch", 3, "height", "width")


def imported(tmp_path, graph, **options):
    (tmp_path / "theirs.onnx").write_bytes(graph)
    return import_model(tmp_path / "theirs.onnx", tmp_path / "theirs", **options)


def test_logits_are_read_before_a_sigmoid(tmp_path, catalog):
    graph = onnx_file([*NODES, SIGMOID], WEIGHTS, (1, 3, 224, 224), ("out", "bent"))
    assert imported(tmp_path, graph, mean=MEAN, std=STD).output.kind == "logits"
    pixels = np.asarray(red_box())
    found = catalog.from_folder(tmp_path / "theirs").predict(pixels)
    np.testing.assert_allclose(found, 20 * catalog.model("red").predict(pixels), atol=1e-3)


def test_a_replaced_model_leaves_none_of_its_graphs(tmp_path):
    shutil.copytree(BUNDLED / "whymask-small", tmp_path / "theirs")
    imported(tmp_path, onnx_file([*NODES, SIGMOID], WEIGHTS), preset="u2net")
    assert {file.name for file in (tmp_path / "theirs").iterdir()} == {"card.json", "model.onnx"}


def test_the_graphs_own_size_beats_the_presets(tmp_path):
    for shape, size in (((1, 3, 48, 64), (64, 48)), (OPEN_SHAPE, (320, 320))):
        card = imported(tmp_path, onnx_file([*NODES, SIGMOID], WEIGHTS, shape), preset="u2net")
        assert card.input.size == size


def test_probabilities_must_be_declared_where_the_graph_hides_them(tmp_path):
    nodes = [*NODES, SIGMOID, helper.make_node("Relu", ["out"], ["last"])]
    graph = onnx_file(nodes, WEIGHTS, outputs=["last"])
    with pytest.raises(ModelError, match="--kind"):
        imported(tmp_path, graph, preset="u2net")
    assert imported(tmp_path, graph, preset="u2net", kind="probabilities").output.name == "last"


@pytest.mark.parametrize(
    ("graph", "options", "words"),
    [
        (b"version https://git-lfs", {}, "not a complete ONNX file"),
        (onnx_file(*redness()), {"output": "mask"}, "It has: out"),
        (onnx_file(*redness()), {"preset": None}, "--preset"),
        (onnx_file(*redness()), {"kind": "probabilities"}, "not probabilities"),
        (onnx_file(*redness(), (1, 224, 224, 3)), {}, r"\[1, 224, 224, 3\]"),
        (onnx_file([helper.make_node("Relu", ["image"], ["out"])], {}), {}, "with --class"),
        (
            onnx_file([helper.make_node("Neg", ["image"], ["out"])], {}),
            {"class_index": 3},
            "0 to 2",
        ),
        (onnx_file(*redness()), {"class_index": 0}, "Leave out --class"),
        (
            onnx_file([helper.make_node("Transpose", ["image"], ["out"], perm=[0, 2, 3, 1])], {}),
            {"class_index": 1},
            r"not \(batch, class",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_does_not_fit_says_why(tmp_path, graph, options, words):
    with pytest.raises(ModelError, match=words):
        imported(tmp_path, graph, **{"preset": "u2net"} | options)
    assert not (tmp_path / "theirs").exists()


def test_the_command_needs_no_torch_and_replaces_nothing_unasked(tmp_path, monkeypatch):
    monkeypatch.setenv("WHYMASK_MODELS", str(tmp_path))
    (tmp_path / "theirs.onnx").write_bytes(onnx_file(*redness()))
    code = "import sys; sys.modules['torch'] = None; from whymask_training.cli import main; main()"
    command = [
        sys.executable,
        "-c",
        code,
        "import",
        tmp_path / "theirs.onnx",
        "--preset=u2net",
        "--name=a",
    ]
    first, second = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert first.stdout == f"{tmp_path / 'a'}\n"
    assert "--replace" in second.stderr


def test_the_command_takes_a_class(tmp_path, catalog, monkeypatch):
    monkeypatch.setenv("WHYMASK_MODELS", str(tmp_path))
    (tmp_path / "a.onnx").write_bytes(onnx_file([helper.make_node("Neg", ["image"], ["out"])], {}))
    flags = "--preset=u2net", "--size", "224", "224", "--class=2", "--name=a"
    cli.commands()(["import", str(tmp_path / "a.onnx"), *flags])
    blue = np.zeros((1, 3, 224, 224), np.float32)
    blue[:, 2] = 1
    logits = catalog.from_folder(tmp_path / "a").logits(blue)
    np.testing.assert_allclose(logits, -1 - np.log(2), atol=1e-3)


def test_grey_levels_are_not_taken_for_logits(tmp_path):
    nodes = [*NODES, SIGMOID, helper.make_node("Mul", ["out", "white"], ["last"])]
    with pytest.raises(ModelError, match="unlike logits"):
        imported(
            tmp_path, onnx_file(nodes, WEIGHTS | {"white": 255}, outputs=["last"]), preset="u2net"
        )


def test_a_graph_as_optimisers_write_it_serves_masks(tmp_path, catalog):
    gelu = helper.make_node("Gelu", ["logits"], ["out"], domain="com.microsoft")
    model = onnx.load_from_string(onnx_file([gelu, *reversed(NODES)], WEIGHTS))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    imported(tmp_path, model.SerializeToString(), mean=MEAN, std=STD, kind="logits")
    pixels = np.asarray(red_box())
    found = catalog.from_folder(tmp_path / "theirs").predict(pixels)
    assert np.array_equal(found > 1, 20 * catalog.model("red").predict(pixels) > 1.14)


@pytest.mark.parametrize("brightest", [40, 200])
def test_the_u2net_preset_divides_by_the_photos_brightest_value(tmp_path, catalog, brightest):
    imported(tmp_path, onnx_file([*NODES, SIGMOID], WEIGHTS, OPEN_SHAPE), preset="u2net")
    model = catalog.from_folder(tmp_path / "theirs")
    dim = np.random.default_rng(0).integers(brightest + 1, size=(320, 320, 3), dtype=np.uint8)
    wanted = (dim / brightest - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    found = model.card.input.normalise(model.view(dim))
    np.testing.assert_allclose(found.transpose(1, 2, 0), wanted, atol=0.009)
    assert np.isfinite(model.predict(0 * dim)).all()


@pytest.mark.parametrize("preset", ["isnet", "birefnet"])
def test_the_other_presets_divide_by_255(tmp_path, preset):
    feed = imported(tmp_path, onnx_file([*NODES, SIGMOID], WEIGHTS), preset=preset).input
    assert (feed.view(np.full((9, 9, 3), 40, np.uint8)).max(), feed.scale) == (40, 1 / 255)


@pytest.mark.parametrize(
    ("ending", "opset", "kind"),
    [
        ([], 11, None),
        ([], 18, None),
        (["Softmax"], 13, None),
        (["LogSoftmax"], 18, None),
        (["Softmax", "Relu"], 18, "probabilities"),
        (["Sigmoid"], 18, None),
    ],
)
def test_one_class_is_read_as_log_odds_against_the_rest(tmp_path, catalog, ending, opset, kind):
    """The three classes' logits are the input's channels. Its names clash with whymask's own."""
    names, nodes = ["own", "logits", "maps"], [helper.make_node("Identity", ["image"], ["own"])]
    for op, source, result in zip(ending, names, names[1:], strict=False):
        nodes.append(helper.make_node(op, [source], [result], **{"axis": 1} if "max" in op else {}))
    graph = onnx_file(nodes, {}, outputs=nodes[-1].output, opset=opset)
    imported(tmp_path, graph, mean=MEAN, std=STD, class_index=1, kind=kind)
    inputs = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    rest = 0 if ending == ["Sigmoid"] else np.logaddexp(inputs[:, 0], inputs[:, 2])
    found = catalog.from_folder(tmp_path / "theirs").logits(inputs)
    np.testing.assert_allclose(found, inputs[:, 1] - rest, atol=1e-3)
