"""Neighbouring elements are cheap, and scattered ones are dear.

Memory moves in lines of 32 to 128 bytes. A load of neighbouring elements is *coalesced*: it uses all of each line. One
that takes every second element uses half, and from a stride of a line or so on, each element costs a whole line. This
copies the same number of elements at each stride, and counts only the bytes that were wanted.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def gather_kernel(X, Out, n, stride, BLOCK: tl.constexpr):
    # A launch notices an integer that is 1, so that case is compiled on its own, with wide loads.
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, tl.load(X + i * stride, mask=i < n), mask=i < n)


def gather(out: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    """Copies a vector with any stride into a contiguous one."""
    gather_kernel[(triton.cdiv(len(x), 1024),)](x, out, len(x), x.stride(0), BLOCK=1024)
    return out


def check() -> None:
    for stride in (1, 2, 7):
        x = torch.randn(1500 * stride, device=DEVICE)[::stride]
        assert torch.equal(gather(torch.empty(1500, device=DEVICE), x), x)


def gigabytes_a_second(stride: int, who: str, n: int) -> float:
    x, out = torch.ones(n * stride, device=DEVICE)[::stride], torch.empty(n, device=DEVICE)
    function = gather if who == "kernel" else torch.Tensor.copy_
    return 2 * out.nbytes / do_bench(lambda: function(out, x), return_mode="median") / 1e6


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    strides, n = ([1, 2], 1 << 12) if "--small" in sys.argv else ([1, 2, 4, 8, 16, 32], 1 << 22)
    lines = ["kernel", "PyTorch"]
    sweep = Benchmark(["stride"], strides, "who", lines, lines, "coalescing", {"n": n}, ylabel="GB/s", x_log=True)
    perf_report(sweep)(gigabytes_a_second).run(print_data=True, save_path="plots")
