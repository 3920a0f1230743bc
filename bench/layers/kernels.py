"""Kernels from the rest of a model's life: backward passes, quantised weights and decoding."""

import triton
import triton.language as tl


@triton.jit
def attention_backward_kv(
    Q, K, V, DOut, LogMass, Delta, DK, DV, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    """One tile of keys and values meets every tile of queries. LogMass is each row's log-sum-exp, in base 2."""
    first = tl.program_id(1).to(tl.int64) * length
    d = tl.arange(0, D)
    own = (first + tl.program_id(0) * BN + tl.arange(0, BN))[:, None] * D + d
    k, v = tl.load(K + own), tl.load(V + own)
    dk = tl.zeros((BN, D), dtype=tl.float32)
    dv = tl.zeros((BN, D), dtype=tl.float32)
    for start in range(0, length, BM):
        row = first + start + tl.arange(0, BM)
        q_t = tl.load(Q + row[None, :] * D + d[:, None])
        log_mass = tl.load(LogMass + row)
        weight_t = tl.exp2(tl.dot(k, q_t) * (scale * 1.4426950408889634) - log_mass[None, :])
        dout = tl.load(DOut + row[:, None] * D + d[None, :])
        dv += tl.dot(weight_t.to(dout.dtype), dout)
        delta = tl.load(Delta + row)
        dscore_t = weight_t * (tl.dot(v, tl.trans(dout)) - delta[None, :])
        dk += tl.dot(dscore_t.to(q_t.dtype), tl.trans(q_t))
    tl.store(DK + own, dk * scale)
    tl.store(DV + own, dv)


@triton.jit
def attention_backward_q(
    Q, K, V, DOut, LogMass, Delta, DQ, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr
):
    first = tl.program_id(1).to(tl.int64) * length
    d = tl.arange(0, D)
    row = first + tl.program_id(0) * BM + tl.arange(0, BM)
    q, dout = tl.load(Q + row[:, None] * D + d), tl.load(DOut + row[:, None] * D + d)
    log_mass, delta = tl.load(LogMass + row), tl.load(Delta + row)
    dq = tl.zeros((BM, D), dtype=tl.float32)
    for start in range(0, length, BN):
        transposed = (first + start + tl.arange(0, BN))[None, :] * D + d[:, None]
        k_t, v_t = tl.load(K + transposed), tl.load(V + transposed)
        weight = tl.exp2(tl.dot(q, k_t) * (scale * 1.4426950408889634) - log_mass[:, None])
        dscore = weight * (tl.dot(dout, v_t) - delta[:, None])
        dq += tl.dot(dscore.to(k_t.dtype), tl.trans(k_t))
    tl.store(DQ + row[:, None] * D + d, dq * scale)


@triton.jit
def layer_norm_backward(X, Gain, Mean, Rstd, DOut, DX, Partials, rows, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Each program takes ROWS rows, and leaves its share of the gain's and the bias's gradients in Partials."""
    col = tl.arange(0, BLOCK)
    live = col < width
    gain = tl.load(Gain + col, mask=live, other=0.0).to(tl.float32)
    dgain = tl.zeros((BLOCK,), dtype=tl.float32)
    dbias = tl.zeros((BLOCK,), dtype=tl.float32)
    top = tl.program_id(0) * ROWS
    for row in range(top, min(top + ROWS, rows)):
        x = tl.load(X + row * width + col, mask=live, other=0.0).to(tl.float32)
        dout = tl.load(DOut + row * width + col, mask=live, other=0.0).to(tl.float32)
        rstd = tl.load(Rstd + row)
        normal = (x - tl.load(Mean + row)) * rstd
        scaled = gain * dout
        along = tl.sum(normal * scaled, axis=0) / width
        level = tl.sum(scaled, axis=0) / width
        tl.store(DX + row * width + col, (scaled - normal * along - level) * rstd, mask=live)
        dgain += dout * normal
        dbias += dout
    tl.store(Partials + tl.program_id(0) * 2 * width + col, dgain, mask=live)
    tl.store(Partials + (tl.program_id(0) * 2 + 1) * width + col, dbias, mask=live)


@triton.jit
def linear(X, W, Out, M, N, K, scale, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """scale * X @ W.T, by block pointers."""
    top, left = tl.program_id(0) * BM, tl.program_id(1) * BN
    x = tl.make_block_ptr(X, (M, K), (K, 1), (top, 0), (BM, BK), (1, 0))
    w = tl.make_block_ptr(W, (K, N), (1, K), (0, left), (BK, BN), (0, 1))
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for _ in range(0, K, BK):
        acc = tl.dot(
            tl.load(x, boundary_check=(0, 1), padding_option="zero"),
            tl.load(w, boundary_check=(0, 1), padding_option="zero"),
            acc,
        )
        x = tl.advance(x, (0, BK))
        w = tl.advance(w, (BK, 0))
    out = tl.make_block_ptr(Out, (M, N), (N, 1), (top, left), (BM, BN), (1, 0))
    tl.store(out, (acc * scale).to(Out.dtype.element_ty), boundary_check=(0, 1))


@triton.jit
def linear_int4(
    X, Packed, Scales, Out, M, N, K, GROUP: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    """Each int32 of Packed [K / 8, N] holds eight weights, offset by 8, and each GROUP of them along K has a scale."""
    row = tl.program_id(0) * BM + tl.arange(0, BM)
    col = tl.program_id(1) * BN + tl.arange(0, BN)
    k = tl.arange(0, BK)
    x_at = X + row[:, None] * K + k[None, :]
    packed_at = Packed + (k[:, None] // 8) * N + col[None, :]
    shift = (k % 8 * 4)[:, None]
    acc = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        x = tl.load(x_at, mask=row[:, None] < M, other=0.0)
        scales = tl.load(Scales + start // GROUP * N + col)
        weights = (((tl.load(packed_at) >> shift) & 15) - 8).to(x.dtype) * scales[None, :]
        acc = tl.dot(x, weights, acc)
        x_at += BK
        packed_at += BK // 8 * N
    tl.store(Out + row[:, None] * N + col[None, :], acc, mask=row[:, None] < M)


@triton.jit
def paged_attention(
    Q,
    Keys,
    Values,
    Pages,
    Lengths,
    Out,
    pages_per_sequence,
    scale,
    HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    D: tl.constexpr,
    PAGE: tl.constexpr,
    BN: tl.constexpr,
):
    """One new token of each sequence. GROUP query heads share each head of a cache of [page, PAGE, HEADS, D]."""
    sequence, head = tl.program_id(0), tl.program_id(1)
    member, d = tl.arange(0, 16), tl.arange(0, D)
    own = ((sequence * HEADS + head) * GROUP + member)[:, None] * D + d
    q = tl.load(Q + own, mask=member[:, None] < GROUP, other=0.0)
    length = tl.load(Lengths + sequence)
    acc = tl.zeros((16, D), dtype=tl.float32)
    peak = tl.full((16,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((16,), dtype=tl.float32)
    for start in range(0, length, BN):
        token = start + tl.arange(0, BN)
        live = token < length
        page = tl.load(Pages + sequence * pages_per_sequence + token // PAGE, mask=live, other=0)
        slot = ((page * PAGE + token % PAGE) * HEADS + head) * D
        k_t = tl.load(Keys + slot[None, :] + d[:, None], mask=live[None, :], other=0.0)
        score = tl.where(live[None, :], tl.dot(q, k_t) * scale, -float("inf"))
        new_peak = tl.maximum(peak, tl.max(score, axis=1))
        weight = tl.exp(score - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        mass = mass * fade + tl.sum(weight, axis=1)
        v = tl.load(Values + slot[:, None] + d[None, :], mask=live[:, None], other=0.0)
        acc = tl.dot(weight.to(v.dtype), v, acc * fade[:, None])
        peak = new_peak
    tl.store(Out + own, acc / mass[:, None], mask=member[:, None] < GROUP)
