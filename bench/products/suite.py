"""More rows for the same harness: `python bench/products/suite.py --device cuda`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1]))

import run
from workloads import Config, Workload, cdiv, tolerance

MATMUL_TILES = [
    {"BM": m, "BN": n, "BK": k, "num_warps": warps, "num_stages": stages}
    for m, n, k, warps, stages in [(128, 256, 64, 8, 3), (128, 128, 64, 4, 4), (128, 128, 32, 4, 3)]
]
ATTENTION_TILES = [
    {"BM": m, "BN": n, "num_warps": warps, "num_stages": 3}
    for m, n, warps in [(128, 128, 8), (128, 64, 8), (64, 64, 4)]
]


def batched_linear(batch: int, m: int, n: int, k: int, dtype: torch.dtype, device: str, turned: str = "") -> Workload:
    """`turned` names the operands that are stored transposed. The library is spared the bias and the activation."""
    a, b = (torch.randn(batch, *shape, dtype=dtype, device=device) / k**0.25 for shape in ((m, k), (k, n)))
    a, b = (x.mT.contiguous().mT if letter in turned else x for x, letter in ((a, "a"), (b, "b")))
    bias, out = torch.randn(n, dtype=dtype, device=device), torch.empty(batch, m, n, dtype=dtype, device=device)
    return Workload(
        "batched_linear" + "_turned" * bool(turned),
        "matmul",
        2 * batch * m * n * k,
        out,
        MATMUL_TILES,
        lambda mod, c: mod.batched_linear[(cdiv(m, c["BM"]), cdiv(n, c["BN"]), batch)](
            a, b, bias, out, m, n, k, *a.stride(), *b.stride(), **c
        ),
        lambda: torch.bmm(a, b),
        tolerance(dtype),
        lambda product: F.silu(product.float() + bias),
    )


def split_matmul(m: int, n: int, k: int, split: int, dtype: torch.dtype, device: str) -> Workload:
    a, b = (torch.randn(shape, dtype=dtype, device=device) for shape in ((m, k), (k, n)))
    out = torch.empty(m, n, dtype=torch.float32 if split > 1 else dtype, device=device)
    return Workload(
        f"split_matmul_{split}",
        "matmul",
        2 * m * n * k,
        out,
        MATMUL_TILES,
        lambda mod, c: mod.split_matmul[(cdiv(m, c["BM"]) * cdiv(n, c["BN"]), split)](
            a, b, out.zero_() if split > 1 else out, m, n, k, split, **c
        ),
        lambda: a @ b,
        tolerance(dtype),
    )


def add_product(m: int, n: int, k: int, dtype: torch.dtype, device: str) -> Workload:
    a, b, out, spare = (torch.randn(shape, dtype=dtype, device=device) for shape in ((k, m), (k, n), (m, n), (m, n)))
    return Workload(
        "add_product",
        "matmul",
        2 * m * n * k,
        out,
        MATMUL_TILES,
        lambda mod, c: mod.add_product[(cdiv(n, c["BN"]), cdiv(m, c["BM"]))](a, b, out.fill_(8), m, n, k, **c),
        lambda: spare.fill_(8).addmm_(a.T, b),
        tolerance(dtype),
    )


def routed_matmul(experts: int, each: int, n: int, k: int, dtype: torch.dtype, device: str) -> Workload:
    """The library multiplies rows that are already gathered."""
    count, padding = experts * each, -each % 128
    x, w, out = (torch.randn(shape, dtype=dtype, device=device) for shape in ((count, k), (experts, n, k), (count, n)))
    order = torch.randperm(count, device=device).reshape(experts, each)
    tokens, gathered = F.pad(order, (0, padding), value=count).int(), x[order]
    owners = torch.arange(experts, device=device).repeat_interleave((each + padding) // 128).int()
    return Workload(
        "routed_matmul",
        "matmul",
        2 * count * n * k,
        out,
        MATMUL_TILES,
        lambda mod, c: mod.routed_matmul[(tokens.numel() // c["BM"] * cdiv(n, c["BN"]),)](
            x, w, out, tokens, owners, count, n, k, **c
        ),
        lambda: torch.bmm(gathered, w.mT),
        tolerance(dtype),
        lambda rows: rows.flatten(0, 1)[order.flatten().argsort()],
    )


def grouped_attention(
    batch: int, heads: int, length: int, d: int, causal: bool, dtype: torch.dtype, device: str
) -> Workload:
    group = 2
    q, out, k, v = (
        torch.randn(batch, length, count, d, dtype=dtype, device=device)
        for count in (heads, heads, heads // group, heads // group)
    )
    log_mass = torch.empty(batch, heads, length, device=device)
    by_head = [x.transpose(1, 2) for x in (q, k, v)]
    return Workload(
        f"grouped_attention_d{d}" + "_causal" * causal,
        "attention",
        (2 if causal else 4) * batch * heads * length**2 * d,
        out,
        ATTENTION_TILES,
        lambda mod, c: mod.grouped_attention[(cdiv(length, c["BM"]), batch * heads)](
            q, k, v, out, log_mass, length, heads, group, d**-0.5, d, causal, **c
        ),
        lambda: F.scaled_dot_product_attention(*by_head, is_causal=causal, enable_gqa=True).transpose(1, 2),
        tolerance(dtype),
    )


def packed_attention(lengths: list[int], heads: int, d: int, dtype: torch.dtype, device: str) -> Workload:
    q, k, v, out = (torch.randn(sum(lengths), heads, d, dtype=dtype, device=device) for _ in range(4))
    edges = torch.tensor([0, *lengths], device=device).cumsum(0).int()
    sequences = list(zip(*(x.transpose(0, 1)[None].split(lengths, 2) for x in (q, k, v)), strict=True))

    def launch(kernels: ModuleType, config: Config) -> object:
        grid = (cdiv(max(lengths), config["BM"]), heads, len(lengths))
        return kernels.packed_attention[grid](q, k, v, out, edges, heads * d, d**-0.5, d, **config)

    return Workload(
        "packed_attention",
        "attention",
        4 * heads * d * sum(length**2 for length in lengths),
        out,
        ATTENTION_TILES,
        launch,
        lambda: [F.scaled_dot_product_attention(*sequence) for sequence in sequences],
        tolerance(dtype),
        lambda parts: torch.cat(parts, 2)[0].transpose(0, 1),
    )


def on_gpu() -> Iterator[Workload]:
    f16, bf16, gpu = torch.float16, torch.bfloat16, "cuda"
    yield batched_linear(16, 2000, 2048, 1536, bf16, gpu)
    yield batched_linear(8, 2048, 3072, 2048, f16, gpu, turned="ab")
    yield split_matmul(4096, 4096, 4160, 1, f16, gpu)
    yield split_matmul(1024, 1024, 32768, 4, f16, gpu)
    yield add_product(4096, 4096, 8000, bf16, gpu)
    yield routed_matmul(8, 2000, 4096, 2048, bf16, gpu)
    yield grouped_attention(2, 32, 4000, 128, False, bf16, gpu)
    yield grouped_attention(4, 32, 3001, 64, True, f16, gpu)
    yield packed_attention([3001, 1517, 4096, 2290], 32, 128, bf16, gpu)


def on_cpu() -> Iterator[Workload]:
    f32, cpu = torch.float32, "cpu"
    yield batched_linear(4, 500, 512, 384, f32, cpu)
    yield split_matmul(1024, 1024, 1040, 1, f32, cpu)
    yield add_product(1024, 1024, 1000, f32, cpu)
    yield routed_matmul(4, 250, 1024, 512, f32, cpu)
    yield grouped_attention(1, 8, 1000, 64, True, f32, cpu)
    yield packed_attention([751, 380, 1024], 4, 128, f32, cpu)


if __name__ == "__main__":
    sys.exit(run.main(sys.modules[__name__]))
