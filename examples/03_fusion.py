"""Fusion: several operations for one trip through memory.

PyTorch runs `relu((x + y) * z)` as three operations, which between them read five vectors and write three. One kernel
reads three and writes one, since the values in between stay in registers. The longer the chain, the more that saves.
"""

import sys

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def add_multiply_relu_kernel(X, Y, Z, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x, y, z = tl.load(X + i, mask=i < n), tl.load(Y + i, mask=i < n), tl.load(Z + i, mask=i < n)
    tl.store(Out + i, tl.maximum((x + y) * z, 0.0), mask=i < n)


@triton.jit
def gelu_kernel(X, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n)
    tl.store(Out + i, 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)), mask=i < n)


def add_multiply_relu(x: torch.Tensor, y: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    add_multiply_relu_kernel[(triton.cdiv(x.numel(), 1024),)](x, y, z, out, x.numel(), BLOCK=1024)
    return out


def gelu(x: torch.Tensor) -> torch.Tensor:
    out = torch.empty_like(x)
    gelu_kernel[(triton.cdiv(x.numel(), 1024),)](x, out, x.numel(), BLOCK=1024)
    return out


def check() -> None:
    x, y, z = (torch.randn(2500, device=DEVICE) for _ in range(3))
    torch.testing.assert_close(add_multiply_relu(x, y, z), torch.relu((x + y) * z))
    torch.testing.assert_close(gelu(3 * x), F.gelu(3 * x))


def benchmark(n: int) -> None:
    x, y, z = (torch.randn(n, device=DEVICE) for _ in range(3))
    for name, work in {
        "add, multiply, ReLU: one kernel": lambda: add_multiply_relu(x, y, z),
        "add, multiply, ReLU: PyTorch, unfused": lambda: torch.relu((x + y) * z),
        "GELU: one kernel": lambda: gelu(x),
        "GELU: PyTorch, unfused": lambda: 0.5 * x * (1 + torch.erf(x * 0.7071067811865476)),
        "GELU: PyTorch's own kernel": lambda: F.gelu(x),
    }.items():
        print(f"{name:40}{do_bench(work, return_mode='median'):9.3f} ms")


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(1 << 12 if "--small" in sys.argv else 1 << 24)
