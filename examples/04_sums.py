"""Reductions: the sum of a long vector, in two ways.

`tl.sum` adds up one program's tile. Programs run in no set order and cannot see each other's results, so their sums
have to meet in memory: either in a list, which a second launch adds up, or in one place, by atomic addition. That takes
a single launch, but the order of the additions changes from run to run, and with it the last bits of the result.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BLOCK = 8192


@triton.jit
def partial_sums_kernel(X, Partials, n, BLOCK: tl.constexpr):
    # A masked-off element reads as `other`, which must be harmless: zero, for a sum.
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Partials + tl.program_id(0), tl.sum(tl.load(X + i, mask=i < n, other=0.0)))


@triton.jit
def final_sum_kernel(Partials, Out, n, BLOCK: tl.constexpr):
    """One program, which loops since n may be more than a tile."""
    running = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, n, BLOCK):
        i = start + tl.arange(0, BLOCK)
        running += tl.load(Partials + i, mask=i < n, other=0.0)
    tl.store(Out, tl.sum(running))


@triton.jit
def atomic_sum_kernel(X, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(Out, tl.sum(tl.load(X + i, mask=i < n, other=0.0)), sem="relaxed")


def sum_in_two_passes(x: torch.Tensor) -> torch.Tensor:
    partials, out = x.new_empty(triton.cdiv(x.numel(), BLOCK)), x.new_empty(())
    partial_sums_kernel[(len(partials),)](x, partials, x.numel(), BLOCK=BLOCK)
    final_sum_kernel[(1,)](partials, out, len(partials), BLOCK=1024)
    return out


def sum_by_atomics(x: torch.Tensor) -> torch.Tensor:
    out = x.new_zeros(())  # the kernel adds to what is there
    atomic_sum_kernel[(triton.cdiv(x.numel(), BLOCK),)](x, out, x.numel(), BLOCK=BLOCK)
    return out


def check() -> None:
    x = torch.randint(-9, 10, (20_001,), device=DEVICE).float()  # small whole numbers add up exactly, in any order
    assert sum_in_two_passes(x) == x.sum()
    assert sum_by_atomics(x) == x.sum()


def benchmark(n: int) -> None:
    x = torch.randn(n, device=DEVICE)
    for name, work in {
        "two passes": lambda: sum_in_two_passes(x),
        "atomics": lambda: sum_by_atomics(x),
        "PyTorch": x.sum,
    }.items():
        print(f"{name:12}{x.nbytes / do_bench(work, return_mode='median') / 1e6:9.1f} GB/s")


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(1 << 15 if "--small" in sys.argv else 1 << 26)
