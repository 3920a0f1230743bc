"""Neighbouring programs that run as one on a CPU."""

import pytest
import torch
from random_neighbours import random_neighbours
from random_tensors import find_difference
from snippets import define

import despina
from despina import _native

# More threads would need larger grids.
pytestmark = [pytest.mark.devices("cpu"), pytest.mark.usefixtures("one_thread")]

MATMUL = """\
def matmul(A, B, C, Scales, M, N, K):
    rows, columns = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 32 + tl.arange(0, 32)
    s, t = tl.load(Scales + tl.program_id(0)), tl.load(Scales + tl.program_id(1))
    acc = tl.zeros((32, 32), tl.float32)
    for k in range(0, K, 16):
        ks = k + tl.arange(0, 16)
        a = tl.load(A + rows[:, None] * K + ks, mask=(rows < M)[:, None] & (ks < K))
        b = tl.load(B + ks[:, None] * N + columns, mask=(ks < K)[:, None] & (columns < N))
        {step}
    {end}
    tl.store(C + rows[:, None] * N + columns, acc, mask=(rows < M)[:, None] & (columns < N))
"""
STEP = "acc += tl.dot(a, b)"


def multiply(kernel, a, b, scales):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n)
    return c, "fusion" in kernel[despina.cdiv(m, 32), despina.cdiv(n, 32)](a, b, c, scales, m, n, k).asm


@pytest.mark.parametrize("seed", [1, 2, 4, 5])
def test_random_neighbours(device, seed):
    case = random_neighbours(seed, 1)
    found, _ = case.run(device)
    _native.redirect(interprets=True)
    assert find_difference(found, case.run("cpu")[0]) is None, case.text


@pytest.mark.parametrize(
    ("step", "end", "fuses"),
    [
        (STEP, "", True),
        (STEP, "acc = acc * s + 0.3", True),
        ("acc += tl.dot(a, b) * t", "acc *= tl.sigmoid(acc)", True),
        (STEP, "acc += s * t", False),
        (STEP, "acc = acc * s; acc = (acc + t) * acc", False),
        (f"{STEP}; acc += tl.dot(tl.abs(a), b)", "", False),
    ],
)
def test_a_row_has_the_same_bits_in_any_batch(device, step, end, fuses):
    kernel = define(MATMUL.format(step=step, end=end), "matmul")
    a, b, scales = torch.randn(16 * 19, 300), torch.randn(300, 70), torch.randn(10)
    (few, are_few_fused), (many, are_many_fused) = (multiply(kernel, rows, b, scales) for rows in (a[:16], a))
    assert torch.equal(few, many[:16])
    assert (are_few_fused, are_many_fused) == (False, fuses)


@pytest.mark.parametrize(("k", "n"), [(1024, 300), (200, 257)])
def test_wide_slabs_of_crowded_or_ragged_operands(device, k, n):
    a, b = torch.randint(-2, 3, (250, k)).float(), torch.randint(-2, 3, (k, n)).float()
    c, is_fused = multiply(define(MATMUL.format(step=STEP, end=""), "matmul"), a, b, torch.ones(10))
    assert is_fused and torch.equal(c, a @ b)


def test_a_failed_assertion_names_the_program_as_written(device):
    kernel = define(MATMUL.format(step=STEP, end="tl.device_assert(s > 0, 'sign')"), "matmul")
    a, b, c, scales = torch.ones(320, 256), torch.ones(256, 64), torch.empty(320, 64), torch.ones(10)
    scales[7] = -1
    with pytest.raises(Exception, match=r"\(7, 0, 0\)"):
        kernel[10, 2](a, b, c, scales, 320, 64, 256, debug=True)
