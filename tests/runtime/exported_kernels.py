"""The program that test_export_calls.py exports. It launches on the CPU, with the friendliest arguments."""

import math

import numpy as np
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def aligned(count, dtype="float32"):
    whole = np.arange(count + 64).astype(dtype)
    start = -whole.ctypes.data % 64 // whole.itemsize
    return whole[start : start + count]


@triton.jit
def gather(X, Out, n, stride, shift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i * stride, mask=i < n)
    tl.store(Out + i, x + (i + shift) // 16 + shift % 16, mask=i < n)


@triton.jit
def relay(X, Out, n):
    """Each step reads what the one before wrote, if X lies one row before Out."""
    for row in range(n):
        i = row * 128 + tl.arange(0, 128)
        tl.store(Out + i, tl.load(X + i) + 1)


@triton.jit
def far(X, Out, pitch):
    row = tl.arange(0, 4)
    tl.store(Out + row, tl.load(X + row * pitch))


@triton.jit
def window(Out, start, end):
    i = start + tl.arange(0, 16)
    tl.store(Out + (i - start), 1.0, mask=i < end)


@triton.jit
def square(Out, x):
    tl.store(Out, x * x)


@triton.jit
def finish(X, Bias, Out, limit, sizes, ACT: tl.constexpr, TYPE: tl.constexpr, TWICE: tl.constexpr = False):
    i = tl.arange(0, 8)
    x = tl.load(X + i).to(TYPE) * sizes[0] + sizes[1]
    if Bias is not None:
        x += tl.load(Bias + i)
    if limit is not None:
        x = tl.minimum(x, limit)
    if ACT == "relu":
        x = tl.maximum(x, 0)
    tl.store(Out + i, 2 * x if TWICE else x)


@triton.heuristics({"EVEN": lambda a: a["n"] % a["BLOCK"] == 0, "steps": lambda a: triton.cdiv(a["n"], a["BLOCK"])})
@triton.jit
def fill(Out, n, steps, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    for step in range(steps):
        i = step * BLOCK + tl.arange(0, BLOCK)
        tl.store(Out + i, 1.0, mask=None if EVEN else i < n)


@triton.heuristics({"BLOCK": lambda a: triton.next_power_of_2(a["n"]), "width": lambda a: a["X"].shape[0]})
@triton.jit
def total(X, Out, n, width, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(Out, tl.sum(tl.load(X + i, mask=i < n)) + width)


BLOCKS = [triton.Config({"BLOCK": size}) for size in (16, 64)]
OPTIONS = dict(do_bench=lambda launch, quantiles: TIMES.pop(0), cache_results=False)
TIMES = []


@triton.autotune(BLOCKS, key=["n"], **OPTIONS)
@triton.jit
def tuned(Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, BLOCK, mask=i < n)


def dividing(configs, arguments, **keywords):
    return [config for config in configs if arguments["n"] % config.kwargs["BLOCK"] == 0]


@triton.autotune(BLOCKS, key=["n"], prune_configs_by={"early_config_prune": dividing}, **OPTIONS)
@triton.jit
def pruned(Out, n, BLOCK: tl.constexpr):
    tl.store(Out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), BLOCK)


@triton.autotune(BLOCKS, key=[], **OPTIONS)
@triton.jit
def whole(Out, BLOCK: tl.constexpr):
    tl.store(Out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), BLOCK)


@triton.jit
def sizes_of_grid(Out, a, b):
    if tl.program_id(0) + tl.program_id(1) + tl.program_id(2) == 0:
        for axis in tl.static_range(3):
            tl.store(Out + axis, tl.num_programs(axis))


def odd_grid(a, b):
    return a // b % 5 + 1, min(abs(a - b), 3), math.ceil(b * b / 7) + (a > b)


def set_block(arguments):
    if isinstance(arguments["source"], TensorDescriptor):
        arguments["source"].block_shape = [arguments["ROWS"], 16]


@triton.autotune([triton.Config({"ROWS": 8}, pre_hook=set_block)], key=[])
@triton.jit
def described(source, Out, rows, ROWS: tl.constexpr):
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    tl.store(Out + row, tl.sum(source.load([tl.program_id(0) * ROWS, 0]), 1), mask=row < rows)


@triton.jit(debug=True)
def insist(X):
    assert tl.load(X) >= 0, 'a "negative" */ value??/'


@triton.jit
def together(Out):
    tl.atomic_add(Out, 1)


if __name__ == "__main__":
    x, out, n = aligned(1024), aligned(1024), 256
    gather[(triton.cdiv(n, 128),)](x, out, n, 1, 32, BLOCK=128)
    relay[(1,)](x, out, 4)
    far[(1,)](x, out, 16)
    window[(1,)](out, 16, 32)
    square[(1,)](aligned(1, "int64"), 3)
    finish[(1,)](x, None, out, None, (2, 3), "relu", tl.float32)
    finish[(1,)](x, x, out, 4.0, (2, 3), None, tl.float16)
    fill[(1,)](out, 64, BLOCK=16)
    total[(1,)](x, out, 100)
    for n, TIMES[:] in ((32, [1, 2]), (1000, [2, 1])):
        tuned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](out, n)  # noqa: B023
    n, TIMES[:] = 128, [2, 1, 2, 1]
    pruned[lambda meta: (n // meta["BLOCK"],)](out, n)
    whole[lambda meta: (out.size // meta["BLOCK"],)](out)
    a, b = 9, 4
    sizes_of_grid[odd_grid(a, b)](aligned(3, "int32"), a, b)
    rows = 16
    described[lambda meta: (triton.cdiv(rows, meta["ROWS"]),)](
        TensorDescriptor(x, [16, 16], [16, 1], [1, 1]), out, rows
    )
    insist[(1,)](x)
    together[(2,)](aligned(1, "int32"), launch_cooperative_grid=True)
