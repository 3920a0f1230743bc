"""Block pointers: copy, transpose and row sums, with no index arithmetic.

A block pointer says what a matrix looks like (its shape and strides) and where a window on it is (its offsets and
size). `boundary_check` then stands in for the mask, and `tl.advance` slides the window. Despina finds the same windows
in plain pointer arithmetic, so choose whichever reads better: the speed is the same.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@triton.jit
def copy_kernel(X, Out, rows, columns, BLOCK: tl.constexpr):
    corner = (tl.program_id(1) * BLOCK, tl.program_id(0) * BLOCK)
    source = tl.make_block_ptr(X, (rows, columns), (columns, 1), corner, (BLOCK, BLOCK), order=(1, 0))
    target = tl.make_block_ptr(Out, (rows, columns), (columns, 1), corner, (BLOCK, BLOCK), order=(1, 0))
    tl.store(target, tl.load(source, boundary_check=(0, 1)), boundary_check=(0, 1))


@triton.jit
def transpose_kernel(X, Out, rows, columns, BLOCK: tl.constexpr):
    """The tile is turned round on the chip, so that both the load and the store run along rows."""
    top, left = tl.program_id(1) * BLOCK, tl.program_id(0) * BLOCK
    source = tl.make_block_ptr(X, (rows, columns), (columns, 1), (top, left), (BLOCK, BLOCK), order=(1, 0))
    target = tl.make_block_ptr(Out, (columns, rows), (rows, 1), (left, top), (BLOCK, BLOCK), order=(1, 0))
    tl.store(target, tl.trans(tl.load(source, boundary_check=(0, 1))), boundary_check=(0, 1))


@triton.jit
def row_sums_kernel(X, Out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    top = tl.program_id(0) * ROWS
    window = tl.make_block_ptr(X, (rows, columns), (columns, 1), (top, 0), (ROWS, COLUMNS), order=(1, 0))
    sums = tl.zeros((ROWS,), dtype=tl.float32)
    for _ in range(0, columns, COLUMNS):
        sums += tl.sum(tl.load(window, boundary_check=(0, 1), padding_option="zero"), axis=1)
        window = tl.advance(window, (0, COLUMNS))  # it gives a new pointer, and leaves the old one as it was
    tl.store(tl.make_block_ptr(Out, (rows,), (1,), (top,), (ROWS,), order=(0,)), sums, boundary_check=(0,))


def copy(x: torch.Tensor) -> torch.Tensor:
    """Here and below, x is a contiguous matrix."""
    rows, columns = x.shape
    out = x.new_empty(rows, columns)
    copy_kernel[(triton.cdiv(columns, 64), triton.cdiv(rows, 64))](x, out, rows, columns, BLOCK=64)
    return out


def transpose(x: torch.Tensor) -> torch.Tensor:
    rows, columns = x.shape
    out = x.new_empty(columns, rows)
    transpose_kernel[(triton.cdiv(columns, 64), triton.cdiv(rows, 64))](x, out, rows, columns, BLOCK=64)
    return out


def row_sums(x: torch.Tensor) -> torch.Tensor:
    rows, columns = x.shape
    out = x.new_empty(rows)
    row_sums_kernel[(triton.cdiv(rows, 4),)](x, out, rows, columns, ROWS=4, COLUMNS=512)
    return out


PAIRS = {
    "copy": (copy, torch.clone),
    "transpose": (transpose, lambda x: x.T.contiguous()),
    "row sums": (row_sums, lambda x: x.sum(1)),
}


def check() -> None:
    x = torch.randint(-99, 100, (70, 600), device=DEVICE).float()
    for ours, theirs in PAIRS.values():
        assert torch.equal(ours(x), theirs(x))


def benchmark(rows: int, columns: int) -> None:
    x = torch.randn(rows, columns, device=DEVICE)
    for name, pair in PAIRS.items():
        ours, theirs = (do_bench(lambda f=function: f(x), return_mode="median") for function in pair)
        print(f"{name:12}kernel {ours:8.3f} ms    PyTorch {theirs:8.3f} ms")


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    benchmark(*((70, 600) if "--small" in sys.argv else (8000, 6000) if DEVICE == "cuda" else (2400, 3000)))
