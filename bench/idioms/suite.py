"""More rows for the same harness: `python bench/idioms/suite.py --device cpu`."""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
import torch.nn.functional as F

sys.path.append(str(Path(__file__).parents[1]))

import run
from workloads import Workload, cdiv, tolerance


def rms_norm(rows: int, width: int, device: str) -> Workload:
    x, out, gain = *torch.randn(2, rows, width, device=device), torch.randn(width, device=device)
    return Workload(
        "rms_norm_in_steps",
        "memory",
        2 * x.nbytes,
        out,
        [dict(BLOCK=256), dict(BLOCK=1024)],
        lambda k, c: k.rms_norm_in_steps[(rows,)](x, gain, out, width, **c),
        lambda: F.rms_norm(x, (width,), gain, 1e-6),
        1e-5,
    )


def matvec(rows: int, cols: int, device: str) -> Workload:
    a, x, out = (torch.randn(shape, device=device) for shape in ((rows, cols), (cols,), (rows,)))
    return Workload(
        "matvec",
        "memory",
        a.nbytes,
        out,
        [dict(BR=8, BC=512), dict(BR=64, BC=64)],
        lambda k, c: k.matvec[(cdiv(rows, c["BR"]),)](a, x, out, rows, cols, **c),
        lambda: a @ x,
        1e-5,
    )


def column_sums(rows: int, cols: int, device: str) -> Workload:
    x, out = torch.randn(rows, cols, device=device), torch.empty(cols, device=device)
    return Workload(
        "column_sums",
        "memory",
        x.nbytes,
        out,
        [dict(BR=32, BC=128), dict(BR=64, BC=32)],
        lambda k, c: k.column_sums[(cdiv(cols, c["BC"]),)](x, out, rows, cols, **c),
        lambda: x.sum(0),
        1e-5,
    )


def gather_rows(count: int, d: int, device: str) -> Workload:
    table, out, spare = (torch.randn(count, d, device=device) for _ in range(3))
    index = torch.randint(count, (count,), device=device)
    return Workload(
        "gather_rows",
        "memory",
        2 * out.nbytes,
        out,
        [dict(BR=4), dict(BR=32)],
        lambda k, c: k.gather_rows[(cdiv(count, c["BR"]),)](table, index, out, count, D=d, **c),
        lambda: torch.index_select(table, 0, index, out=spare),
        0.0,
    )


def row_argmax(rows: int, width: int, device: str) -> Workload:
    x, out = torch.randn(rows, width, device=device), torch.empty(rows, device=device)
    return Workload(
        "row_argmax",
        "memory",
        x.nbytes,
        out,
        [dict(BLOCK=1 << (width - 1).bit_length())],
        lambda k, c: k.row_argmax[(rows,)](x, out, width, **c),
        lambda: x.argmax(1),
        0.0,
    )


def gated_silu(n: int, dtype: torch.dtype, device: str) -> Workload:
    gate, up, out = torch.randn(3, n, dtype=dtype, device=device)
    return Workload(
        "gated_silu",
        "memory",
        3 * out.nbytes,
        out,
        [dict(BLOCK=1024)],
        lambda k, c: k.gated_silu[(cdiv(n, c["BLOCK"]),)](gate, up, out, n, **c),
        lambda: F.silu(gate).mul_(up),
        tolerance(dtype),
    )


def batched(name: str, shape: tuple[int, int, int, int], dtype: torch.dtype, device: str, turned: str = "") -> Workload:
    """`turned` names the operands that are stored transposed."""
    batch, m, n, k = shape

    def operand(letter: str, rows: int, cols: int) -> torch.Tensor:
        values = torch.randint(-3, 4, (batch, rows, cols), device=device).to(dtype)
        return values.mT.contiguous().mT if letter in turned else values

    a, b = operand("a", m, k), operand("b", k, n)
    out = torch.empty(batch, m, n, dtype=torch.float32 if dtype == torch.int8 else dtype, device=device)
    return Workload(
        name,
        "matmul",
        2 * batch * m * n * k,
        out,
        [dict(BM=128, BN=128, BK=32), dict(BM=64, BN=64, BK=32)],
        lambda mod, c: mod.batched_matmul[(cdiv(m, c["BM"]), cdiv(n, c["BN"]), batch)](
            a, b, out, m, n, k, *a.stride()[1:], *b.stride()[1:], **c
        ),
        lambda: torch._int_mm(a[0], b[0])[None] if dtype == torch.int8 else torch.bmm(a, b),
        tolerance(out.dtype),
    )


def on_device(device: str) -> Iterator[Workload]:
    yield rms_norm(1024, 4000, device)
    yield matvec(4096, 4000, device)
    yield column_sums(4096, 2000, device)
    yield gather_rows(16384, 256, device)
    yield row_argmax(2048, 3000, device)
    yield gated_silu(1 << 23, torch.bfloat16, device)
    yield batched("batched", (16, 256, 256, 256), torch.float32, device)
    yield batched("batched_turned", (4, 500, 500, 500), torch.float32, device, turned="ab")
    yield batched("few_rows", (1, 4, 4096, 2048), torch.float32, device, turned="b")
    yield batched("bfloat16", (1, 768, 768, 768), torch.bfloat16, device)
    yield batched("int8", (1, 1024, 1024, 1024), torch.int8, device)


def on_cpu() -> Iterator[Workload]:
    return on_device("cpu")


def on_gpu() -> Iterator[Workload]:
    return on_device("cuda")


if __name__ == "__main__":
    sys.exit(run.main(sys.modules[__name__]))
