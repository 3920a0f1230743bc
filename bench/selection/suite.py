"""More rows for the same harness: `python bench/selection/suite.py --device cuda`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch

sys.path.append(str(Path(__file__).parents[1]))

import run
from workloads import Config, Workload


def histogram(name: str, rows: int, bins: int, used: int, device: str) -> Workload:
    """The elements fall in the first `used` bins."""
    width = 16384
    x = torch.randint(used, (rows, width), dtype=torch.int32, device=device)
    out = torch.empty(rows, bins, device=device)
    index, ones = x.long(), torch.ones(1, device=device).expand(x.shape)
    return Workload(
        name,
        "memory",
        x.nbytes,
        out,
        [dict(BLOCK=block, num_warps=warps) for block, warps in ((512, 2), (1024, 4), (4096, 8))],
        lambda k, c: k.histogram[(rows,)](x, out, width, bins, **c),
        lambda: torch.zeros_like(out).scatter_add_(1, index, ones),
        0.0,
    )


def row_tiles(width: int) -> list[Config]:
    return [dict(ROWS=max(1, 256 * warps // width), num_warps=warps) for warps in (1, 4, 8) if width <= 1024 * warps]


def top_k(rows: int, width: int, count: int, device: str) -> Workload:
    x, out = torch.randn(rows, width, device=device), torch.empty(rows, count, device=device)
    return Workload(
        f"top_{count}_of_{width}",
        "memory",
        x.nbytes,
        out,
        row_tiles(width),
        lambda k, c: k.top_k[(rows // c["ROWS"],)](x, out, width, count, **c),
        lambda: x.topk(count).values,
        0.0,
    )


def sort(rows: int, width: int, dtype: torch.dtype, device: str) -> Workload:
    x = torch.randint(-(2**50), 2**50, (rows, width), device=device).to(dtype)
    # The harness fills the result with NaN, so it holds floats.
    out = torch.empty_like(x, dtype=dtype if dtype.is_floating_point else torch.float64)
    return Workload(
        f"sort_{width}_{str(dtype).removeprefix('torch.')}",
        "memory",
        x.nbytes + out.nbytes,
        out,
        row_tiles(width),
        lambda k, c: k.sort[(rows // c["ROWS"],)](x, out, width, **c),
        lambda: x.sort().values,
        0.0,
    )


def on_device(device: str, rows: int) -> Iterator[Workload]:
    yield histogram("histogram_256", rows, 256, 256, device)
    yield histogram("histogram_256_one_used", rows, 256, 1, device)
    yield histogram("histogram_32", rows, 32, 32, device)
    yield histogram("histogram_8", rows, 8, 8, device)
    yield top_k(32 * rows, 256, 8, device)
    yield top_k(2 * rows, 4096, 64, device)
    yield sort(8 * rows, 1024, torch.float32, device)
    yield sort(8 * rows, 1024, torch.int64, device)


def on_cpu() -> Iterator[Workload]:
    return on_device("cpu", 64)


def on_gpu() -> Iterator[Workload]:
    return on_device("cuda", 2048)


if __name__ == "__main__":
    sys.exit(run.main(sys.modules[__name__]))
