"""From the files of a model's folder to a graph that is ready to run."""

from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from whymask.errors import ModelError
from whymask.models.cards import Card, Role, read_graph
from whymask.models.readings import AS_LOGITS
from whymask.runtime import graphs, precisions
from whymask.runtime.fusions import fuse, name_casts
from whymask.runtime.sessions import CPU, Placement


def linked_graph(folder: Path, card: Card, role: Role) -> onnx.ModelProto:
    """As it is stored, with the weights that it takes linked in."""
    try:
        model = onnx.load_from_string(read_graph(folder, card, role))
        if role != "matting" and card.graph(role) != card.graph("weights"):
            name_casts(model)  # Before the weights come in, since it copies the graph.
            precisions.link(model.graph, onnx.load_from_string(read_graph(folder, card)).graph)
    except DecodeError as error:
        raise ModelError(f"The {role} graph of {card.name!r} is not ONNX: {error}") from error
    return model


def _fit_batch(graph: onnx.GraphProto, card: Card, placement: Placement) -> Placement:
    """The graph's own batch wins. A batch of one is written into it, so that shapes fold away."""
    inputs = graphs.free_inputs(graph)
    if len(inputs) != 1 or not graph.output:
        raise ModelError(
            f"The main graph of {card.name!r} must take one image, and give {card.output.name!r}."
        )
    if not (shape := graphs.shape_of(inputs[0])):
        return placement
    if shape[0]:
        return replace(placement, batch=shape[0], fixed_batch=True)
    if placement.batch == 1:
        inputs[0].type.tensor_type.shape.dim[0].dim_value = 1
    return placement


def runnable_graph(
    folder: Path, card: Card, role: Role, placement: Placement, before: str = ""
) -> tuple[onnx.ModelProto, Placement]:
    """And the placement that it got. A main graph gives `logits`, and may be fed by `before`."""
    model = linked_graph(folder, card, role)
    if role in ("main", "glance"):
        graphs.prune(model.graph, card.output.name)
    if role == "main":
        placement = _fit_batch(model.graph, card, placement)
    if role in ("main", "prompted", "glance") and precisions.quantised(model.graph):
        model = fuse(model, on_cpu=placement.provider == CPU)
    model, precision = precisions.derive(model, placement.precision, lazily=placement.rare)
    if role == "main":
        # These come last, so that they stay in fp32.
        graphs.append(model.graph, AS_LOGITS[card.output.kind])
        if before:
            graphs.prepend(model.graph, before)
    return model, replace(placement, precision=precision)
