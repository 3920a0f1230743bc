"""Softmax: one program for each row.

A row of a few thousand elements fits in one tile. So it is read once and written once, though the work takes a maximum,
an exponential, a sum and a division. Subtracting the maximum changes nothing in the result, and keeps `exp` finite.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def softmax_kernel(X, Out, row_stride, width, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    # Minus infinity is never the maximum, and its exponential adds nothing to the sum.
    x = tl.load(X + row * row_stride + column, mask=column < width, other=-float("inf"))
    weights = tl.exp(x - tl.max(x))
    tl.store(Out + row * width + column, weights / tl.sum(weights), mask=column < width)


def softmax(x: torch.Tensor) -> torch.Tensor:
    """Of a matrix in which each row is contiguous."""
    rows, width = x.shape
    out = x.new_empty(rows, width)
    softmax_kernel[(rows,)](x, out, x.stride(0), width, BLOCK=triton.next_power_of_2(width), num_warps=8)
    return out


def unfused_softmax(x: torch.Tensor) -> torch.Tensor:
    weights = torch.exp(x - x.amax(1, keepdim=True))
    return weights / weights.sum(1, keepdim=True)


def check() -> None:
    x = torch.randn(5, 1000, device=DEVICE) + 200  # exp(200) is more than float32 can hold
    torch.testing.assert_close(softmax(x), torch.softmax(x, 1))
    torch.testing.assert_close(softmax(x[:, :77]), torch.softmax(x[:, :77], 1))


CONTENDERS = {"kernel": softmax, "PyTorch": lambda x: torch.softmax(x, 1), "PyTorch, unfused": unfused_softmax}


def gigabytes_a_second(width: int, who: str, rows: int) -> float:
    x = torch.randn(rows, width, device=DEVICE)
    return 2 * x.nbytes / do_bench(lambda: CONTENDERS[who](x), return_mode="median") / 1e6


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    widths, rows = ([77, 1000], 16) if "--small" in sys.argv else ([250, 500, 1000, 2000, 4000, 8000], 4096)
    lines = list(CONTENDERS)
    sweep = Benchmark(["width"], widths, "who", lines, lines, "softmax", {"rows": rows}, ylabel="GB/s")
    perf_report(sweep)(gigabytes_a_second).run(print_data=True, save_path="plots")
