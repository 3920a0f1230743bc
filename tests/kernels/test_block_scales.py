"""`tl.dot_scaled` means the same whether tensor cores apply its scales or threads do."""

import pytest
import torch

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("eval", "cpu", "gpu", "sim100", "sim120", "cuda120")
FORMATS = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2}


@despina.jit
def scaled_matmul(A, B, SA, SB, C, STEPS: tl.constexpr, TILE: tl.constexpr, FORMATS: tl.constexpr, RUN: tl.constexpr):
    M, N, K = TILE
    left, right = K // (2 if FORMATS[0] == "e2m1" else 1), K // (2 if FORMATS[1] == "e2m1" else 1)
    m, n, runs = tl.arange(0, M)[:, None], tl.arange(0, N), K // RUN
    total = tl.zeros((M, N), tl.float32)
    for step in range(STEPS):
        a = tl.load(A + (m * STEPS + step) * left + tl.arange(0, left))
        b = tl.load(B + (n * STEPS + step) * right + tl.arange(0, right)[:, None])
        sa = None if SA is None else tl.load(SA + (m * STEPS + step) * runs + tl.arange(0, runs))
        sb = tl.load(SB + (n[:, None] * STEPS + step) * runs + tl.arange(0, runs))
        total += tl.dot_scaled(a, sa, FORMATS[0], b, sb, FORMATS[1])
    tl.store(C + m * N + n, total)


def operand(device, lines, depth, format, run):
    """The elements and the scales as they are stored, and the numbers that each stand for."""
    codes, exponents = torch.randint(0, 16, (lines, depth)), torch.randint(-1, 2, (lines, depth // run))
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
    stored = (codes[:, ::2] + 16 * codes[:, 1::2]).byte() if format == "e2m1" else values.to(FORMATS[format])
    scales = (exponents + 127).byte() if run == 32 else (2.0**exponents).to(torch.float8_e4m3fn)
    return stored.to(device), scales.to(device), values, (2.0**exponents).repeat_interleave(run, 1)


@pytest.mark.parametrize(
    ("formats", "run", "tile", "on_sm_120"),
    [
        (("e4m3", "e5m2"), 32, (128, 32, 128), "scale_vec::1X.f32.e4m3.e5m2"),
        (("e4m3", "e2m1"), 32, (16, 16, 32), "scale_vec::1X.f32.e4m3.e4m3"),
        (("e2m1", "e2m1"), 32, (32, 64, 256), "scale_vec::2X.f32.e2m1.e2m1.f32.ue8m0"),
        (("e2m1", "e2m1"), 16, (64, 16, 128), "scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3"),
        (("e2m1", "e2m1"), 32, (16, 16, 32), "f32.bf16.bf16"),
        (("e2m1", "e2m1"), 16, (8, 8, 64), "fma.rn.f32"),
        (("e5m2", "e5m2"), 32, (24, 16, 96), "f32.bf16.bf16"),
    ],
)
def test_every_format(device, formats, run, tile, on_sm_120):
    (m, n, k), steps = tile, 5
    a, sa, x, fx = operand(device, m, steps * k, formats[0], run)
    b, sb, y, fy = operand(device, n, steps * k, formats[1], run)
    c = torch.empty(m, n, device=device)
    compiled = scaled_matmul[(1,)](a, b, sa, sb, c, steps, tile, formats, run)
    assert torch.equal(c.cpu(), (x * fx) @ (y * fy).T)
    assert device.name != "sim120" or on_sm_120 in compiled.asm["ptx"]


@pytest.mark.parametrize("rows", [4, 16])
def test_extreme_and_missing_scales(device, rows):
    a, b = (torch.ones(lines, 32, device=device).to(torch.float8_e4m3fn) for lines in (rows, 8))
    scales, c = torch.tensor([0, 1, 127, 200, 255, 3, 4, 5], device=device).byte(), torch.empty(rows, 8, device=device)
    scaled_matmul[(1,)](a, b, None, scales, c, 1, (rows, 8, 32), ("e4m3", "e4m3"), 32)
    expected = torch.where(scales == 255, torch.nan, 2.0 ** (scales.double() - 122)).float()
    # A CPU's matrix unit may flush the lowest scale, which is subnormal.
    first = int(device.name == "cpu")
    torch.testing.assert_close(c[:, first:], expected.expand_as(c)[:, first:], rtol=0, atol=0, equal_nan=True)
