"""From a checkpoint to a model folder, and from a model to one of another input size."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from whymask.errors import ModelError
from whymask.imaging.geometry import Floats
from whymask.masks.guides import CELL, STRIDE
from whymask.masks.prompts import Prompts
from whymask.models.cards import Card, Output, Role, read_card, read_graph, write_model
from whymask.runtime import precisions
from whymask.runtime.sessions import Placement, Session
from whymask_training import sketches, tracing
from whymask_training.checkpoints import Checkpoint
from whymask_training.recipes import Recipe
from whymask_training.weights import load_weights, rebuilt

log = logging.getLogger(__name__)
OUTPUT = "logits"
PARITY_BATCHES = (1, 3)
PARITY_TOLERANCE = 1e-3
"""Of the output's range, or of 1 if that is smaller."""

Inputs = Callable[[int], dict[str, Floats]]
"""Made-up inputs by name, for a batch of this size."""


class Prediction(nn.Module):
    """A network without its side outputs."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, *inputs: Tensor) -> Tensor:
        prediction: Tensor = self.network(*inputs)[0]
        return prediction


def images(size: int, batch: int) -> dict[str, Floats]:
    return {
        "image": np.random.default_rng(batch).standard_normal((batch, 3, size, size), np.float32)
    }


def _prompted_images(size: int, batch: int) -> dict[str, Floats]:
    maps = Prompts((1, 1, 7, 8), [(3, 3)], [(6, 5)]).maps((9, 9), (size, size))
    return images(size, batch) | {"prompts": np.stack([maps] * batch)}


def _tiles(batch: int) -> dict[str, Floats]:
    rng = np.random.default_rng(batch)
    height, width = STRIDE * (batch + 1), STRIDE * (batch + 3)
    return {
        "image": rng.random((batch, 3, height, width), np.float32),
        "logits": 3 * rng.standard_normal((batch, 1, height, width), np.float32),
        "guides": rng.random((batch, 7, height // CELL, width // CELL), np.float32),
    }


def _tensors(arrays: dict[str, Floats]) -> dict[str, Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def to_onnx(network: nn.Module, size: int) -> bytes:
    """With int8 weights under their PyTorch names, also those that only other graphs use."""
    tracing.unfuse(network)
    model = tracing.trace(
        network,
        [torch.zeros(2, 3, size, size)],
        input_names=["image"],
        output_names=[OUTPUT],
        dynamic_shapes=({0: "batch"},),
    )
    stored = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.extend(
        numpy_helper.from_array(weight.detach().numpy(), name)
        for name, weight in network.named_parameters()
        if name not in stored
    )
    precisions.quantise_weights(model)
    return bytes(model.SerializeToString())


def sketch_graphs(network: nn.Module, size: int) -> dict[Role, bytes]:
    """The graphs hold no weights, so they depend on the architecture alone."""
    gradients, sketch = sketches.Gradients(network), sketches.Sketch(network)
    image = torch.zeros(1, 3, size, size)
    photo = {"image": image, "target": torch.zeros_like(network(image)[0][0, 0])}
    state = {f"state.{n}": part.contiguous() for n, part in enumerate(gradients(**photo))}
    side = sketches.patch_side(network)
    windows = {"changes": torch.zeros(3, 4, 3 * side**2), "patches": torch.arange(4).repeat(3, 1)}
    return {
        "gradients": tracing.trace_weightless(gradients, photo, list(state)),
        "sketch": tracing.trace_weightless(sketch, windows | state, ["drops"], [(0, 1)] * 2),
    }


def check_parity(network: nn.Module, graph: bytes, inputs: Inputs, weights: bytes = b"") -> None:
    """Raise unless the graph that is served as fp32 computes what `network` does."""
    model = onnx.load_from_string(graph)
    if weights:
        precisions.link(model.graph, onnx.load_from_string(weights).graph)
    output = model.graph.output[0].name
    session = Session(
        precisions.derive(model, "fp32")[0], Placement(threads=torch.get_num_threads())
    )
    for batch in PARITY_BATCHES:
        arrays = inputs(batch)
        with torch.no_grad():
            wanted = network(*_tensors(arrays).values())[0].numpy()
        gap = np.abs(session.run(arrays)[output] - wanted).max()
        if not gap <= PARITY_TOLERANCE * max(1, np.ptp(wanted)):
            raise ModelError(f"ONNX and PyTorch differ by {gap:.3g} in a batch of {batch}.")
        log.info("ONNX matches PyTorch to %.1e in a batch of %d", gap, batch)


def _weightless(network: nn.Module, inputs: Inputs, weights: bytes) -> bytes:
    example = _tensors(inputs(2))
    graph = tracing.trace_weightless(Prediction(network), example, [OUTPUT], [[0]] * len(example))
    check_parity(network, graph, inputs, weights)
    return graph


def _write(
    folder: Path, card: Card, recipe: Recipe, network: nn.Module, main: bytes, weights: bytes
) -> None:
    """The main graph, and the others that this network can have."""
    size = card.input.size[0]
    graphs: dict[Role, bytes] = {"main": main}
    if recipe.takes_prompts:
        graphs["prompted"] = _weightless(network, partial(_prompted_images, size), weights)
    if sketches.can_sketch(network):
        card.patch = sketches.patch_side(network)
        graphs |= sketch_graphs(network, size)
    write_model(folder, card, graphs)


def _add_matting(network: nn.Module, folder: Path, terms: str) -> Card:
    card, example = read_card(folder), _tensors(_tiles(2))
    free = dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC)
    graph = tracing.trace(
        network,
        list(example.values()),
        input_names=list(example),
        output_names=["alpha"],
        dynamic_shapes=[free] * len(example),
    ).SerializeToString()
    check_parity(network, graph, _tiles)
    card.refine, card.scores, card.terms = "matte", {}, f"{card.terms} {terms}".strip()
    write_model(folder, card, {"matting": graph})
    return card


def export(run: Path, folder: Path, terms: str = "") -> Card:
    """A matting network joins the model that `folder` holds. Any other makes a model of its own."""
    checkpoint = Checkpoint.load(run)
    state, recipe = checkpoint.state, checkpoint.state.recipe
    if state.step < recipe.steps:
        log.warning("The run is unfinished, at step %d of %d", state.step, recipe.steps)
    network = recipe.network.build(recipe.size, pretrained=False)
    network.load_state_dict(checkpoint.weights)
    if recipe.composites:
        return _add_matting(network, folder, terms)
    card = Card(
        name=folder.resolve().name,
        description=recipe.description,
        input=recipe.preprocessing(recipe.size),
        output=Output(name=OUTPUT, kind="logits"),
        refine=recipe.refine,
        training_data=f"{state.images} images of {state.data}",
        terms=f"{state.terms} {terms}".strip(),
        recipe=recipe.model_dump(mode="json", exclude_none=True),
    )
    graph = to_onnx(network, recipe.size)
    load_weights(network, graph)
    check_parity(network, graph, partial(images, recipe.size))
    _write(folder, card, recipe, network, graph, graph)
    return card


def resize(source: Path, folder: Path, size: int, description: str) -> Card:
    """A model that sees photos at `size`, with the weights and matting network of `source`.

    A larger one also keeps the smaller main graph, for its glance.
    """
    (recipe, network), card = rebuilt(source), read_card(source)
    tracing.unfuse(network)
    weights = read_graph(source, card)
    roles: list[Role] = ["weights", "matting"] if "matting" in card.graphs else ["weights"]
    shared = {role: card.graph(role) for role in roles}
    glance, card.glance = card.glance or card.input, None
    if size > glance.size[0]:
        card.glance, shared["glance"] = glance, card.graphs.get("glance", card.graph("main"))
    card.graphs = {
        role: graph.model_copy(update={"model": graph.model or source.name})
        for role, graph in shared.items()
    }
    if folder.name in {graph.model for graph in card.graphs.values()} | {source.name}:
        raise ModelError(f"The new model needs the files of {folder.name}. Give it another name.")
    card.name, card.input, card.scores = folder.name, recipe.preprocessing(size), {}
    card.description = description or f"{source.name} at {size}x{size} pixels"
    _write(
        folder, card, recipe, network, _weightless(network, partial(images, size), weights), weights
    )
    return card
