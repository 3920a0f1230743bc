"""Tuned kernels of our own, beside the vendor's libraries: `python bench/yardstick/suite.py --device cuda`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1]))

import run
from workloads import Config, Workload, cdiv, tolerance


def elementwise(kernel: str, n: int, dtype: torch.dtype, device: str) -> Workload:
    x, y, out = (torch.randn(n, dtype=dtype, device=device) for _ in range(3))
    spare = torch.empty_like(x)
    library = {"add": lambda: torch.add(x, y, out=spare), "add_gelu": lambda: F.gelu(torch.add(x, y, out=spare))}
    return Workload(
        kernel,
        "memory",
        3 * x.nbytes,
        out,
        [dict(BLOCK=1024), dict(BLOCK=4096, num_warps=8)],
        lambda k, c: getattr(k, kernel)[(cdiv(n, c["BLOCK"]),)](x, y, out, n, **c),
        library[kernel],
        tolerance(dtype),
    )


def total(n: int, device: str) -> Workload:
    x, out = torch.rand(n, device=device), torch.zeros(1, device=device)
    return Workload(
        "sum",
        "memory",
        x.nbytes,
        out,
        [dict(BLOCK=4096), dict(BLOCK=16384, num_warps=8)],
        lambda k, c: k.total[(cdiv(n, c["BLOCK"]),)](x, out.zero_(), n, **c),
        lambda: x.sum().reshape(1),
        1e-3,
    )


def rowwise(kernel: str, rows: int, width: int, dtype: torch.dtype, device: str) -> Workload:
    x, out = (torch.randn(rows, width, dtype=dtype, device=device) for _ in range(2))
    gain, bias = (torch.randn(width, dtype=dtype, device=device) for _ in range(2))
    spare = torch.empty_like(x)
    args, library = {
        "softmax": ((x, out, width, width), lambda: torch.softmax(x, 1, out=spare)),
        "running_sum": ((x, out, width, width), lambda: torch.cumsum(x, 1, out=spare)),
        "layer_norm": ((x, gain, bias, out, width, width, 1e-5), lambda: F.layer_norm(x, (width,), gain, bias)),
    }[kernel]
    block = 1 << (width - 1).bit_length()
    return Workload(
        f"{kernel}_{width}",
        "memory",
        2 * x.nbytes,
        out,
        [dict(BLOCK=block, num_warps=w) for w in ((2, 4) if block <= 1024 else (4, 8, 16))],
        lambda k, c: getattr(k, kernel)[(rows,)](*args, **c),
        library,
        tolerance(dtype),
    )


def transpose(rows: int, cols: int, device: str) -> Workload:
    x = torch.randn(rows, cols, device=device)
    out, spare = (torch.empty(cols, rows, device=device) for _ in range(2))
    return Workload(
        "transpose",
        "memory",
        2 * x.nbytes,
        out,
        [dict(BR=32, BC=32), dict(BR=64, BC=64, num_warps=8)],
        lambda k, c: k.transpose[(cdiv(rows, c["BR"]), cdiv(cols, c["BC"]))](x, out, rows, cols, **c),
        lambda: spare.copy_(x.t()),
        0.0,
    )


def matmul_configs(dtype: torch.dtype) -> list[Config]:
    depth = 128 // dtype.itemsize
    return [
        dict(BM=m, BN=n, BK=depth, num_warps=w, num_stages=s)
        for m, n, w, s in [(128, 256, 8, 3), (128, 256, 8, 4), (256, 128, 8, 4), (128, 128, 4, 4), (64, 128, 4, 4)]
    ]


def matmul(
    name: str,
    m: int,
    n: int,
    k: int,
    dtype: torch.dtype,
    device: str,
    wrap: bool = False,
    relu: bool = False,
    b_transposed: bool = False,
) -> Workload:
    a = torch.randn(m, k, dtype=dtype, device=device)
    b = (
        torch.randn(n, k, dtype=dtype, device=device).t()
        if b_transposed
        else torch.randn(k, n, dtype=dtype, device=device)
    )
    out, spare = (torch.empty(m, n, dtype=dtype, device=device) for _ in range(2))
    tf32 = dtype == torch.float32 and device == "cuda"
    return Workload(
        name,
        "matmul",
        2 * m * n * k,
        out,
        matmul_configs(dtype),
        lambda mod, c: mod.matmul[(cdiv(m, c["BM"]) * cdiv(n, c["BN"]),)](
            a, b, out, m, n, k, *a.stride(), *b.stride(), *out.stride(), WRAP=wrap, RELU=relu, **c
        ),
        lambda: torch.mm(a, b, out=spare),
        2e-3 if tf32 else tolerance(dtype),
        torch.relu if relu else torch.clone,
    )


def matmul_segments(lengths: list[int], n: int, k: int, dtype: torch.dtype, device: str) -> Workload:
    rows = sum(lengths)
    a, b = torch.randn(rows, k, dtype=dtype, device=device), torch.randn(len(lengths), k, n, dtype=dtype, device=device)
    out, spare = (torch.empty(rows, n, dtype=dtype, device=device) for _ in range(2))
    edges = torch.tensor([0, *lengths], device=device).cumsum(0)
    parts = list(zip(a.split(lengths), b, spare.split(lengths), strict=True))

    def library() -> torch.Tensor:
        for left, right, target in parts:
            torch.mm(left, right, out=target)
        return spare

    return Workload(
        "matmul_segments",
        "matmul",
        2 * rows * n * k,
        out,
        matmul_configs(dtype),
        lambda mod, c: mod.matmul_segments[(n // c["BN"], cdiv(max(lengths), c["BM"]), len(lengths))](
            a, b, out, edges, N=n, K=k, **c
        ),
        library,
        tolerance(dtype),
    )


def matmul_descriptors(size: int) -> Workload:
    a, b, out, spare = (torch.randn(size, size, dtype=torch.float16, device="cuda") for _ in range(4))
    resident = torch.cuda.get_device_properties(0).multi_processor_count
    return Workload(
        f"matmul_descriptors_{size}",
        "matmul",
        2 * size**3,
        out,
        matmul_configs(torch.float16),
        lambda k, c: k.matmul_descriptors[(resident,)](a, b, out, size, size, size, **c),
        lambda: torch.mm(a, b, out=spare),
        2e-3,
    )


def attention(heads: int, length: int, d: int, causal: bool, dtype: torch.dtype, device: str) -> Workload:
    q, k, v, out = (torch.randn(1, heads, length, d, dtype=dtype, device=device) for _ in range(4))
    backends = torch.nn.attention.SDPBackend

    def library() -> torch.Tensor:
        with torch.nn.attention.sdpa_kernel(backends.CUDNN_ATTENTION if device == "cuda" else backends.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    return Workload(
        f"attention_d{d}" + "_causal" * causal,
        "attention",
        (2 if causal else 4) * heads * length**2 * d,
        out,
        [
            dict(BM=m, BN=n, num_warps=w, num_stages=s)
            for m, n, w, s in [(128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (128, 64, 4, 3), (64, 64, 4, 3)]
        ],
        lambda mod, c: mod.attention[(length // c["BM"], heads)](
            q, k, v, out, length, d**-0.5, D=d, CAUSAL=causal, **c
        ),
        library,
        tolerance(dtype),
    )


def on_gpu() -> Iterator[Workload]:
    f32, f16, bf16, gpu = torch.float32, torch.float16, torch.bfloat16, "cuda"
    yield elementwise("add", 1 << 27, f32, gpu)
    yield elementwise("add_gelu", (1 << 27) + 5, bf16, gpu)
    yield total(1 << 28, gpu)
    yield rowwise("softmax", 32768, 4096, f16, gpu)
    yield rowwise("softmax", 131072, 1000, f16, gpu)
    yield rowwise("layer_norm", 32768, 5120, bf16, gpu)
    yield rowwise("running_sum", 16384, 4096, f32, gpu)
    yield transpose(8192, 8200, gpu)
    yield matmul("matmul_4096", 4096, 4096, 4096, f16, gpu)
    yield matmul("matmul_wrap_8192", 8192, 8192, 8192, bf16, gpu, wrap=True)
    yield matmul("matmul_ragged", 4000, 4104, 4072, f16, gpu)
    yield matmul("matmul_odd_pitch", 4001, 4103, 4071, f16, gpu)
    yield matmul("matmul_relu_shallow", 16384, 4096, 1024, bf16, gpu, relu=True, b_transposed=True)
    yield matmul("matmul_tf32", 4096, 4096, 4096, f32, gpu)
    yield matmul_segments([3001, 517, 2290, 4096, 1333, 2750], 4096, 2048, bf16, gpu)
    yield matmul_descriptors(4096)
    yield attention(64, 4096, 128, False, bf16, gpu)
    yield attention(64, 4096, 128, True, bf16, gpu)
    yield attention(128, 4096, 64, True, f16, gpu)


def on_cpu() -> Iterator[Workload]:
    f32, cpu = torch.float32, "cpu"
    yield elementwise("add", 1 << 24, f32, cpu)
    yield elementwise("add_gelu", (1 << 22) + 5, f32, cpu)
    yield total(1 << 24, cpu)
    yield rowwise("softmax", 1024, 4096, f32, cpu)
    yield rowwise("softmax", 4096, 1000, f32, cpu)
    yield rowwise("layer_norm", 768, 5120, f32, cpu)
    yield rowwise("running_sum", 1024, 4096, f32, cpu)
    yield transpose(2048, 2056, cpu)
    yield matmul("matmul_1024", 1024, 1024, 1024, f32, cpu)
    yield matmul("matmul_wrap_2048", 2048, 2048, 2048, f32, cpu, wrap=True)
    yield matmul("matmul_odd_pitch", 1001, 1031, 1015, f32, cpu)
    yield matmul_segments([751, 130, 572, 1024], 1024, 512, f32, cpu)
    yield matmul("matmul_relu_shallow", 2048, 1024, 256, f32, cpu, relu=True, b_transposed=True)
    yield attention(8, 1024, 128, False, f32, cpu)
    yield attention(16, 1024, 64, True, f32, cpu)


if __name__ == "__main__":
    sys.exit(run.main(sys.modules[__name__]))
