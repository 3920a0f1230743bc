"""Dropout that remembers one integer in place of a mask.

`tl.rand(seed, i)` has no state: it is a hash of its arguments. Every program can compute its own numbers, and the
backward pass gets the same ones again from the same seed. `rand4x` gives four numbers for the price of one.
"""

import sys
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit(do_not_specialize=["seed"])  # or a seed that is 1, or a multiple of 16, would be compiled for afresh
def dropout_kernel(X, Out, n, p, seed, BLOCK: tl.constexpr):
    draws = tl.rand4x(seed, tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
    for quarter in tl.static_range(4):
        i = (tl.program_id(0) * 4 + quarter) * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + i, mask=i < n)
        tl.store(Out + i, tl.where(draws[quarter] < p, 0.0, x * (1 / (1 - p))), mask=i < n)


def drop(x: torch.Tensor, p: float, seed: int) -> torch.Tensor:
    """Zeroes each element with probability p, and scales the rest so that the mean stays the same."""
    x = x.contiguous()
    out = torch.empty_like(x)
    dropout_kernel[(triton.cdiv(x.numel(), 4 * 512),)](x, out, x.numel(), p, seed, BLOCK=512)
    return out


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, p: float, seed: int) -> torch.Tensor:
        context.p, context.seed = p, seed
        return drop(x, p, seed)

    @staticmethod
    def backward(context: Any, d_out: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return drop(d_out, context.p, context.seed), None, None


def check() -> None:
    x = (1 + torch.rand(10_001, device=DEVICE)).requires_grad_()
    out = Dropout.apply(x, 0.3, 7)
    kept = out != 0
    # PyTorch draws other numbers, so it is given our mask. The share that is kept varies by about 0.005.
    expected = x * kept / 0.7
    torch.testing.assert_close(out, expected)
    torch.testing.assert_close(torch.autograd.grad(out.sum(), x), torch.autograd.grad(expected.sum(), x))
    assert abs(kept.float().mean() - 0.7) < 0.02
    assert abs((kept & (drop(x, 0.3, 8) != 0)).float().mean() - 0.7 * 0.7) < 0.02, "two seeds are not independent"


def benchmark(n: int) -> None:
    x = torch.randn(n, device=DEVICE)
    for name, work in {"kernel": lambda: drop(x, 0.3, 7), "PyTorch": lambda: F.dropout(x, 0.3)}.items():
        print(f"{name:10}{2 * x.nbytes / do_bench(work, return_mode='median') / 1e6:9.1f} GB/s")


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(1 << 12 if "--small" in sys.argv else 1 << 24)
