"""Other ways in which kernels are commonly written, to show that speed does not depend on the main set's."""

import triton
import triton.language as tl


@triton.jit
def rms_norm_in_steps(X, Gain, Out, width, BLOCK: tl.constexpr):
    """Loops over the columns, with a tile of running sums."""
    X += tl.program_id(0) * width
    Out += tl.program_id(0) * width
    squares = tl.zeros((BLOCK,), dtype=tl.float32)
    for start in range(0, width, BLOCK):
        col = start + tl.arange(0, BLOCK)
        x = tl.load(X + col, mask=col < width, other=0.0).to(tl.float32)
        squares += x * x
    scale = tl.rsqrt(tl.sum(squares) / width + 1e-6)
    for start in range(0, width, BLOCK):
        col = start + tl.arange(0, BLOCK)
        live = col < width
        tl.store(Out + col, tl.load(X + col, mask=live) * scale * tl.load(Gain + col, mask=live), mask=live)


@triton.jit
def matvec(A, X, Out, rows, cols, BR: tl.constexpr, BC: tl.constexpr):
    row = tl.program_id(0) * BR + tl.arange(0, BR)
    acc = tl.zeros((BR,), dtype=tl.float32)
    for start in range(0, cols, BC):
        col = start + tl.arange(0, BC)
        a = tl.load(A + row[:, None] * cols + col, mask=(row < rows)[:, None] & (col < cols), other=0.0)
        acc += tl.sum(a * tl.load(X + col, mask=col < cols, other=0.0), axis=1)
    tl.store(Out + row, acc, mask=row < rows)


@triton.jit
def column_sums(X, Out, rows, cols, BR: tl.constexpr, BC: tl.constexpr):
    col = tl.program_id(0) * BC + tl.arange(0, BC)
    acc = tl.zeros((BR, BC), dtype=tl.float32)
    for start in range(0, rows, BR):
        row = start + tl.arange(0, BR)
        acc += tl.load(X + row[:, None] * cols + col, mask=(row < rows)[:, None] & (col < cols), other=0.0)
    tl.store(Out + col, tl.sum(acc, axis=0), mask=col < cols)


@triton.jit
def gather_rows(Table, Index, Out, count, D: tl.constexpr, BR: tl.constexpr):
    row = tl.program_id(0) * BR + tl.arange(0, BR)
    live = (row < count)[:, None]
    index = tl.load(Index + row, mask=row < count)
    col = tl.arange(0, D)
    tl.store(Out + row[:, None] * D + col, tl.load(Table + index[:, None] * D + col, mask=live), mask=live)


@triton.jit
def row_argmax(X, Out, width, BLOCK: tl.constexpr):
    col = tl.arange(0, BLOCK)
    x = tl.load(X + tl.program_id(0) * width + col, mask=col < width, other=-float("inf"))
    tl.store(Out + tl.program_id(0), tl.argmax(x, axis=0))


@triton.jit
def gated_silu(Gate, Up, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(Gate + i, mask=i < n).to(tl.float32)
    tl.store(Out + i, gate * tl.sigmoid(gate) * tl.load(Up + i, mask=i < n), mask=i < n)


@triton.jit
def batched_matmul(A, B, C, M, N, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """Block pointers, over operands that may be transposed."""
    top, left, batch = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.program_id(2)
    a = tl.make_block_ptr(A + batch * M * K, (M, K), (sam, sak), (top, 0), (BM, BK), (1, 0))
    b = tl.make_block_ptr(B + batch * K * N, (K, N), (sbk, sbn), (0, left), (BK, BN), (1, 0))
    c = tl.make_block_ptr(C + batch * M * N, (M, N), (N, 1), (top, left), (BM, BN), (1, 0))
    acc = tl.zeros((BM, BN), dtype=tl.int32 if A.dtype.element_ty == tl.int8 else tl.float32)
    for _ in range(0, K, BK):
        acc += tl.dot(tl.load(a, boundary_check=(0, 1)), tl.load(b, boundary_check=(0, 1)))
        a = tl.advance(a, (0, BK))
        b = tl.advance(b, (BK, 0))
    tl.store(c, acc.to(C.dtype.element_ty), boundary_check=(0, 1))
