"""Whether a GPU would run all of each graph, as ONNX Runtime's own CUDA provider decides it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import program
from whymask.runtime.sessions import onnxruntime

PROVIDER = Path(onnxruntime.__file__).parent / "capi/libonnxruntime_providers_cuda.so"
WORKING = {
    "cudaMalloc": "(void **to, size_t size) { return posix_memalign(to, 256, size); }",
    "cudaMallocHost": "(void **to, size_t size) { return posix_memalign(to, 256, size); }",
    "cudaGetDeviceCount": "(int *count) { *count = 1; return 0; }",
    "cudaGetDevice": "(int *device) { *device = 0; return 0; }",
}


def make_stand_ins(folder):
    """For NVIDIA's libraries: every function that the provider needs, doing next to nothing."""
    needs = subprocess.check_output([program("readelf"), "-Wd", "--dyn-syms", PROVIDER], text=True)
    bodies = dict.fromkeys(re.findall(r"UND ((?:__)?cu\w+)", needs), "() { return 0; }") | WORKING
    source = "#include <stdlib.h>\n" + "".join(f"long {n}{body}\n" for n, body in bodies.items())
    command = program("cc"), "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "all.so"
    subprocess.run(command, input=source, text=True, check=True)
    for name in re.findall(r"\[(libcu.+)]", needs):
        (folder / name).symlink_to("all.so")


@pytest.mark.skipif(not PROVIDER.exists(), reason="this platform's wheel has no CUDA provider")
def test_cuda_has_a_kernel_for_every_operator(tmp_path):
    make_stand_ins(tmp_path)
    left = json.loads(
        subprocess.check_output(
            [sys.executable, "-m", "tests.support.kernels"],
            cwd=Path(__file__).parents[3],
            env=os.environ | {"LD_LIBRARY_PATH": str(tmp_path)},
        )
    )
    assert left.keys() >= {"added", "whymask-small main", "whymask-fine sketch"}
    assert not any(left.values()), left
