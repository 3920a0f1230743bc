"""The kernels of `despina selftest`. Each writes its last tensor, and nothing else."""

import triton
import triton.language as tl


@triton.jit
def gelu(X, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n).to(tl.float32)
    tl.store(Out + i, 0.5 * x * (1 + tl.erf(x * 0.5**0.5)), mask=i < n)


@triton.jit
def by_rows(X, Out, width, BLOCK: tl.constexpr, WHAT: tl.constexpr):
    column = tl.arange(0, BLOCK)
    at, live = tl.program_id(0) * width + column, column < width
    x = tl.load(X + at, mask=live, other=0.0).to(tl.float32)
    if WHAT == "softmax":
        weights = tl.exp(tl.where(live, x - tl.max(x), -float("inf")))
        y = weights * (width / tl.sum(weights))
    elif WHAT == "layer norm":
        centred = tl.where(live, x - tl.sum(x) / width, 0.0)
        y = centred * tl.rsqrt(tl.sum(centred * centred) / width)
    else:
        y = tl.cumsum(x)
    tl.store(Out + at, y, mask=live)


@triton.jit
def transpose(X, Out, M, N):
    row = tl.program_id(1) * 64 + tl.arange(0, 64)[:, None]
    column = tl.program_id(0) * 64 + tl.arange(0, 64)[None, :]
    live = (row < M) & (column < N)
    tl.store(Out + column * M + row, tl.load(X + row * N + column, mask=live), mask=live)


@triton.jit
def matmul(A, B, Out, M, N, K, TRANSPOSED: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A is [M, K], and B is [K, N] or, if transposed, [N, K]."""
    row = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    sums = tl.zeros((128, BN), Out.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        in_b = column * K + k[:, None] if TRANSPOSED else k[:, None] * N + column
        a = tl.load(A + row * K + k[None, :], mask=(row < M) & (k[None, :] < K))
        sums = tl.dot(a, tl.load(B + in_b, mask=(k[:, None] < K) & (column < N)), sums)
    tl.store(Out + row * N + column, sums, mask=(row < M) & (column < N))


@triton.jit
def described_matmul(A, B, Out, M, N, K):
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [128, 64])
    b = tl.make_tensor_descriptor(B, [K, N], [N, 1], [64, 128])
    out = tl.make_tensor_descriptor(Out, [M, N], [N, 1], [128, 128])
    row, column = tl.program_id(0) * 128, tl.program_id(1) * 128
    sums = tl.zeros((128, 128), tl.float32)
    for k in range(0, K, 64):
        sums = tl.dot(a.load([row, k]), b.load([k, column]), sums)
    out.store([row, column], sums.to(Out.dtype.element_ty))


@triton.jit
def scaled_matmul(A, B, ScalesOfA, ScalesOfB, Out, N, K, FORMAT: tl.constexpr, RUN: tl.constexpr):
    """Both operands lie along K, in bytes that hold one number or two. A run of numbers shares a scale."""
    PER_BYTE: tl.constexpr = 2 if FORMAT == "e2m1" else 1
    rows = tl.program_id(0) * 128 + tl.arange(0, 128)[:, None]
    columns = tl.program_id(1) * 128 + tl.arange(0, 128)
    sums = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 128):
        bytes = start // PER_BYTE + tl.arange(0, 128 // PER_BYTE)
        runs = start // RUN + tl.arange(0, 128 // RUN)[None, :]
        a = tl.load(A + rows * (K // PER_BYTE) + bytes[None, :])
        b = tl.load(B + columns[None, :] * (K // PER_BYTE) + bytes[:, None])
        scales_of_a = tl.load(ScalesOfA + rows * (K // RUN) + runs)
        scales_of_b = tl.load(ScalesOfB + columns[:, None] * (K // RUN) + runs)
        sums = tl.dot_scaled(a, scales_of_a, FORMAT, b, scales_of_b, FORMAT, sums)
    tl.store(Out + rows * N + columns[None, :], sums)


@triton.jit
def attention(Q, K, V, Out, length, D: tl.constexpr, CAUSAL: tl.constexpr):
    """Each tensor is [heads, length, D]."""
    head = tl.program_id(1) * length * D
    rows, features = tl.program_id(0) * 128 + tl.arange(0, 128), tl.arange(0, D)[None, :]
    q = tl.load(Q + head + rows[:, None] * D + features)
    total, mass = tl.zeros((128, D), tl.float32), tl.zeros((128,), tl.float32)
    peak = tl.full((128,), -float("inf"), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * 128 if CAUSAL else length, 64):
        others = start + tl.arange(0, 64)
        scores = tl.dot(q, tl.load(K + head + others[:, None] * D + features).T) * D**-0.5
        if CAUSAL:
            scores = tl.where(others[None, :] <= rows[:, None], scores, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, fade = tl.exp2(scores - new_peak[:, None]), tl.exp2(peak - new_peak)
        v = tl.load(V + head + others[:, None] * D + features)
        total = tl.dot(weights.to(v.dtype), v, total * fade[:, None])
        mass, peak = mass * fade + tl.sum(weights, 1), new_peak
    tl.store(Out + head + rows[:, None] * D + features, total / mass[:, None])
