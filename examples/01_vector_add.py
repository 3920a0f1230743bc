"""Programs, tiles and masks: the sum of two vectors.

A launch starts many programs, which all run the same kernel. Each asks which one it is, and works on its own tile of
BLOCK elements. The last tile usually hangs over the end, and a mask keeps it from touching what lies there.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def add_kernel(X, Y, Out, n, BLOCK: tl.constexpr):
    # A tensor arrives as a pointer to its first element, and a pointer plus a tile is a tile of pointers.
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = i < n
    tl.store(Out + i, tl.load(X + i, mask=live) + tl.load(Y + i, mask=live), mask=live)


def add(x: torch.Tensor, y: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    """All three are contiguous, and of one size."""
    n = out.numel()
    add_kernel[(triton.cdiv(n, 1024),)](x, y, out, n, BLOCK=1024)
    return out


def check() -> None:
    for n in (1, 1024, 5003):
        x, y, out = (torch.randn(n, device=DEVICE) for _ in range(3))
        assert torch.equal(add(x, y, out), x + y)


def gigabytes_a_second(n: int, who: str) -> float:
    x, y, out = (torch.randn(n, device=DEVICE) for _ in range(3))
    function = add if who == "kernel" else torch.add
    return 3 * x.nbytes / do_bench(lambda: function(x, y, out=out), return_mode="median") / 1e6


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    sizes = [1 << 12, 1 << 14] if "--small" in sys.argv else [1 << bits for bits in range(12, 27, 2)]
    lines = ["kernel", "PyTorch"]
    sweep = Benchmark(["n"], sizes, "who", lines, lines, "vector_add", {}, ylabel="GB/s", x_log=True)
    perf_report(sweep)(gigabytes_a_second).run(print_data=True, save_path="plots")
