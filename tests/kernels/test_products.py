"""Products in other idioms are right, and on sm_90 get the same schedule as the plainest."""

import runpy
import sys
from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl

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


@despina.jit
def wandering(A, B, C, Steps, steps, FOLLOWS: tl.constexpr):
    """No address follows from a loop's counter, so no part of one may be worked out too soon."""
    i = tl.arange(0, 64)
    tile = i[:, None] * 64 + i
    acc = tl.zeros((64, 64), tl.float32)
    outer, inner = 1, 2
    for _ in range(2):
        for step in range(steps):
            own = inner if FOLLOWS else tl.load(Steps + step + tl.program_id(0) // 3)
            acc += tl.dot(tl.load(A + own * 4096 + tile), tl.load(B + (outer if FOLLOWS else step) * 4096 + tile))
            inner = inner * 3 % 7
        outer = outer * 5 % 7
    tl.store(C + tl.program_id(0) * 4096 + tile, acc)


@pytest.mark.parametrize("follows", [True, False])
def test_addresses_that_wander(device, follows):
    a, b = (torch.randint(-3, 4, (7, 64, 64), device=device).half() for _ in range(2))
    table, out = [4, 4, 0, 5, 5, 1], torch.empty(8, 64, 64, device=device)
    wandering[(8,)](a, b, out, torch.tensor(table, device=device), 3, follows)
    for program in range(8):
        visits = [(table[step + program // 3], step) for step in range(3)] * 2
        visits = [(2, 1), (6, 1), (4, 1), (5, 5), (1, 5), (3, 5)] if follows else visits
        assert torch.equal(out[program].double(), sum(a[left].double() @ b[right].double() for left, right in visits))
