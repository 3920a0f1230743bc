"""relu(A @ B), in three tiers.

naive       A program makes one element, from a row and a column. It loads two numbers for each multiplication.
blocked     A program makes a tile, from a band of rows and a band of columns. With 64 x 64, each number that is loaded
            serves 64 multiplications, and `tl.dot` puts them on a GPU's tensor cores.
autotuned   The same kernel, with whichever tile is fastest for these sizes on this device.

The ReLU costs nothing, since it is applied while the tile is still on the chip.
"""

import sys

import torch
import triton
import triton.language as tl
from triton.testing import Benchmark, do_bench, perf_report

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPE = torch.float16 if DEVICE == "cuda" else torch.float32


@triton.jit
def naive_kernel(A, B, C, N, K, BK: tl.constexpr):
    row, column = tl.program_id(1), tl.program_id(0)
    products = tl.zeros((BK,), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + row * K + k, mask=k < K, other=0.0)
        b = tl.load(B + k * N + column, mask=k < K, other=0.0)
        products += a.to(tl.float32) * b.to(tl.float32)
    tl.store(C + row * N + column, tl.maximum(tl.sum(products), 0.0))


@triton.jit
def blocked_kernel(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    # A column of indices and a row of them broadcast to a tile.
    row = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    column = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), dtype=tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + row * K + k[None, :], mask=(row < M) & (k[None, :] < K), other=0.0)
        b = tl.load(B + k[:, None] * N + column, mask=(k[:, None] < K) & (column < N), other=0.0)
        total = tl.dot(a, b, total)
    tl.store(C + row * N + column, tl.maximum(total, 0.0), mask=(row < M) & (column < N))


TILES = [(64, 64, 4), (128, 128, 4), (128, 256, 8)]
autotuned_kernel = triton.autotune(
    [triton.Config({"BM": bm, "BN": bn, "BK": 64}, num_warps=warps) for bm, bn, warps in TILES], key=["M", "N", "K"]
)(blocked_kernel)


def matmul_relu(a: torch.Tensor, b: torch.Tensor, tier: str) -> torch.Tensor:
    """Of contiguous matrices."""
    if tier == "PyTorch":
        return torch.relu(a @ b)
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)

    def grid(chosen: dict[str, int]) -> tuple[int, int]:
        return triton.cdiv(m, chosen["BM"]), triton.cdiv(n, chosen["BN"])

    if tier == "naive":
        naive_kernel[(n, m)](a, b, c, n, k, BK=128)
    elif tier == "blocked":
        blocked_kernel[grid](a, b, c, m, n, k, BM=64, BN=64, BK=32)
    else:
        autotuned_kernel[grid](a, b, c, m, n, k)
    return c


def check() -> None:
    for tier, (m, n, k) in {"naive": (5, 7, 150), "blocked": (70, 90, 50), "autotuned": (70, 88, 72)}.items():
        # Small whole numbers, so that every order and every precision gives the same result.
        a, b = (torch.randint(-3, 4, shape, device=DEVICE).to(DTYPE) for shape in ((m, k), (k, n)))
        assert torch.equal(matmul_relu(a, b, tier), torch.relu(a @ b))


def gigaflops(size: int, tier: str) -> float:
    if tier == "naive" and size > (1000 if DEVICE == "cuda" else 500):
        return float("nan")  # too slow to wait for
    a, b = (torch.randn(size, size, device=DEVICE, dtype=DTYPE) for _ in range(2))
    return 2 * size**3 / do_bench(lambda: matmul_relu(a, b, tier), return_mode="median") / 1e6


if __name__ == "__main__":
    check()
    print(f"The results on {DEVICE} match PyTorch's.")
    sizes = (
        [72] if "--small" in sys.argv else [400, 800, 1600, 3200, 6400] if DEVICE == "cuda" else [200, 400, 800, 1600]
    )
    tiers = ["naive", "blocked", "autotuned", "PyTorch"]
    sweep = Benchmark(["size"], sizes, "tier", tiers, tiers, "matmul", {}, ylabel="GFLOP/s", y_log=True)
    perf_report(sweep)(gigaflops).run(print_data=True, save_path="plots")
