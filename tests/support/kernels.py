"""Prints, for each graph, the operators that ONNX Runtime's CUDA provider leaves to the CPU.

It runs beside empty stand-ins for NVIDIA's libraries, which are enough to load a graph.
"""

import json
import math

from onnx import TensorProto, shape_inference

from whymask.fse import graphs
from whymask.models import readings
from whymask.models.cards import BUNDLED, read_card
from whymask.models.loading import runnable_graph
from whymask.runtime import sessions
from whymask.runtime.devices import Runtime
from whymask.runtime.graphs import parse
from whymask.runtime.sessions import CUDA, Placement, Session

WORK = {
    "main": "passes",
    "prompted": "masks",
    "glance": "masks",
    "matting": "gradients",  # Both run in fp32.
    "gradients": "gradients",
    "sketch": "sketches",
}
ADDED = [
    graphs.PAINT,
    *(graphs.reduction(samples, 9, 9) for samples in (1, 5)),
    *readings.AS_LOGITS.values(),
    readings.one_class(0, 3, competing=True, opset=18),
]


def recording(placement, options=sessions._options):
    made = options(placement)
    made.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return made


def on_shapes(model):
    """The nodes that give int64. Arithmetic on a shape is kept on the host on purpose."""
    for number, node in enumerate(model.graph.node):
        node.name = f"node_{number}"
    values = shape_inference.infer_shapes(model).graph.value_info
    whole = {v.name for v in values if v.type.tensor_type.elem_type == TensorProto.INT64}
    return {node.name for node in model.graph.node if node.output[0] in whole}


def left_to_the_cpu(model, placement):
    excused, session = on_shapes(model), Session(model, placement)
    assert session.provider == CUDA
    parts = session._inner.get_provider_graph_assignment_info()
    nodes = [node for part in parts if part.ep_name != CUDA for node in part.get_nodes()]
    return [f"{node.op_type} {node.name}" for node in nodes if node.name not in excused]


if __name__ == "__main__":
    sessions._options = recording
    found = {
        "added": [op for text in ADDED for op in left_to_the_cpu(parse(text), Placement(CUDA))]
    }
    for folder in BUNDLED.glob("whymask-*"):
        card = read_card(folder)
        for role in card.graphs.keys() - {"weights"}:
            placement = Runtime("cpu", 1)._on_gpu(WORK[role], math.prod(card.input.size), 80e9)
            loaded = runnable_graph(folder, card, role, placement, graphs.PAINT)
            found[f"{card.name} {role}"] = left_to_the_cpu(*loaded)
    print(json.dumps(found))
