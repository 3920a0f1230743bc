"""More rows for the same harness: `python bench/layers/suite.py --device cuda`."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1]))

import run
from workloads import Config, Workload, cdiv, tolerance


def tiles(*rows: tuple[int, int, int, int], **common: int) -> list[Config]:
    return [{"BM": m, "BN": n, "num_warps": warps, "num_stages": stages, **common} for m, n, warps, stages in rows]


def attention_backward(heads: int, length: int, d: int, dtype: torch.dtype, device: str) -> Workload:
    q, k, v = inputs = [torch.randn(1, heads, length, d, dtype=dtype, device=device, requires_grad=True) for _ in "qkv"]
    dout, grads = torch.randn_like(q), torch.empty(3, *q.shape, dtype=dtype, device=device)
    result = F.scaled_dot_product_attention(q, k, v)
    with torch.no_grad():
        rows = [(a.float() @ b.float().T * d**-0.5).logsumexp(1) for a, b in zip(q[0], k[0], strict=True)]
        known = (q, k, v, dout, torch.stack(rows) / math.log(2), (result.float() * dout).sum(-1))

    def launch(kernels: ModuleType, config: Config) -> None:
        grid = (length // config["BM"], heads)
        swapped = config | {"BM": config["BN"], "BN": config["BM"]}
        kernels.attention_backward_q[grid](*known, grads[0], length, d**-0.5, D=d, **config)
        kernels.attention_backward_kv[grid](*known, grads[1], grads[2], length, d**-0.5, D=d, **swapped)

    configs = tiles((128, 64, 8, 3), (128, 32, 8, 4), (64, 64, 4, 2), (64, 32, 4, 3))
    return Workload(
        f"attention_backward_d{d}",
        "attention",
        10 * heads * length**2 * d,
        grads,
        configs,
        launch,
        lambda: torch.autograd.grad(result, inputs, dout, retain_graph=True),
        tolerance(dtype),
        torch.stack,
    )


def layer_norm_backward(rows: int, width: int, dtype: torch.dtype, device: str) -> Workload:
    x, dout = (torch.randn(rows, width, dtype=dtype, device=device) for _ in range(2))
    gain, bias = (torch.randn(width, dtype=dtype, device=device) for _ in range(2))
    _, mean, rstd = torch.native_layer_norm(x, (width,), gain, bias, 1e-5)
    out = torch.empty(rows + 2, width, dtype=dtype, device=device)
    block, shrink = 1 << (width - 1).bit_length(), rows**-0.5  # so that the sums over rows do not dwarf the rest
    partials = torch.empty(cdiv(rows, 16), 2, width, device=device)

    def launch(kernels: ModuleType, config: Config) -> None:
        count = cdiv(rows, config["ROWS"])
        kernels.layer_norm_backward[(count,)](
            x, gain, mean, rstd, dout, out, partials, rows, width, BLOCK=block, **config
        )
        torch.mul(partials[:count].sum(0), shrink, out=out[rows:])

    return Workload(
        f"layer_norm_backward_{width}",
        "memory",
        3 * x.nbytes,
        out,
        [{"ROWS": count, "num_warps": warps} for count, warps in [(32, 8), (64, 8), (64, 16), (128, 16)]],
        launch,
        lambda: torch.ops.aten.native_layer_norm_backward(dout, x, (width,), mean, rstd, gain, bias, [True] * 3),
        tolerance(dtype),
        lambda grads: torch.cat([grads[0], torch.stack(grads[1:]) * shrink]),
    )


def linear(name: str, m: int, n: int, k: int, dtype: torch.dtype, device: str, configs: list[Config]) -> Workload:
    x, w = (torch.randn(rows, k, device=device).to(dtype) for rows in (m, n))
    is_fp8 = dtype.itemsize == 1
    out, one = (
        torch.empty(m, n, dtype=torch.bfloat16 if is_fp8 else dtype, device=device),
        torch.ones((), device=device),
    )

    def library() -> torch.Tensor:
        if is_fp8:
            return torch._scaled_mm(x, w.T, one, one, out_dtype=out.dtype, use_fast_accum=True)
        return F.linear(x, w)

    return Workload(
        name,
        "matmul",
        2 * m * n * k,
        out,
        configs,
        lambda mod, c: mod.linear[(cdiv(m, c["BM"]), cdiv(n, c["BN"]))](x, w, out, m, n, k, 1.0, **c),
        library,
        tolerance(out.dtype),
    )


def linear_int4(m: int, n: int, k: int, dtype: torch.dtype, device: str, configs: list[Config]) -> Workload:
    """The library multiplies by weights that are already unpacked."""
    group = 128
    x, out = torch.randn(m, k, dtype=dtype, device=device), torch.empty(m, n, dtype=dtype, device=device)
    packed = torch.randint(-(2**31), 2**31, (k // 8, n), device=device).int()
    scales = torch.rand(k // group, n, dtype=dtype, device=device) / 8
    nibbles = packed[:, None] >> torch.arange(0, 32, 4, device=device)[:, None] & 15
    weights = (nibbles.reshape(k, n) - 8).to(dtype) * scales.repeat_interleave(group, 0)
    return Workload(
        "matmul_int4",
        "matmul",
        2 * m * n * k,
        out,
        configs,
        lambda mod, c: mod.linear_int4[(cdiv(m, c["BM"]), n // c["BN"])](x, packed, scales, out, m, n, k, group, **c),
        lambda: x @ weights,
        tolerance(dtype),
    )


def paged_attention(sequences: int, heads: int, longest: int, d: int, dtype: torch.dtype, device: str) -> Workload:
    """The library attends over a cache that is already gathered, and padded to the longest sequence."""
    group, page = 4, 16
    q, out = (torch.randn(sequences, heads, group, d, dtype=dtype, device=device) for _ in range(2))
    caches = [torch.randn(sequences * longest // page, page, heads, d, dtype=dtype, device=device) for _ in "kv"]
    pages = torch.randperm(len(caches[0]), device=device).reshape(sequences, -1).int()
    lengths = torch.randint(longest // 2, longest, (sequences,), device=device).int()
    k, v = (cache[pages].flatten(1, 2).transpose(1, 2).contiguous() for cache in caches)
    live = (torch.arange(longest, device=device) < lengths[:, None])[:, None, None]
    return Workload(
        "paged_decode_attention",
        "memory",
        2 * int(lengths.sum()) * heads * d * dtype.itemsize,
        out,
        [
            {"BN": n, "num_warps": w, "num_stages": s}
            for n, w, s in [(32, 4, 3), (64, 4, 2), (64, 4, 3), (128, 4, 2), (64, 2, 3)]
        ],
        lambda mod, c: mod.paged_attention[(sequences, heads)](
            q, *caches, pages, lengths, out, pages.shape[1], d**-0.5, heads, group, d, page, **c
        ),
        lambda: F.scaled_dot_product_attention(q, k, v, live),
        tolerance(dtype),
    )


def on_gpu() -> Iterator[Workload]:
    f16, bf16, gpu = torch.float16, torch.bfloat16, "cuda"
    yield attention_backward(32, 4096, 128, bf16, gpu)
    yield layer_norm_backward(32768, 4096, bf16, gpu)
    large = tiles((128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 4), (128, 128, 4, 4), BK=128)
    yield linear("matmul_fp8", 4096, 4096, 8192, torch.float8_e4m3fn, gpu, large)
    yield linear_int4(
        512, 8192, 4096, f16, gpu, tiles((128, 128, 4, 3), (128, 128, 8, 4), (256, 128, 8, 3), (128, 64, 4, 4), BK=64)
    )
    narrow = tiles((16, 32, 2, 5), (16, 64, 4, 4), (16, 64, 4, 6), (16, 128, 4, 4), BK=128)
    yield linear("matmul_decode", 16, 16384, 8192, bf16, gpu, narrow)
    yield paged_attention(128, 8, 2048, 128, f16, gpu)


def on_cpu() -> Iterator[Workload]:
    f32, cpu = torch.float32, "cpu"
    yield attention_backward(4, 1024, 128, f32, cpu)
    yield layer_norm_backward(1024, 4096, f32, cpu)
    yield linear_int4(128, 1024, 1024, f32, cpu, tiles((128, 128, 4, 3), (128, 64, 4, 4), BK=64))
    yield linear("matmul_decode", 16, 4096, 2048, f32, cpu, tiles((16, 64, 4, 4), (16, 128, 4, 4), BK=128))
    yield paged_attention(16, 4, 1024, 128, f32, cpu)


if __name__ == "__main__":
    sys.exit(run.main(sys.modules[__name__]))
