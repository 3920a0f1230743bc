"""Autotuning: let the machine choose the tile.

The best tile for summing columns depends on the matrix's shape, and on the device. `autotune` times each configuration
the first time that it meets a new `key`, and remembers the winner. Two things need care:

- The grid depends on the tile, so it is given as a function of the configuration.
- Timing runs the kernel many times. This one adds to its output, which `reset_to_zero` clears again.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import do_bench

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TILES = [(32, 512), (128, 128), (1024, 16)]


@triton.autotune(
    [triton.Config({"ROWS": rows, "COLUMNS": columns}, num_warps=8) for rows, columns in TILES],
    key=["rows", "columns"],
    reset_to_zero=["Out"],
)
@triton.jit
def column_sums_kernel(X, Out, rows, columns, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    column = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)
    x = tl.load(X + row * columns + column, mask=(row < rows) & (column < columns), other=0.0)
    tl.atomic_add(Out + column, tl.sum(x, axis=0), mask=column < columns, sem="relaxed")


def column_sums(x: torch.Tensor) -> torch.Tensor:
    """Of a contiguous matrix."""
    rows, columns = x.shape
    out = x.new_zeros(columns)

    def grid(chosen: dict[str, int]) -> tuple[int, int]:
        return triton.cdiv(rows, chosen["ROWS"]), triton.cdiv(columns, chosen["COLUMNS"])

    column_sums_kernel[grid](x, out, rows, columns)
    return out


def check() -> None:
    x = torch.randint(-9, 10, (150, 48), device=DEVICE).float()
    assert torch.equal(column_sums(x), x.sum(0))  # this call tunes
    assert torch.equal(column_sums(x), x.sum(0))  # and this one does not


def benchmark(rows: int, columns: int) -> None:
    x = torch.randn(rows, columns, device=DEVICE)
    ours = x.nbytes / do_bench(lambda: column_sums(x), return_mode="median") / 1e6
    theirs = x.nbytes / do_bench(lambda: x.sum(0), return_mode="median") / 1e6
    tile = "{ROWS} x {COLUMNS}".format(**column_sums_kernel.best_config.kwargs)
    print(f"{rows:8} x {columns:<6} best tile {tile:12}kernel {ours:7.1f} GB/s    PyTorch {theirs:7.1f} GB/s")


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    elements = 1 << 16 if "--small" in sys.argv else 1 << 25
    for columns in (16, 256, 16384):
        benchmark(elements // columns, columns)
