import math

import pytest
import torch
from snippets import integers

import despina
import despina.language as tl
from despina.tools import ragged_tma
from despina.tools.tensor_descriptor import TensorDescriptor


@despina.jit
def sum_blocks(X, Out, rows, columns, PADDING: tl.constexpr):
    block = tl.make_block_ptr(X, (rows, columns), (columns, 1), (-1, 0), (8, 4), (1, 0))
    total = tl.zeros((8, 4), block.dtype.element_ty)
    for _ in range(0, columns, 4):
        total += tl.load(block, boundary_check=(0, 1), padding_option=PADDING)
        block = block.advance((0, 4))
    tl.store(tl.make_block_ptr(Out, (8, 4), (4, 1), (0, 0), (8, 4), (1, 0)), total)


@pytest.mark.parametrize("padding, fill", [("zero", 0.0), ("nan", torch.nan)])
def test_block_pointers_are_bounded_on_both_sides(device, padding, fill):
    x, out = integers(5, 11).float().to(device), torch.empty(8, 4, device=device)
    sum_blocks[(1,)](x, out, 5, 11, padding)
    expected = torch.nn.functional.pad(x, (0, 1, 1, 2), value=fill).view(8, 3, 4).sum(1)
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)


@despina.jit
def add_through_descriptors(source, Target, rows, columns):
    target = tl.make_tensor_descriptor(Target, [rows, columns], [columns, 1], source.block_shape)
    place = [tl.program_id(0) * 8, tl.program_id(1) * 16]
    target.atomic_add(place, source.load(place))


def test_descriptors_from_the_host_and_from_the_kernel(device):
    x, out = integers(10, 20).to(device), torch.ones(12, 24, dtype=torch.int32, device=device)
    add_through_descriptors[(2, 2)](TensorDescriptor.from_tensor(x, [8, 16]), out, 12, 24)
    assert torch.equal(out, torch.nn.functional.pad(x, (0, 4, 0, 2)) + 1)


@despina.jit
def move_rows(X, Out, Rows):
    rows = tl.load(Rows + tl.arange(0, 8))
    picked = tl.make_tensor_descriptor(X, [8, 16], [16, 1], [1, 16]).gather(rows, 0)
    tl.make_tensor_descriptor(Out, [8, 16], [16, 1], [1, 16]).scatter(picked, 7 - rows, 0)


def test_gathering_and_scattering_rows(device):
    x, out = torch.randn(8, 16, device=device), torch.empty(8, 16, device=device)
    move_rows[(1,)](x, out, torch.randperm(8, device=device).int())
    assert torch.equal(out, x.flip(0))


@despina.jit
def follow_table(Table, Out):
    source = tl.load(Table + tl.program_id(0)).to(tl.pointer_type(tl.int1))
    lane = tl.arange(0, 4)
    value = tl.load(source + 3 - lane, lane < 3, True, cache_modifier=".cg", eviction_policy="evict_first")
    tl.store(Out + tl.program_id(0) * 4 + lane, value * 5, cache_modifier=".wt")


def test_pointers_loaded_from_memory(device):
    rows = [torch.tensor(row, dtype=torch.bool, device=device) for row in ([0, 1, 0, 0], [0, 0, 1, 1])]
    device.expose(*rows)
    out = torch.empty(2, 4, dtype=torch.bool, device=device)
    follow_table[(2,)](torch.tensor([row.data_ptr() for row in rows], device=device), out)
    assert out.int().tolist() == [[0, 0, 1, 1], [1, 1, 0, 1]]


@despina.jit
def update(Cells, Values, Old, atomic: tl.constexpr):
    lane = tl.arange(0, 16)
    tl.store(Old + lane, atomic(Cells + lane, tl.load(Values + lane), mask=lane < 12, sem="relaxed"), lane < 12)


@pytest.mark.parametrize(
    "atomic, reference, dtype",
    [
        (tl.atomic_add, torch.add, torch.float16),
        (tl.atomic_add, torch.add, torch.int64),
        (tl.atomic_max, torch.maximum, torch.float32),
        (tl.atomic_min, torch.minimum, torch.int32),
        (tl.atomic_and, torch.bitwise_and, torch.int32),
        (tl.atomic_or, torch.bitwise_or, torch.int64),
        (tl.atomic_xor, torch.bitwise_xor, torch.int32),
        (tl.atomic_xchg, lambda old, new: new, torch.float32),
    ],
)
def test_atomics(device, atomic, reference, dtype):
    before, values = integers(16, dtype=dtype).to(device), integers(16, dtype=dtype).to(device)
    cells, old = before.clone(), torch.zeros_like(before)
    update[(1,)](cells, values, old, atomic)
    assert torch.equal(cells, torch.cat([reference(before, values)[:12], before[12:]]))
    assert torch.equal(old[:12], before[:12])


@despina.jit
def add_under_lock(Lock, Total):
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    at = Total + tl.arange(0, 32)
    tl.store(at, tl.load(at) + tl.program_id(0))
    tl.atomic_xchg(Lock, 0)


def test_spin_lock(device):
    lock, total = torch.zeros(1, dtype=torch.int32, device=device), torch.zeros(32, device=device)
    add_under_lock[(20,)](lock, total)
    assert total.tolist() == [190] * 32


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("name", "expected"), [("max", torch.fmax), ("min", torch.fmin)])
def test_atomic_extremes_of_floats(device, dtype, name, expected):
    @despina.jit
    def meet(X, Y, Old, NAME: tl.constexpr):
        i = tl.arange(0, 64)
        y = tl.load(Y + i)
        tl.store(Old + i, tl.atomic_max(X + i, y) if NAME == "max" else tl.atomic_min(X + i, y))

    values = torch.tensor([-math.inf, -2, -1, 0, 3, math.inf, math.nan, -math.nan], dtype=dtype, device=device)
    before, y = values.repeat(8), values.repeat_interleave(8)
    x, old = before.clone(), torch.empty_like(y)
    meet[(1,)](x, y, old, name)
    torch.testing.assert_close((x, old), (expected(before, y), before), rtol=0, atol=0, equal_nan=True)


def test_atomic_loads_stores_and_polls(device):
    @despina.jit
    def kernel(X, Flags, Out):
        i = tl.arange(0, 8)
        tl.atomic_store(Flags + i, 3, scope="sys")
        seen = tl.atomic_poll(Flags + i, 3) & tl.atomic_poll(Flags, 3, sem="relaxed")
        tl.atomic_store(Out + i, tl.expect_zero(tl.atomic_load(X + i, i < 6), i >= 6), seen)

    x, out = torch.tensor([-0.0, 1, 2, 3, 4, 5, 6, 7], device=device), torch.ones(8, device=device)
    kernel[(1,)](x, torch.zeros(8, dtype=torch.int32, device=device), out, debug=True)
    assert out.tolist() == [0, 1, 2, 3, 4, 5, 0, 0] and out[0].signbit() and x[0].signbit()


@pytest.mark.parametrize("axis", [0, 1])
def test_ragged_descriptors(device, axis):
    @despina.jit
    def kernel(Source, Target, first, count, AXIS: tl.constexpr):
        block = ragged_tma.load_ragged(Source, first, count, [0, 0, 0], AXIS)
        ragged_tma.store_ragged(Target, 1, count + 1, [0, 0, 0], block, AXIS)
        ragged_tma.atomic_add_ragged(Target, 1, 1, [0, 0, 0], block, AXIS)

    shape = [4, 4, 16]
    shape[axis] = 9
    x, out = torch.randn(shape, device=device), torch.ones(shape, device=device)
    kernel[(1,)](*(ragged_tma.create_ragged_descriptor(t, [4, 4, 16], axis) for t in (x, out)), 5, 2, axis)
    x, expected = x.movedim(axis, 0), torch.ones_like(out).movedim(axis, 0)
    expected[1], expected[2], expected[3] = 2 * x[5], x[6], 0
    assert torch.equal(out.movedim(axis, 0), expected)
