"""The program that test_aarch64.py exports: a kernel for each way in which the code for AArch64 differs."""

import numpy as np
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def product(A, B, C, M, N, K, SIDE: tl.constexpr, TYPE: tl.constexpr):
    rows, columns = tl.arange(0, SIDE)[:, None], tl.arange(0, SIDE)[None, :]
    a = tl.load(A + rows * K + columns, mask=(rows < M) & (columns < K)).to(TYPE)
    b = tl.load(B + rows * N + columns, mask=(rows < K) & (columns < N)).to(TYPE)
    tl.store(C + rows * N + columns, tl.dot(a, b, out_dtype=C.dtype.element_ty), mask=(rows < M) & (columns < N))


@triton.jit
def tally(X, Y, Out, Count, n):
    i = tl.arange(0, 64)
    x = tl.maximum(tl.load(X + i, mask=i < n), tl.load(Y + i, mask=i < n))
    tl.store(Out + i, libdevice.tgamma(x) + tl.exp(x), mask=i < n)
    tl.atomic_add(Count, n)
    tl.store(Count + 1 + i, libdevice.ilogb(tl.load(X + i, mask=i < n, other=0.0)))


if __name__ == "__main__":
    random = np.random.default_rng(0)
    for operands, sums in [
        (tl.float16, "float32"),
        (tl.bfloat16, "float32"),
        (tl.int8, "int32"),
        (tl.uint8, "int32"),
    ]:
        a, b = (random.integers(-128, 128, shape, "int32") for shape in ((23, 27), (27, 19)))
        product[(1,)](a, b, np.zeros((23, 19), sums), 23, 19, 27, 32, operands)
    x, y = random.random((2, 61), "float32") + 1
    x.view("int32")[::3] = y.view("int32")[1::3] = 0x7F800001  # a signalling NaN
    tally[(1,)](x, y, np.zeros(61, "float32"), np.zeros(65, "int32"), 61)
