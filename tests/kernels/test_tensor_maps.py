"""Every chip but Hopper gets tensor maps that keep to `cuda.h`, and the simulated driver holds it to that. Threads
move the tiles that such a map cannot give."""

import contextlib

import pytest
import torch
from test_chips import multiply, on_chips, whole_numbers

import despina
import despina.language as tl

blackwell = on_chips(100, 120)


@contextlib.contextmanager
def tiles_by_tma(device, count):
    """On sm_120, where each of these tests' tiles takes one copy."""
    take = device.driver.simulatorTakeBulkLoadCount if device.name == "sim120" else lambda: count
    take()
    yield
    assert take() == count


def matrix(device, rows, columns):
    return whole_numbers(device, rows, columns, dtype=torch.half)


@blackwell
@pytest.mark.parametrize(
    ("arrange", "copies"),
    [
        pytest.param(lambda x: x[:100, :336].contiguous(), 88, id="dense"),
        pytest.param(lambda x: x[8:108, 16:352], 88, id="padded"),
        pytest.param(lambda x: x[:336, :112].t(), 88, id="transposed"),
        pytest.param(lambda x: x[:1, :336].expand(100, 336), 44, id="repeated"),
        pytest.param(lambda x: x.as_strided((100, 336), (32, 1)), 44, id="overlapping"),
        pytest.param(lambda x: x[:100, :0], 0, id="empty"),
    ],
)
def test_any_matrix(device, arrange, copies):
    a = arrange(matrix(device, 400, 400))
    with tiles_by_tma(device, copies):
        multiply(a, matrix(device, a.shape[1], 80), (64, 64, 32))


@despina.jit
def batched(A, B, C, Starts, Lengths, stride, pitch, WIDTH: tl.constexpr, STEPS: tl.constexpr):
    """C[p] = A[p, start : start + length, :WIDTH].T @ B[:length], and nothing else of A counts."""
    program = tl.program_id(0)
    start, length = tl.load(Starts + program), tl.load(Lengths + program)
    column, total = tl.arange(0, 64), tl.zeros((64, 64), tl.float32)
    for step in range(STEPS):
        row = step * 32 + tl.arange(0, 32)[:, None]
        a = tl.load(A + program * stride + (start + row) * pitch + column, (row < length) & (column < WIDTH))
        total = tl.dot(a.T, tl.load(B + row * 64 + column), total)
    tl.store(C + (program * 64 + column[:, None]) * 64 + column, total, column[:, None] < length)


@blackwell
@pytest.mark.parametrize(
    ("width", "is_interleaved", "copies"), [(64, False, 10), (64, True, 10), (48, False, 5), (48, True, 0)]
)
def test_bounds_from_memory_and_strides_in_any_order(device, width, is_interleaved, copies):
    whole = matrix(device, 4 * 600, width)
    whole = whole.view(600, 4, width).transpose(0, 1) if is_interleaved else whole.view(4, 600, width)
    # The first program reaches back before the pointer.
    a, starts, lengths = whole[:, 40:], [-40, 7, 300, 0], [192, 45, 161, 0]
    b, c = matrix(device, 192, 64), torch.full((4, 64, 64), -1.0, device=device)
    tables = (torch.tensor(each, dtype=torch.int32, device=device) for each in (starts, lengths))
    with tiles_by_tma(device, 24 + copies):
        batched[(4,)](a, b, c, *tables, *a.stride()[:2], width, 6)
    for program, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        expected = torch.zeros(64, 64, device=device)
        expected[:width] = whole[program, 40 + start : 40 + start + length].T.float() @ b[:length].float()
        expected[length:] = -1
        assert torch.equal(c[program], expected)


@despina.jit
def shifted(A, B, C, M, K, top, left):
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [64, 32])
    b = tl.make_tensor_descriptor(B, [K, 64], [64, 1], [32, 64])
    total = tl.zeros((64, 64), tl.float32)
    for step in range(8):
        total = tl.dot(a.load([top, left + step * 32]), b.load([left + step * 32, 0]), total)
    tl.make_tensor_descriptor(C, [M, 64], [64, 1], [64, 64]).store([top, 0], total)


@blackwell
@pytest.mark.parametrize(("top", "left"), [(0, 0), (-24, -48), (16, -16), (1 << 30, 0)])
def test_boxes_that_start_outside_their_tensor(device, top, left):
    a, b, c = matrix(device, 50, 176), matrix(device, 176, 64), torch.zeros(50, 64, device=device)
    with tiles_by_tma(device, 16):
        shifted[(1,)](a, b, c, 50, 176, top, left)
    is_stored = (torch.arange(50, device=device)[:, None] - top) // 64 == 0
    assert torch.equal(c, a.float() @ b.float() * is_stored)


@pytest.mark.devices("sim90", "sim100", "sim120")
def test_a_launch_goes_on_when_the_driver_refuses_a_map(device):
    a, b = matrix(device, 100, 336), matrix(device, 336, 80)
    device.driver.simulatorRefuseTensorMaps(1)
    try:
        with tiles_by_tma(device, 0):
            multiply(a, b, (64, 64, 32))
    finally:
        device.driver.simulatorRefuseTensorMaps(0)
