"""The demonstration's kernels. They are plain Triton, but for the two imports."""
# mypy: ignore-errors

import despina as triton
import despina.language as tl


@triton.jit
def softmax(X: tl.tensor, Out: tl.tensor, width: int, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + column
    x = tl.load(X + offsets, mask=column < width, other=-float("inf")).to(tl.float32)
    weights = tl.exp(x - tl.max(x))
    tl.store(Out + offsets, weights / tl.sum(weights), mask=column < width)


@triton.jit
def matmul(
    A: tl.tensor,
    B: tl.tensor,
    C: tl.tensor,
    M: int,
    N: int,
    K: int,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + row * K + k[None, :], mask=(row < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + column, mask=(k[:, None] < K) & (column < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(C + row * N + column, total, mask=(row < M) & (column < N))


@triton.jit
def attention(
    Q: tl.tensor,
    K: tl.tensor,
    V: tl.tensor,
    Out: tl.tensor,
    length: int,
    scale: float,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
) -> None:
    features = tl.program_id(1) * length * D + tl.arange(0, D)[None, :]
    queries = features + (tl.program_id(0) * BM + tl.arange(0, BM)[:, None]) * D
    q = tl.load(Q + queries)
    scale *= 1.4426950408889634  # for exp2
    total = tl.zeros((BM, D), dtype=tl.float32)
    peak = tl.full((BM,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BM,), dtype=tl.float32)
    for start in range(0, length, BN):
        keys = features + (start + tl.arange(0, BN)[:, None]) * D
        scores = tl.dot(q, tl.trans(tl.load(K + keys)))
        new_peak = tl.maximum(peak, tl.max(scores, axis=1) * scale)
        weights = tl.exp2(scores * scale - new_peak[:, None])
        fade = tl.exp2(peak - new_peak)
        mass = mass * fade + tl.sum(weights, axis=1)
        total = tl.dot(weights.to(q.dtype), tl.load(V + keys), total * fade[:, None])
        peak = new_peak
    tl.store(Out + queries, total / mass[:, None])
