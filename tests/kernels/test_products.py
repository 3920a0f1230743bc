"""Products in other idioms are right, and on sm_90 get the same schedule as the plainest."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

BENCH = Path(__file__).parents[2] / "bench"
sys.path.append(str(BENCH))

from run import check, load_kernels  # noqa: E402

suite = runpy.run_path(str(BENCH / "products/suite.py"))
kernels = load_kernels("despina", BENCH / "products/kernels.py")
f16 = torch.float16


@pytest.mark.tuned
@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("batched_linear", (2, 130, 144, 208), {}),
        ("batched_linear", (2, 144, 144, 208), {"turned": "ab"}),
        ("split_matmul", (256, 256, 208, 1), {}),
        ("split_matmul", (128, 256, 400, 2), {}),
        ("add_product", (144, 272, 200), {}),
        ("routed_matmul", (2, 70, 144, 208), {}),
        ("grouped_attention", (1, 2, 250, 128, False), {}),
        ("grouped_attention", (1, 2, 401, 64, True), {}),
        ("packed_attention", ([260, 17, 128], 1, 128), {}),
    ],
)
def test_idiom(device, name, sizes, options):
    job = suite[name](*sizes, f16, device, **options)
    job.out.fill_(float("nan"))
    compiled = job.launch(kernels, job.configs[0])
    check(job, job.finish(job.library()).double(), name)
    if device.name == "sim90":
        ptx = compiled.asm["ptx"]
        assert "cp.async.bulk.tensor" in ptx and "wgmma" in ptx
        assert ("cp.async.cg" in ptx) == (name == "routed_matmul")  # whose rows are gathered
