import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from tests.support.models import install, onnx_file, redness
from tests.support.sketches import assert_faint_changes_are_sketched_exactly
from whymask.errors import ModelError
from whymask.models.cards import BUNDLED, Graph, checksum, read_card, read_graph
from whymask.runtime import precisions

STORED = Path(__file__).parents[2] / "stored" / "2" / "models"
RNG = np.random.default_rng(0)
WEIGHTS = {"layer.weight": RNG.standard_normal((300, 224)), "layer.bias": RNG.standard_normal(300)}
ROWS = RNG.standard_normal((5, 224), np.float32)
LINEAR_LAYERS = [
    [helper.make_node("Gemm", ["rows", *WEIGHTS], ["out"], transB=1)],
    [
        helper.make_node("Transpose", ["layer.weight"], ["turned"]),
        helper.make_node("Identity", ["turned"], ["columns"]),
        helper.make_node("Gemm", ["rows", "columns", "layer.bias"], ["out"]),
    ],
]


def weightless(nodes):
    inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ("rows", *WEIGHTS)]
    out = helper.make_tensor_value_info("out", TensorProto.FLOAT, None)
    graph, opsets = helper.make_graph(nodes, "linear", inputs, [out]), [helper.make_opsetid("", 18)]
    return helper.make_model_gen_version(graph, opset_imports=opsets).SerializeToString()


def with_unused_weights():
    nodes, weights = redness()
    model = onnx.load_from_string(onnx_file(nodes, weights | WEIGHTS))
    precisions.quantise_weights(model)
    return model.SerializeToString()


def borrow(folder, lender):
    card = read_card(folder)
    card.graphs["weights"] = (
        read_card(lender).graph("weights").model_copy(update={"model": lender.name})
    )
    card.write(folder)
    return card


@pytest.mark.parametrize("nodes", LINEAR_LAYERS)
def test_a_weightless_graph_gets_a_neighbours_weights_and_int8_products(tmp_path, catalog, nodes):
    folder = install(tmp_path / "borrower", onnx_file(*redness()), prompted=weightless(nodes))
    borrow(folder, install(tmp_path / "lender", with_unused_weights()))
    model, wanted = catalog.from_folder(folder), ROWS @ WEIGHTS["layer.weight"].T
    assert model.has("prompted")
    assert model.open("prompted", "mask").precision == "int8"
    gap = model.run("prompted", rows=ROWS)["out"] - wanted - WEIGHTS["layer.bias"]
    assert np.abs(gap).mean() < 0.02 * wanted.std()


def test_a_role_that_the_card_lacks_is_named(catalog):
    assert not catalog.model("red").has("prompted")
    with pytest.raises(ModelError, match="'red' lists no prompted graph"):
        catalog.model("red").run("prompted")


def test_a_model_that_takes_a_bundled_name_does_not_hide_the_bundled_weights(tmp_path):
    folder = install(tmp_path / "borrower", onnx_file(*redness()))
    card = borrow(folder, BUNDLED / "whymask-small")
    install(tmp_path / "whymask-small", onnx_file(*redness()))
    assert read_graph(folder, card) == (BUNDLED / "whymask-small/model.onnx").read_bytes()


def test_shared_weights_that_changed_are_refused(tmp_path):
    folder = install(tmp_path / "borrower", onnx_file(*redness()))
    card = borrow(folder, install(tmp_path / "lender", with_unused_weights()))
    install(tmp_path / "lender", onnx_file(*redness()))
    with pytest.raises(ModelError, match=r"shares the model\.onnx of 'lender'"):
        read_graph(folder, card)


@pytest.mark.parametrize("place", [{"file": "../a.onnx"}, {"file": "a.onnx", "model": ".."}])
def test_a_card_names_no_path(place):
    with pytest.raises(ValueError, match="pattern"):
        Graph(sha256="", **place)


def test_a_replaced_model_leaves_no_graphs_behind(tmp_path):
    graph = onnx_file(*redness())
    install(tmp_path, graph, prompted=graph)
    install(tmp_path, graph)
    assert {path.name for path in tmp_path.iterdir()} == {"card.json", "model.onnx"}


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("0.25", "0.5", True),
        ("224", "112", True),
        ('"rgb"', '"bgr"', True),
        ('"logits"', '"probabilities"', True),
        ('"out"', '"sum"', True),
        ('"sha256": "', '"sha256": "0', True),
        ('"edges"', '"none"', False),
        ('"scores": {}', json.dumps({"scores": {"mine": {"mae": 0.1}}})[1:-1], False),
    ],
)
def test_the_fingerprint_follows_what_affects_an_explanation(tmp_path, models, old, new, matters):
    card = shutil.copytree(models / "red", tmp_path / "copy") / "card.json"
    assert old in card.read_text()
    card.write_text(card.read_text().replace(old, new))
    assert (read_card(card.parent).fingerprint != read_card(models / "red").fingerprint) == matters


def test_a_format_1_folder_opens_with_its_sketch_graphs(tmp_path, catalog):
    folder = shutil.copytree(BUNDLED / "whymask-small", tmp_path / "old")
    card = read_card(folder)
    sketch = onnx.load(folder / card.graph("sketch").file)
    (last,) = (node for node in sketch.graph.node if node.output == [sketch.graph.output[0].name])
    last.output[0] = sketch.graph.output[0].name = "falls"
    onnx.save(sketch, folder / "sketch.onnx")
    (folder / card.graph("gradients").file).rename(folder / "slopes.onnx")
    checksums = {n: checksum((folder / n).read_bytes()) for n in ("slopes.onnx", "sketch.onnx")}
    fields = card.model_dump(mode="json", exclude={"graphs", "patch", "refine"})
    del fields["input"]["brighten"]
    fields |= {"format_version": 1, "sha256": card.sha256}
    fields["sketch"] = {"patch": card.patch, "sha256": checksums}
    (folder / "card.json").write_text(json.dumps(fields))

    old = catalog.from_folder(folder)
    assert (old.card.recipe, old.card.scores, old.card.refine) == (
        card.recipe,
        card.scores,
        "edges",
    )
    assert_faint_changes_are_sketched_exactly(old)
    old.card.write(folder)
    assert read_card(folder) == old.card


def test_stored_format_2_folders_open(catalog):
    lender, borrower = (catalog.from_folder(STORED / name) for name in ("tiny", "tiny-wide"))
    red = np.full((9, 9, 3), (255, 0, 0), np.uint8)
    assert (lender.card.refine, borrower.card.refine) == ("edges", "none")
    assert (lender.predict(red).shape, borrower.predict(red // 2).shape) == ((8, 8), (16, 16))
    assert borrower.predict(red // 2)[8, 8] == pytest.approx(lender.predict(red)[4, 4], abs=0.01)
    assert borrower.fingerprint.startswith("b753bd0a3f587cc7")

    glancing = catalog.from_folder(STORED / "tiny-glancing")
    feed = glancing.card.glance
    (found,) = glancing.run("glance", image=feed.normalise(feed.view(red))[None]).values()
    np.testing.assert_allclose(found.squeeze(), lender.predict(red), atol=0.01)
