"""Data wraps, a variable has one value in all its uses, and indices of large tensors do not overflow."""

import sys

import pytest
import torch
from random_integers import large_tensor
from snippets import define

import despina
import despina.language as tl


def zeros(size, device, dtype=torch.int64):
    return torch.zeros(size, dtype=dtype, device=device)


@pytest.fixture(params=["small", "large"])
def other(request, device):
    """An argument that the kernel does not use, but that decides whether the launch is large."""
    return large_tensor(str(device)) if request.param == "large" else zeros(1, device)


@despina.jit
def store_unless_overflowed(A, B, Out, Other):
    i = tl.arange(0, 4)
    a = tl.load(A + i)
    total = a + tl.load(B + i)
    tl.store(Out + i, total, mask=total >= a)


@pytest.mark.parametrize("dtype", [torch.int8, torch.int16, torch.int32])
def test_data_wraps_in_a_mask(device, other, dtype):
    top = torch.iinfo(dtype).max
    a, b = (torch.tensor(values, dtype=dtype, device=device) for values in ([1, top, top - 1, 5], [1, 1, 7, 5]))
    out = zeros(4, device, dtype)
    store_unless_overflowed[(1,)](a, b, out, other)
    assert out.tolist() == [2, 0, 0, 10]


@pytest.mark.parametrize(
    ("condition", "number", "model"),
    [
        ("(i + n) * 1103515245 + 12345 > 0", 7, lambda i: (i + 7) * 1103515245 + 12345 > 0),
        ("(i.to(tl.int64) + n).to(tl.int32) >= 0", 2**31 - 4, lambda i: i < 4),
        ("i <= n", sys.maxsize, lambda i: i >= 0),
        ("8 - (64 + i) < n", sys.maxsize, lambda i: i >= 0),
        ("i - 4 > n", -sys.maxsize, lambda i: i >= 0),
    ],
)
def test_a_condition_is_the_same_as_a_mask_and_as_data(device, other, condition, number, model):
    text = f"""def kernel(Out, Other, n):
    i = tl.arange(0, 32)
    tl.store(Out + i, 1, mask={condition})
    tl.store(Out + 32 + i, tl.where({condition}, 1, 0))
"""
    out = zeros(64, device)
    define(text, "kernel")[(1,)](out, other, number)
    assert out.tolist() == 2 * model(torch.arange(32, dtype=torch.int32)).tolist()


@pytest.mark.parametrize(("start", "sign", "condition"), [(-(2**31), "-", "j < 0"), (2**31 - 1, "+", "j >= 0")])
def test_lanes_that_a_wrap_masks_off_stay_off(device, start, sign, condition):
    """The first lane passes the comparison, and is masked off by the other."""
    text = f"""def kernel(X, Start):
    i = tl.arange(0, 16)
    j = tl.load(Start) {sign} i
    tl.store(X + i, tl.load(X + j, mask=({condition}) & (i % 2 == 1), other=3))
"""
    x = zeros(16, device)
    define(text, "kernel")[(1,)](x, torch.tensor([start], dtype=torch.int32, device=device))
    assert x.tolist() == [3] * 16


@despina.jit
def shifted_copy(X, Out, pad, n):
    i = tl.arange(0, 64) - pad
    tl.store(Out + i, tl.load(X + i % n), mask=(i >= 0) & (i < n))


def test_a_remainder_whose_negative_lanes_are_not_stored(device):
    out = zeros(2, device)
    shifted_copy[(1,)](torch.arange(64, device=device)[32:], out, 3, 2)
    assert out.tolist() == [32, 33]


SUMS_OF_THE_END = {
    "mask": "total = tl.sum(tl.load(X + i, mask=i < n))",
    "where": "total = tl.sum(tl.where(i < n, tl.load(X + i), 0))",
    "minimum": "total = tl.sum(tl.load(X + i, mask=i < tl.minimum(start + 64, n)))",
    "branch": "total = tl.sum(tl.load(X + i, mask=i < n)) if start < n and start > 0 else 0",
    "loop bounds": "for k in range(start, tl.minimum(start + 64, n)): total += tl.load(X + k)",
    "loop across the limit": "for k in range(start - 128, n, 64): total += tl.sum(tl.load(X + k + j, mask=k + j < n))",
    "while": "while start < n: total += tl.load(X + start); start += 1",
    "rows": "total = tl.sum(tl.load(X + (first + j) * width, mask=j < 1)) * 5",
    "converted late": "total = tl.sum(tl.load(X + (first * width + j).to(tl.int64), mask=j < 5))",
    "moved": "total = tl.sum(tl.load(X + tl.flip(tl.split(tl.join(first * width + j, j))[0]), mask=j >= 59))",
    "divided": "total = tl.sum(tl.load(X + i // width * width + i % width, mask=i < n))",
    "block pointer": "total = tl.sum(tl.load(tl.make_block_ptr(X, [n], [1], [start], [64], [0]), boundary_check=[0]))",
}


@pytest.mark.parametrize("form", SUMS_OF_THE_END)
def test_indices_of_a_large_tensor_do_not_overflow(device, form):
    text = f"""def kernel(X, Out, first, n, width):
    start, j, total = (first + tl.program_id(0)) * 64, tl.arange(0, 64), 0
    i = start + j
    {SUMS_OF_THE_END[form]}
    tl.store(Out, total)
"""
    x, out, n = large_tensor(str(device)), zeros(1, device), 2**31 + 5
    x[2**31 - 128 : 2**31] = 0
    x[2**31 : 2**31 + 64] = 9
    define(text, "kernel")[(1,)](x, out, 2**31 // 64, n, 64)
    assert out.item() == 45


@pytest.mark.parametrize("offset", ["i", "i // n * n + i % n", "i.to(tl.int64)"])
@pytest.mark.parametrize("start", ["tl.program_id(0) * 2**20", "tl.program_id(1) << 20"])
def test_a_grid_that_would_overflow_an_index_makes_it_wide(device, start, offset):
    text = f"""def kernel(X, n):
    i = ({start}) + tl.arange(0, 4)
    tl.atomic_add(X + {offset}, 1, mask=i < n)
"""
    kernel, x = define(text, "kernel"), zeros(4, device, torch.int32)
    codes = [kernel[(size, 1) if "(0)" in start else (1, size)](x, 3, num_warps=1) for size in (1, 2000, 4100)]
    assert x.tolist() == [3, 3, 3, 0]
    assert codes[0] is codes[1] is not codes[2]


@despina.jit
def seeds(Out):
    tl.store(Out + tl.program_id(0), (tl.program_id(0) * 2**20).to(tl.int64))


@pytest.mark.devices("eval", "cpu")
def test_data_wraps_in_any_grid(device):
    out = zeros(4100, device)
    seeds[(4100,)](out)
    assert torch.equal(out, (torch.arange(4100, dtype=torch.int32) * 2**20).long())


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("size", [20, 2**31 + 20])
@pytest.mark.parametrize("program", ["tl.program_id(0)", "tl.program_id(0).to(tl.int64)"])
def test_a_remainder_at_the_edge_leaves_a_box(device, other, program, size):
    text = f"""def kernel(X, Out, Other, n):
    i = {program} * 16 + tl.arange(0, 16)
    tl.store(Out + i, tl.load(X + i % n), mask=i < n)
"""
    x, out = torch.arange(32), zeros(32, device)
    compiled = define(text, "kernel")[(2,)](x, out, other, size)
    assert torch.equal(out, x * (x < size))
    assert " rem " not in compiled.asm["optimized"] and "ptr[" not in compiled.asm["optimized"]
