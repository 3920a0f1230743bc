"""`python -m despina --demo`: three ordinary Triton kernels, each checked and timed beside PyTorch or NumPy."""

import importlib
import importlib.util
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy

from . import _demo_kernels as kernels
from . import cdiv, next_power_of_2, testing
from ._devices import CPU, default_device, properties_of

torch: Any = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
GPU = default_device() if torch else CPU
LIBRARY = "PyTorch" if torch else "NumPy"

Case = tuple[str, Any, Callable[[], Any], Callable[[], Any]]  # a title, the kernel's output, the kernel, the library


def random(*shape: int) -> Any:
    values = numpy.random.default_rng().standard_normal(shape, dtype=numpy.float32)
    if GPU != CPU:
        return torch.from_numpy(values).half().cuda()
    return torch.from_numpy(values) if torch else values


def library_softmax(x: Any) -> Any:
    if torch:
        return torch.softmax(x, -1)
    weights = numpy.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax() -> Case:
    rows, width = (2048, 4000) if GPU == CPU else (16384, 4000)
    x, out = random(rows, width), random(rows, width)
    return (
        f"softmax {rows} x {width}",
        out,
        lambda: kernels.softmax[(rows,)](x, out, width, BLOCK=next_power_of_2(width)),
        lambda: library_softmax(x),
    )


def matmul() -> Case:
    n = 1000 if GPU == CPU else 4000
    a, b, out = random(n, n), random(n, n), random(n, n)
    grid = (cdiv(n, 128), cdiv(n, 256))
    return (
        f"matmul {n} x {n} x {n}",
        out,
        lambda: kernels.matmul[grid](a, b, out, n, n, n, BM=128, BN=256, BK=64, num_warps=8),
        lambda: a @ b,
    )


def attention() -> Case:
    heads, length, depth = (8, 1024, 128) if GPU == CPU else (32, 4096, 128)
    q, k, v, out = (random(1, heads, length, depth) for _ in range(4))
    scale = 1 / math.sqrt(depth)

    def library() -> Any:
        if torch:
            return torch.nn.functional.scaled_dot_product_attention(q, k, v)
        return library_softmax(q @ k.swapaxes(2, 3) * scale) @ v

    grid = (length // 128, heads)
    return (
        f"attention {heads} x {length} x {depth}",
        out,
        lambda: kernels.attention[grid](q, k, v, out, length, scale, D=depth, BM=128, BN=128, num_warps=8),
        library,
    )


def relative_error(found: Any, expected: Any) -> float:
    found, expected = (x.float().cpu().numpy() if torch else x for x in (found, expected))
    return float(numpy.linalg.norm(found - expected) / numpy.linalg.norm(expected))


def main() -> int:
    device = properties_of(GPU)
    where = (
        f"the CPU, {device['multiprocessor_count']} threads, float32" if GPU == CPU else f"{device['name']}, float16"
    )
    print(f"Despina on {where}\n\n{'':28}{'Despina':>12}{LIBRARY:>12}{'speed':>9}{'error':>10}")
    wrong = 0
    for case in (softmax, matmul, attention):
        title, out, kernel, library = case()
        kernel()
        error = relative_error(out, library())
        is_right = error < (1e-5 if GPU == CPU else 2e-3)
        wrong += not is_right
        ours, theirs = (testing.do_bench(work, warmup=200, rep=300, return_mode="median") for work in (kernel, library))
        verdict = "ok" if is_right else "WRONG"
        print(f"{title:28}{ours:9.3f} ms{theirs:9.3f} ms{theirs / ours:8.2f}x{error:10.1e}  {verdict}")
    print(f"\nThe kernels are in {kernels.__file__}\nRun your own with: python -m despina your_script.py")
    return wrong


if __name__ == "__main__":
    sys.exit(main())
