"""Cutting an ONNX graph down to one output."""

from typing import Any

import onnx


def _keep(values: Any, wanted: set[str]) -> None:
    for index in reversed(range(len(values))):
        if values[index].name not in wanted:
            del values[index]


def _inputs(node: onnx.NodeProto) -> set[str]:
    """What `node` reads, also from inside its branches and loops. Omitted inputs have no name."""
    inner = (step for attribute in node.attribute for step in attribute.g.node)
    return set(node.input).union(*map(_inputs, inner)) - {""}


def prune(graph: onnx.GraphProto, output: str) -> None:
    """Keep only what `output` needs. Some tools write nodes out of order, so none is assumed."""
    sources = {name: _inputs(node) for node in graph.node for name in node.output}
    needed, pending = set(), {output}
    while pending:
        needed.add(name := pending.pop())
        pending |= sources.get(name, set()) - needed
    for index in reversed(range(len(graph.node))):
        if needed.isdisjoint(graph.node[index].output):
            del graph.node[index]
    _keep(graph.output, {output})
    for values in (graph.initializer, graph.input, graph.value_info):
        _keep(values, needed)
