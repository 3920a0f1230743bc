"""Mixed precision: multiply narrow numbers, and add them up as wide ones.

Narrow operands take less memory, and tensor cores multiply them faster. The sum must stay wide, or small terms would
vanish beside it. For int8, each row of X and of W is first scaled to fill the range; the integer product is exact, and
the kernel multiplies the scales back in at the end. One kernel serves every type, since it is compiled for each.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def quantize_kernel(X, Out, Scales, width, BLOCK: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(X + row * width + column, mask=column < width, other=0.0)
    scale = tl.maximum(tl.max(tl.abs(x)), 1e-30) / 127
    # A cast alone would round towards zero, which doubles the error.
    tl.store(Out + row * width + column, tl.floor(x / scale + 0.5).to(tl.int8), mask=column < width)
    tl.store(Scales + row, scale)


@triton.jit
def linear_kernel(X, W, XScales, WScales, Out, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    is_quantized: tl.constexpr = X.dtype.element_ty == tl.int8
    total = tl.zeros((BM, BN), dtype=tl.int32 if is_quantized else tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        x = tl.load(X + row * K + k[None, :], mask=(row < M) & (k[None, :] < K), other=0)
        w = tl.load(W + column * K + k[:, None], mask=(column < N) & (k[:, None] < K), other=0)
        total += tl.dot(x, w, input_precision="ieee")  # on a GPU, float32 would otherwise be rounded to TF32
    if is_quantized:
        total = total * tl.load(XScales + row, mask=row < M) * tl.load(WScales + column, mask=column < N)
    tl.store(Out + row * N + column, total, mask=(row < M) & (column < N))


Narrowed = tuple[torch.Tensor, torch.Tensor | None]  # the values and, for int8, the scale of each row


def narrow(x: torch.Tensor, dtype: torch.dtype) -> Narrowed:
    if dtype != torch.int8:
        return x.to(dtype), None
    rows, width = x.shape
    out, scales = torch.empty_like(x, dtype=torch.int8), x.new_empty(rows)
    quantize_kernel[(rows,)](x, out, scales, width, BLOCK=triton.next_power_of_2(width))
    return out, scales


def linear(x: Narrowed, w: Narrowed) -> torch.Tensor:
    """x @ w.T, in float32."""
    (m, k), n = x[0].shape, len(w[0])
    out = x[0].new_empty(m, n, dtype=torch.float32)
    grid = (triton.cdiv(m, 128), triton.cdiv(n, 128))
    linear_kernel[grid](x[0], w[0], x[1], w[1], out, m, n, k, BM=128, BN=128, BK=128 // x[0].itemsize, num_warps=8)
    return out


def torch_linear(x: Narrowed, w: Narrowed) -> torch.Tensor:
    return x[0] @ w[0].T if x[1] is None else torch._int_mm(x[0], w[0].T) * x[1][:, None] * w[1]


def relative_error(found: torch.Tensor, exact: torch.Tensor) -> float:
    return float((found - exact).norm() / exact.norm())


# What rounding the operands may cost: a few times the spacing of each type's numbers.
ERROR_LIMITS = {torch.float32: 1e-6, torch.float16: 5e-4, torch.bfloat16: 4e-3, torch.int8: 1.2e-2}


def check() -> None:
    x, w = torch.randn(40, 144, device=DEVICE), torch.randn(136, 144, device=DEVICE)
    for dtype, limit in ERROR_LIMITS.items():
        assert relative_error(linear(narrow(x, dtype), narrow(w, dtype)), x.double() @ w.double().T) < limit, dtype


def benchmark(size: int) -> None:
    x, w = torch.randn(size, size, device=DEVICE), torch.randn(size, size, device=DEVICE)
    exact = x.double() @ w.double().T

    def report(dtype: torch.dtype) -> None:
        operands = narrow(x, dtype), narrow(w, dtype)
        error = relative_error(linear(*operands), exact)
        ours = do_bench(lambda: linear(*operands), return_mode="median")
        theirs = do_bench(lambda: torch_linear(*operands), return_mode="median")
        print(f"{dtype!s:16}error {error:.1e}    kernel {ours:8.3f} ms    PyTorch {theirs:8.3f} ms")

    for dtype in ERROR_LIMITS:
        report(dtype)


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(144 if "--small" in sys.argv else 4096 if DEVICE == "cuda" else 768)
