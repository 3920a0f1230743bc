"""Matmul and attention as they are written in the wild, to show that the schedule does not depend on the idiom."""

import triton
import triton.language as tl


@triton.jit
def batched_linear(
    A, B, Bias, C, M, N, K, sab, sam, sak, sbb, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """A grid of three axes, offsets computed afresh in each step, and a bias and an activation at the end."""
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    col = tl.program_id(1) * BN + tl.arange(0, BN)
    batch = tl.program_id(2).to(tl.int64)
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a_live, b_live = (row[:, None] < M) & (k[None, :] < K), (k[:, None] < K) & (col[None, :] < N)
        a = tl.load(A + batch * sab + row[:, None] * sam + k[None, :] * sak, mask=a_live, other=0.0)
        b = tl.load(B + batch * sbb + k[:, None] * sbk + col[None, :] * sbn, mask=b_live, other=0.0)
        acc += tl.dot(a, b)
    acc += tl.load(Bias + col, mask=col < N, other=0.0)[None, :].to(tl.float32)
    live = (row[:, None] < M) & (col[None, :] < N)
    tl.store(C + batch * M * N + row[:, None] * N + col[None, :], acc * tl.sigmoid(acc), mask=live)


@triton.jit
def split_matmul(A, B, C, M, N, K, SPLIT: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Hinted `% M`, a branch for the last step, and SPLIT programs that add up one tile."""
    across = tl.cdiv(N, BN)
    row = tl.program_id(0) // across * BM + tl.arange(0, BM)
    col = tl.program_id(0) % across * BN + tl.arange(0, BN)
    k = tl.program_id(1) * BK + tl.arange(0, BK)
    A += tl.max_contiguous(tl.multiple_of(row % M, BM), BM)[:, None] * K + k[None, :]
    B += k[:, None] * N + tl.max_contiguous(tl.multiple_of(col % N, BN), BN)[None, :]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for left in range(K, 0, -BK * SPLIT):
        if left >= BK * SPLIT:
            a, b = tl.load(A), tl.load(B)
        else:
            a, b = tl.load(A, mask=k[None, :] < left, other=0.0), tl.load(B, mask=k[:, None] < left, other=0.0)
        acc += tl.dot(a, b)
        A += BK * SPLIT
        B += BK * SPLIT * N
    C += row[:, None] * N + col[None, :]
    live = (row < M)[:, None] & (col < N)[None, :]
    if SPLIT == 1:
        tl.store(C, acc, mask=live)
    else:
        tl.atomic_add(C, acc, mask=live, sem="relaxed")


@triton.jit
def add_product(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """C += A.T @ B in place, by block pointers."""
    top, left = tl.program_id(1) * BM, tl.program_id(0) * BN
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        a = tl.make_block_ptr(A, (K, M), (M, 1), (step * BK, top), (BK, BM), (1, 0))
        b = tl.make_block_ptr(B, (K, N), (N, 1), (step * BK, left), (BK, BN), (1, 0))
        acc += tl.dot(tl.trans(tl.load(a, boundary_check=(0, 1))), tl.load(b, boundary_check=(0, 1)))
    c = tl.make_block_ptr(C, (M, N), (N, 1), (top, left), (BM, BN), (1, 0))
    tl.store(c, (acc + tl.load(c, boundary_check=(0, 1))).to(C.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def routed_matmul(X, W, Out, Tokens, Experts, count, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """A mixture of experts: each 128 entries of Tokens name rows of X that go to one expert, or are padding."""
    across = tl.cdiv(N, BN)
    top = tl.program_id(0) // across * BM
    token = tl.load(Tokens + top + tl.arange(0, BM))
    live = (token < count)[:, None]
    col = tl.program_id(0) % across * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    x_at = X + token[:, None] * K + k[None, :]
    w_at = W + tl.load(Experts + top // 128).to(tl.int64) * N * K + (col % N)[None, :] * K + k[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for step in range(tl.cdiv(K, BK)):
        x = tl.load(x_at, mask=live & (k[None, :] < K - step * BK), other=0.0)
        acc += tl.dot(x, tl.load(w_at, mask=k[:, None] < K - step * BK, other=0.0))
        x_at += BK
        w_at += BK
    tl.store(Out + token[:, None] * N + col[None, :], acc, mask=live & (col[None, :] < N))


@triton.jit
def grouped_attention(
    Q,
    K,
    V,
    Out,
    LogMass,
    length,
    heads,
    group,
    scale,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
):
    """[batch, length, head, D] of any length, with fewer heads of keys, a scaled Q and one masked loop."""
    batch, head = tl.program_id(1) // heads, tl.program_id(1) % heads
    row, d = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, D)
    own = ((batch * length + row[:, None]) * heads + head) * D + d[None, :]
    pitch = heads // group * D
    K += batch * length * pitch + head // group * D
    V += batch * length * pitch + head // group * D
    q = tl.load(Q + own, mask=row[:, None] < length, other=0.0)
    q = (q * scale).to(q.dtype)
    acc = tl.zeros((BM, D), dtype=tl.float32)
    peak = tl.full((BM,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BM,), dtype=tl.float32)
    for start in range(0, tl.minimum(length, (tl.program_id(0) + 1) * BM) if CAUSAL else length, BN):
        col = start + tl.arange(0, BN)
        score = tl.dot(q, tl.load(K + col[None, :] * pitch + d[:, None], mask=col[None, :] < length, other=0.0))
        score += tl.where(col[None, :] < length, 0, -float("inf"))
        if CAUSAL:
            score = tl.where(row[:, None] >= col[None, :], score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, axis=1))
        weight, fade = tl.exp(score - new_peak[:, None]), tl.exp(peak - new_peak)
        v = tl.load(V + col[:, None] * pitch + d[None, :], mask=col[:, None] < length, other=0.0)
        acc = acc * fade[:, None] + tl.dot(weight.to(v.dtype), v)
        mass = mass * fade + tl.sum(weight, axis=1)
        peak = new_peak
    tl.store(LogMass + tl.program_id(1) * length + row, peak + tl.log(mass), mask=row < length)
    tl.store(Out + own, acc / mass[:, None], mask=row[:, None] < length)


@triton.jit
def packed_attention(Q, K, V, Out, Edges, pitch, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """Sequences of different lengths lie end to end. Block pointers, with bounds that come from memory."""
    first, top = tl.load(Edges + tl.program_id(2)), tl.program_id(0) * BM
    length = tl.load(Edges + tl.program_id(2) + 1) - first
    if top >= length:
        return
    origin = first.to(tl.int64) * pitch + tl.program_id(1) * D
    q = tl.load(tl.make_block_ptr(Q + origin, (length, D), (pitch, 1), (top, 0), (BM, D), (1, 0)), boundary_check=(0,))
    keys = tl.make_block_ptr(K + origin, (D, length), (1, pitch), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(V + origin, (length, D), (pitch, 1), (0, 0), (BN, D), (1, 0))
    acc = tl.zeros((BM, D), dtype=tl.float32)
    peak = tl.full((BM,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BM,), dtype=tl.float32)
    for start in range(0, length, BN):
        score = tl.dot(q, tl.load(keys, boundary_check=(1,), padding_option="zero")) * (scale * 1.44269504)
        if start + BN > length:
            score = tl.where(start + tl.arange(0, BN)[None, :] < length, score, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, axis=1))
        weight, fade = tl.exp2(score - new_peak[:, None]), tl.exp2(peak - new_peak)
        mass = mass * fade + tl.sum(weight, axis=1)
        acc *= fade[:, None]
        acc += tl.dot(weight.to(q.dtype), tl.load(values, boundary_check=(0,), padding_option="zero"))
        peak = new_peak
        keys, values = tl.advance(keys, (0, BN)), tl.advance(values, (BN, 0))
    out = tl.make_block_ptr(Out + origin, (length, D), (pitch, 1), (top, 0), (BM, D), (1, 0))
    tl.store(out, (acc / mass[:, None]).to(q.dtype), boundary_check=(0,))
