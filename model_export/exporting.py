"""From a checkpoint to a model folder, and from its weights back into a network."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch
from timm.layers.attention import Attention
from torch import nn

from model_export.checkpoints import Checkpoint
from whymask import precisions
from whymask.cards import Card, Output, checksum, write_model
from whymask.errors import ModelError
from whymask.sessions import CPU, Runtime

log = logging.getLogger(__name__)
OPSET = 20
"""The first with GELU as one operator."""
OUTPUT = "logits"
PARITY_BATCHES = (1, 3)
PARITY_TOLERANCE = 1e-3
"""Of the logits' range, or of 1 if that is smaller."""


def to_onnx(network: nn.Module, size: int) -> bytes:
    """With int8 weights under their PyTorch names. Side outputs stay, for fine-tuning."""
    for layer in network.modules():
        if isinstance(layer, Attention):
            # The fused form exports to a slower graph.
            layer.fused_attn = False  # type: ignore[misc]
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        program = torch.onnx.export(
            network.eval(),
            (torch.zeros(2, 3, size, size),),
            input_names=["image"],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            optimize=False,  # It would fold and rename weights. The runtime optimises on load.
            verbose=False,
        )
    if program is None:
        raise ModelError("PyTorch returned no graph.")
    model = program.model_proto
    graph = model.graph
    # These notes hold stack traces, with the paths of the exporting machine.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    precisions.quantise_weights(model)
    return bytes(model.SerializeToString())


def load_weights(network: nn.Module, graph: bytes) -> None:
    stored = precisions.float_weights(onnx.load_from_string(graph))
    for name, tensor in network.state_dict().items():
        if not tensor.is_floating_point():
            continue
        if name not in stored or stored[name].shape != tensor.shape:
            raise ModelError(
                f"The model has no weight {name} of shape {tuple(tensor.shape)}. "
                "Use the network, width and size that it was trained with."
            )
        tensor.copy_(torch.tensor(stored[name]))


def check_parity(network: nn.Module, graph: bytes, size: int) -> None:
    """Raise unless the graph that is served as fp32 computes what `network` does."""
    derived, _ = precisions.derive(graph, OUTPUT, "fp32")
    session = Runtime("cpu", torch.get_num_threads()).open(derived, CPU)
    for batch in PARITY_BATCHES:
        images = np.random.default_rng(batch).standard_normal((batch, 3, size, size), np.float32)
        with torch.no_grad():
            wanted = network(torch.from_numpy(images))[0].numpy()
        gap = np.abs(session.run([OUTPUT], {"image": images})[0] - wanted).max()
        if not gap <= PARITY_TOLERANCE * max(1, np.ptp(wanted)):
            raise ModelError(f"ONNX and PyTorch differ by {gap:.3g} in a batch of {batch}.")
        log.info("ONNX matches PyTorch to %.1e in a batch of %d", gap, batch)


def export(run: Path, folder: Path, terms: str = "") -> Card:
    checkpoint = Checkpoint.load(run)
    state, recipe = checkpoint.state, checkpoint.state.recipe
    if state.step < recipe.steps:
        log.warning("The run is unfinished, at step %d of %d", state.step, recipe.steps)
    card = Card(
        name=folder.resolve().name,
        description=recipe.description,
        input=recipe.preprocessing(recipe.size),
        output=Output(name=OUTPUT, kind="logits"),
        sha256="",
        training_data=f"{state.images} images of {state.data}",
        terms=f"{state.terms} {terms}".strip(),
        recipe=recipe.model_dump(mode="json", exclude_none=True),
    )
    network = recipe.network.build(recipe.size, pretrained=False)
    network.load_state_dict(checkpoint.weights)
    graph = to_onnx(network, recipe.size)
    load_weights(network, graph)
    check_parity(network, graph, recipe.size)
    card.sha256 = checksum(graph)
    write_model(folder, card, graph)
    return card
