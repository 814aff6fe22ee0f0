"""A graph that is loaded into ONNX Runtime. Other folders know nothing of that library."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray

from whymask.errors import ModelError, PassError
from whymask.runtime.gates import Gate
from whymask.runtime.graphs import detach_weights
from whymask.runtime.precisions import Precision

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, on import.
import onnxruntime as onnxruntime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
OUT_OF_MEMORY = re.compile(r"Failed to allocate|out of memory|bad_alloc|ALLOC(ATION)?_FAILED")
CUDA_FAULT = re.compile(r"CU(DA|BLAS|DNN) failure [^;]*[^; ]")
GPU = Gate()
"""While a CUDA graph is recorded, other CUDA calls of the process would fail."""

Arrays = dict[str, NDArray[Any]]
Resident: TypeAlias = Any
"""An array that stays on the device."""
Feeds = Mapping[str, NDArray[Any] | Resident]


class OutOfMemoryError(PassError):
    """A smaller batch may work."""


class NotFiniteError(PassError):
    """Values overflowed in fp16."""


@dataclass(frozen=True)
class Placement:
    provider: str = CPU
    precision: Precision = "fp32"
    threads: int = 1
    """For each run."""
    lanes: int = 1
    """How many runs go side by side."""
    batch: int = 1
    """The most in a run: images, or for sketches their patches."""
    fixed_batch: bool = False
    """Whether the graph takes no other number."""
    rare: bool = False
    """Whether it runs so seldom that it should hold as little memory as it can between runs."""
    exact_sums: bool = False
    """Whether int8 products must not saturate, as the fastest do on CPUs without VNNI."""
    replayed: bool = False
    """Whether a run is recorded once as a CUDA graph, and then launched in one call."""


def _options(placement: Placement) -> Any:
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = not placement.rare
    options.intra_op_num_threads = placement.threads
    options.log_severity_level = 4  # Errors are raised too, and some are then dealt with.
    # Threads that spin on after a pass would take the cores from decoding and encoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Work is handed out in small pieces, so that a thread that is held up delays no other.
    options.add_session_config_entry("session.dynamic_block_base", "4")
    options.add_session_config_entry("session.x64quantprecision", f"{placement.exact_sums:d}")
    if placement.provider == CPU:
        # The fused layer norm takes several times as long as the two kernels that it replaces.
        # The other optimiser would make products with lazily dequantised weights inexact.
        unwanted = ["SkipLayerNormFusion", *placement.rare * ["QDQSelectorActionTransformer"]]
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", ";".join(unwanted)
        )
    return options


def _providers(placement: Placement) -> list[Any]:
    cuda = {
        # The default search times every algorithm again for each new shape.
        "cudnn_conv_algo_search": "HEURISTIC",
        # The default doubles each request, though several processes may share the card.
        "arena_extend_strategy": "kSameAsRequested",
        # TF32 has the 10 bits of fp16, and fp32 is only chosen where those are too few.
        "use_tf32": "0",
        "enable_cuda_graph": f"{placement.replayed:d}",
    }
    return [(CUDA, cuda), CPU] if placement.provider == CUDA else [CPU]


def _gist(error: Exception) -> str:
    """A CUDA library's few words come amid C++ signatures and the host's name."""
    return found[0] if (found := CUDA_FAULT.search(str(error))) else str(error)


@contextmanager
def translated_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base.
        kind = OutOfMemoryError if OUT_OF_MEMORY.search(str(error)) else PassError
        raise kind(f"The model failed: {_gist(error)}") from error


class Session:
    """Named arrays in, named arrays out. Any number of threads may run it at once."""

    def __init__(self, model: onnx.ModelProto, placement: Placement) -> None:
        """This uses up `model`, which is already in the precision of `placement`."""
        self.placement, self.precision = placement, placement.precision
        self.batch = placement.batch
        """It is halved when memory runs out."""
        on_gpu = placement.provider == CUDA
        self._device = "cuda" if on_gpu else "cpu"
        self._turn: Callable[[], AbstractContextManager[None]] = (
            GPU.shared if on_gpu else nullcontext
        )
        options, weights = _options(placement), detach_weights(model.graph)
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
        options.add_external_initializers(list(weights), values)
        graph = model.SerializeToString()
        self.weight_bytes = len(graph) + sum(array.nbytes for array in weights.values())
        try:
            with self._turn():
                self._inner = onnxruntime.InferenceSession(
                    graph, options, _providers(placement), enable_fallback=False
                )
        except Exception as error:
            # A full card is no fault of the model's, and may pass.
            kind = OutOfMemoryError if OUT_OF_MEMORY.search(str(error)) else ModelError
            raise kind(f"ONNX Runtime cannot load the model: {_gist(error)}") from error
        self.provider: str = self._inner.get_providers()[0]
        self.inputs: list[str] = [value.name for value in self._inner.get_inputs()]
        self.outputs: list[str] = [value.name for value in self._inner.get_outputs()]

    def hold(self, array: NDArray[Any]) -> Resident:
        """For any session on this device. `array` must not change afterwards."""
        with self._turn(), translated_errors():
            return onnxruntime.OrtValue.ortvalue_from_numpy(
                np.ascontiguousarray(array), self._device
            )

    def fetch(self, resident: Resident) -> NDArray[Any]:
        with self._turn(), translated_errors():
            return np.asarray(resident.numpy())

    def _checked(self, arrays: Arrays) -> Arrays:
        if self.precision == "fp16" and not all(np.isfinite(a).all() for a in arrays.values()):
            raise NotFiniteError("The model's output is not finite in fp16.")
        return arrays

    def run(self, feeds: Feeds) -> Arrays:
        with self._turn(), translated_errors():
            found = self._inner.run(self.outputs, feeds)
        return self._checked(dict(zip(self.outputs, found, strict=True)))

    def run_resident(self, feeds: Feeds) -> dict[str, Resident]:
        """Like `run`, but the outputs stay on the device."""
        with self._turn(), translated_errors():
            binding = self._inner.io_binding()
            for name, value in feeds.items():
                if isinstance(value, np.ndarray):
                    binding.bind_cpu_input(name, value)
                else:
                    binding.bind_ortvalue_input(name, value)
            for name in self.outputs:
                binding.bind_output(name, self._device)
            self._inner.run_with_iobinding(binding)
            return dict(zip(self.outputs, binding.get_outputs(), strict=True))
