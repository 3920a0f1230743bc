"""Cases on the borders of what the CPU back end rearranges: products, reductions, and stores that skip the caches."""

import itertools

import pytest
import torch
from snippets import define

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("cpu")


@despina.jit
def product(A, B, C, Rows, M, N, K, steps, BK: tl.constexpr, MASK_K: tl.constexpr, GATHER: tl.constexpr):
    """`steps` need not cover K, and B is stored transposed."""
    row, col, k = tl.program_id(0) * 32 + tl.arange(0, 32), tl.program_id(1) * 128 + tl.arange(0, 128), tl.arange(0, BK)
    source = tl.load(Rows + row, mask=row < M) if GATHER else row
    a, b = A + source[:, None] * K + k, B + col[:, None] * K + k
    acc = tl.zeros((32, 128), dtype=C.dtype.element_ty)
    for step in range(steps):
        deep = k < K - step * BK if MASK_K else True
        left, right = tl.load(a, mask=(row < M)[:, None] & deep), tl.load(b, mask=(col < N)[:, None] & deep)
        acc = tl.dot(left, right.T, acc, out_dtype=acc.dtype)
        a += BK
        b += BK
    tl.store(C + row[:, None] * N + col, acc, mask=(row < M)[:, None] & (col < N))


TYPES = [(torch.float32,) * 2, (torch.float64,) * 2, (torch.bfloat16, torch.float32), (torch.int8, torch.int32)]


@pytest.mark.parametrize(("operands", "sums"), TYPES)
@pytest.mark.parametrize(("masks_depth", "gathers"), [(True, False), (False, True)])
def test_merged_steps_take_just_the_depth_that_the_loop_does(device, operands, sums, masks_depth, gathers):
    m, n, k = 45, 199, 301
    limit = 128 if operands == torch.int8 else 4
    a, b = (torch.randint(-limit, limit, (rows, k)).to(operands) for rows in (m, n))
    rows = torch.randperm(m) if gathers else torch.arange(m)
    for steps in (-1, 0, 1, 4, 5, 9, *([10, 13] if masks_depth else [])):
        c = torch.full((m, n), 99, dtype=sums)
        product[(2, 2)](a, b, c, rows, m, n, k, steps, BK=32, MASK_K=masks_depth, GATHER=gathers)
        depth = max(steps, 0) * 32
        assert torch.equal(c, (a[rows, :depth].double() @ b[:, :depth].double().T).to(sums))


def test_masked_zeros_times_infinity_are_not_skipped(device):
    @despina.jit
    def kernel(A, B, C, depth):
        i = tl.arange(0, 16)
        tile = i[:, None] * 16 + i
        tl.store(C + tile, tl.dot(tl.load(A + tile, mask=(i < depth)[None, :]), tl.load(B + tile)))

    a, b, c = torch.ones(3, 16, 16)
    b[15, 3] = torch.inf
    kernel[(1,)](a, b, c, 5)
    assert c[:, 3].isnan().all()
    assert (c[:, 4] == 5).all()


@despina.jit(do_not_specialize=["rows", "columns", "limit"])
def reductions(X, Out, rows, columns, limit, other, AXIS: tl.constexpr):
    """Past `rows`, `columns` and `limit`, the tile stops varying, but is not zero."""
    r, c = tl.arange(0, 24)[:, None], tl.arange(0, 80)[None, :]
    x = tl.load(X + r * 80 + c, mask=(r < rows) & (c < columns), other=other)
    y = tl.where((c if AXIS else r) >= limit, 3, x * x + (r if AXIS else c))
    i = tl.arange(0, 24 if AXIS else 80)
    for n, result in enumerate((tl.sum(x, AXIS), tl.sum(y, AXIS), tl.min(y, AXIS), tl.argmax(y, AXIS))):
        tl.store(Out + n * 80 + i, result, mask=i < 23)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(("dtype", "other"), [(torch.float32, -2.0), (torch.float32, torch.inf), (torch.int32, 9)])
def test_a_reduction_counts_all_of_a_masked_tail(device, axis, dtype, other):
    x = torch.randint(-5, 6, (24, 80)).to(dtype)
    r, c = torch.arange(24)[:, None], torch.arange(80)[None, :]
    for rows, columns, limit in itertools.product((-1, 0, 3, 4, 22, 23, 24), (-9, 0, 32, 79, 80, 99), (-1, 7, 23, 90)):
        out = torch.zeros(4, 80, dtype=dtype)
        reductions[(1,)](x, out, rows, columns, limit, other, axis)
        loaded = torch.where((r < rows) & (c < columns), x, other)
        y = torch.where((c if axis else r) >= limit, 3, loaded * loaded + (r if axis else c))
        expected = torch.stack([loaded.sum(axis), y.sum(axis), y.amin(axis), y.argmax(axis)])
        assert torch.equal(out[:, :23], expected[:, :23].to(dtype)), (rows, columns, limit)


@pytest.mark.parametrize("test", ["i < n", "i <= n", "i > n", "i >= n"])
def test_a_comparison_that_wraps_round_has_no_tail(device, test):
    text = f"def kernel(Out, origin, n):\n    i = origin + tl.arange(0, 50)\n    tl.store(Out, tl.sum(({test}) * 3))\n"
    kernel, out = define(text, "kernel"), torch.zeros(1, dtype=torch.int32)
    for origin, n in itertools.product((-7, 20, 2**31 - 50, 2**31 - 20), (-(2**31), -7, 30, 68, 69, 2**31 - 9)):
        kernel[(1,)](out, origin, n)
        assert out == 3 * eval(test, {"i": (origin + torch.arange(50)).int(), "n": n}).sum(), (origin, n)


def test_a_kernel_too_long_for_the_optimiser(device):
    @despina.jit
    def kernel(X, Out, n):
        i = tl.arange(0, 16)
        x = tl.load(X + i[:, None] * 16 + i)
        row = tl.sum(tl.exp2(tl.dot(x, x)), 0)
        for copy in tl.static_range(250):
            tl.store(Out + copy * n + i, row, mask=i < n)

    x, out = torch.randint(-1, 2, (16, 16)).half(), torch.zeros(251, 13)
    kernel[(1,)](x, out, 13)
    torch.testing.assert_close(out[:250], torch.exp2(x.float() @ x.float()).sum(0)[:13].expand(250, 13))
    assert not out[250].any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
def test_a_large_output_is_written_exactly_at_every_alignment(device, dtype):
    @despina.jit
    def kernel(X, Out, pitch, first, width):
        col = tl.arange(0, 1024)
        x = tl.load(X + col, mask=col < width - 7, other=5)
        tl.store(Out + tl.program_id(0) * pitch + col, x - tl.min(x), mask=(col >= first) & (col < width))

    pitch, first, width = 1001, 3, 990
    rows = (1 << 27) // (pitch * dtype.itemsize)
    x, out = (torch.arange(1024) % 100 + 1).to(dtype), torch.full((rows, pitch), -1, dtype=dtype)
    kernel[(rows,)](x, out, pitch, first, width)
    expected = torch.full((pitch,), -1, dtype=dtype)
    expected[first : width - 7], expected[width - 7 : width] = x[first : width - 7] - 1, 4
    assert torch.equal(out, expected.expand(rows, pitch))
