import json
import os
import shutil
import weakref

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.models import install, onnx_file, redness
from tests.support.photos import COFFEE, red_box
from whymask.errors import DeviceError, ModelError, UnknownModelError
from whymask.imaging.photos import Photo
from whymask.masks.refinement import sigmoid
from whymask.models.catalog import Catalog
from whymask.models.loading import linked_graph, runnable_graph
from whymask.runtime import precisions
from whymask.runtime.devices import Runtime
from whymask.runtime.sessions import CPU, Placement, Session
from whymask.settings import Settings


def run_in(precision, model, image):
    derived, got = precisions.derive(onnx.load_from_string(model.SerializeToString()), precision)
    assert got == precision
    return Session(derived, Placement(precision=got)).run({"image": image})


@pytest.mark.parametrize("name", ["absent", "../models/red", "red/"])
def test_a_name_is_never_a_path(catalog, name):
    with pytest.raises(UnknownModelError, match="whymask-small"):
        catalog.model(name)


def test_a_card_of_an_unknown_format_is_refused_by_its_version(tmp_path, models, catalog):
    card = shutil.copytree(models / "red", tmp_path / "next") / "card.json"
    card.write_text(json.dumps(json.loads(card.read_text()) | {"format_version": 7}))
    with pytest.raises(ModelError, match="format_version 7"):
        catalog.from_folder(card.parent)


def test_weights_that_do_not_match_their_card_are_refused(tmp_path, models, catalog):
    folder = shutil.copytree(models / "red", tmp_path / "mixed")
    shutil.copy(models / "bold" / "model.onnx", folder)
    with pytest.raises(ModelError, match="checksum"):
        catalog.from_folder(folder).precision()


@pytest.mark.parametrize("batch", [1, 4])
def test_a_fixed_batch_serves_any_number_of_images(tmp_path, catalog, batch):
    fixed = catalog.from_folder(install(tmp_path, onnx_file(*redness(), (batch, 3, 224, 224))))
    inputs = np.random.default_rng(0).standard_normal((6, 3, 224, 224), np.float32)
    np.testing.assert_allclose(fixed.logits(inputs), catalog.model("red").logits(inputs), atol=1e-5)


def test_saturated_probabilities_give_finite_logits(tmp_path, catalog):
    nodes, weights = redness(gain=300, output="logits")
    graph = onnx_file([*nodes, helper.make_node("Sigmoid", ["logits"], ["out"])], weights)
    logits = catalog.from_folder(install(tmp_path, graph, kind="probabilities")).predict(
        np.asarray(red_box())
    )
    assert np.isfinite(logits).all()
    assert logits.min() < -10 < 10 < logits.max()


def test_cuda_is_refused_or_really_used():
    provider = Runtime("auto", 1).provider
    if provider == CPU:
        with pytest.raises(DeviceError, match="no GPU works"):
            Catalog(Settings(device="cuda")).model("red").precision()
    else:
        assert Catalog(Settings(device="cuda")).model("red").precision() == "fp16"


def test_every_precision_of_the_bundled_file_gives_the_same_mask(catalog):
    model = catalog.model("whymask-small")
    stored = (model.folder / "model.onnx").read_bytes()
    assert len(stored) < 30e6
    inputs = model.card.input.normalise(model.view(Photo(COFFEE).reduced))[None]
    plain = Session(onnx.load_from_string(stored), Placement()).run({"image": inputs})["logits"]
    for precision in ("fp32", "fp16", "int8"):
        found = run_in(precision, onnx.load_from_string(stored), inputs)["logits"]
        assert np.abs(sigmoid(found[0, 0]) - sigmoid(plain[0, 0])).mean() < 0.005


def test_one_image_never_changes_anothers_int8_result(catalog):
    model = catalog.model("whymask-small")
    photo = model.card.input.normalise(model.view(Photo(COFFEE).reduced))
    assert np.array_equal(
        model.logits(np.stack([photo, 9 * photo]))[0], model.logits(photo[None])[0]
    )


def test_a_crowd_gets_the_result_of_a_lone_pass():
    model = Catalog(Settings(threads=2)).model("whymask-small")
    inputs = model.card.input.normalise(model.view(Photo(COFFEE).reduced))[None]
    lone, crowd = (model.open("main", work).run({"image": inputs}) for work in ("mask", "masks"))
    assert np.array_equal(lone["logits"], crowd["logits"])


def test_quantised_weights_come_back_under_their_names():
    weight = np.random.default_rng(0).standard_normal((300, 224), np.float32)
    nodes = [
        helper.make_node("Transpose", ["layer.weight"], ["columns"]),
        helper.make_node("MatMul", ["image", "columns"], ["out"]),
    ]
    model = onnx.load_from_string(onnx_file(nodes, {"layer.weight": weight}))
    precisions.quantise_weights(model)
    assert model.ByteSize() < weight.nbytes / 3
    restored = precisions.float_weights(model)["layer.weight"]
    assert (np.abs(restored - weight).max(1) <= np.abs(weight).max(1) / 253).all()


@pytest.mark.parametrize("after", [[], ["Add"], ["Mul"], ["Add", "Mul"], ["Mul", "Add"]])
def test_int8_products_keep_the_bias_and_gain_that_follow_them(after):
    rng = np.random.default_rng(0)
    weights = {"layer.weight": rng.standard_normal((300, 224), np.float32)}
    nodes = [
        helper.make_node("Conv", ["image", "mix"], ["grey"]),
        helper.make_node("Transpose", ["layer.weight"], ["columns"]),
        helper.make_node("MatMul", ["grey", "columns"], ["step0"]),
    ]
    for step, op in enumerate(after):
        weights[op] = 9 * rng.standard_normal(300, np.float32)
        nodes.append(helper.make_node(op, [f"step{step}", op], [f"step{step + 1}"]))
    nodes.append(helper.make_node("Identity", [f"step{len(after)}"], ["out"]))
    model = onnx.load_from_string(onnx_file(nodes, weights | {"mix": np.ones((1, 3, 1, 1))}))
    precisions.quantise_weights(model)
    inputs = rng.standard_normal((1, 3, 224, 224), np.float32)
    wanted, found = (run_in(precision, model, inputs)["out"] for precision in ("fp32", "int8"))
    assert 0 < np.abs(found - wanted).mean() < 0.05 * wanted.std()


def test_a_new_model_takes_over_the_bundled_name_at_once(tmp_path, models):
    catalog = Catalog(Settings(models=tmp_path))
    assert catalog.model().folder.parent != tmp_path
    shutil.copytree(models / "red", tmp_path / "whymask-small")
    assert catalog.model().folder.parent == tmp_path


def test_a_model_in_a_folder_is_kept_until_its_card_is_written(tmp_path, catalog):
    folder = install(tmp_path / "mine", onnx_file(*redness()))
    first = catalog.model_in(folder)
    assert catalog.model_in(folder) is first
    os.utime(folder / "card.json", (0, 0))
    assert catalog.model_in(folder) is not first


def test_models_used_longest_ago_are_unloaded_but_never_the_default(tmp_path):
    nodes, weights = redness(output="found")
    nodes += [
        helper.make_node("ReduceMax", ["ballast"], ["zero"]),
        helper.make_node("Add", ["found", "zero"], ["out"]),
    ]
    for name in "abcd":
        install(tmp_path / name, onnx_file(nodes, weights | {"ballast": np.zeros(250_000)}))
    catalog = Catalog(Settings(models=tmp_path, default_model="a", loaded_models_mb=3, threads=1))
    for name in "abcbdd":
        if name == "c":
            unloaded = weakref.ref(catalog.model(name))
        catalog.model(name).predict(np.asarray(red_box()))
    assert list(catalog.loaded) == ["a", "d"]
    assert unloaded() is None
    assert catalog.model("c").predict(np.asarray(red_box())).max() > 0


def test_fused_attention_and_upsampling_change_nothing(catalog):
    model = catalog.model("whymask-small")
    graph, _ = runnable_graph(model.folder, model.card, "main", Placement())
    operators = [node.op_type for node in graph.graph.node]
    assert "MultiHeadAttention" in operators
    assert "Softmax" not in operators
    assert operators.count("Resize") <= 1
    inputs = model.card.input.normalise(model.view(Photo(COFFEE).reduced))[None]
    plain = run_in("fp32", linked_graph(model.folder, model.card, "main"), inputs)["logits"]
    np.testing.assert_allclose(model.logits(inputs, explaining=True), plain[0], atol=1e-3)
