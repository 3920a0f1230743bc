"""Ordinary Triton kernels. The programs beside this file use them with no Python."""

import triton
import triton.language as tl


@triton.jit
def softmax(X, Out, width, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + column
    x = tl.load(X + offsets, mask=column < width, other=-float("inf"))
    weights = tl.exp(x - tl.max(x))
    tl.store(Out + offsets, weights / tl.sum(weights), mask=column < width)


@triton.jit
def matmul(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr = 32):
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + row * K + k[None, :], mask=(row < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + column, mask=(k[:, None] < K) & (column < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(C + row * N + column, total, mask=(row < M) & (column < N))
