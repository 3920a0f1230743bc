"""Counting, choosing and sorting, as routers and samplers do them."""

import triton
import triton.language as tl


@triton.jit
def histogram(X, Out, WIDTH: tl.constexpr, BINS: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    counts = tl.zeros((BINS,), dtype=tl.int32)
    for start in range(0, WIDTH, BLOCK):
        counts += tl.histogram(tl.load(X + row * WIDTH + start + tl.arange(0, BLOCK)), BINS)
    tl.store(Out + row * BINS + tl.arange(0, BINS), counts.to(tl.float32))


@triton.jit
def top_k(X, Out, WIDTH: tl.constexpr, K: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    tl.store(Out + row * K + tl.arange(0, K), tl.topk(tl.load(X + row * WIDTH + tl.arange(0, WIDTH)), K))


@triton.jit
def sort(X, Out, WIDTH: tl.constexpr, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    offsets = row * WIDTH + tl.arange(0, WIDTH)
    tl.store(Out + offsets, tl.sort(tl.load(X + offsets)).to(Out.dtype.element_ty))
