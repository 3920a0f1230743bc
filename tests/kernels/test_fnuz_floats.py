"""AMD's 8-bit floats, which have no infinity and one zero, and whose NaN is 0x80."""

import pytest
import torch
from snippets import check, compute, define

import despina.language as tl

FNUZ = {torch.float8_e4m3fnuz: tl.float8e4b8, torch.float8_e5m2fnuz: tl.float8e5b16}
ALL = [*FNUZ, torch.float8_e4m3fn, torch.float8_e5m2]
CODES = torch.arange(256, dtype=torch.uint8)

pytestmark = pytest.mark.devices("eval", "cpu", "sim942", "hip")


def narrowed(x, dtype):
    """PyTorch gives NaN for what is too large, where we saturate."""
    largest = torch.finfo(dtype).max
    return x.float().clamp(-largest, largest).to(dtype)


def check_bits(device, code, expected, **inputs):
    assert compute(device, code, expected, **inputs).view(torch.uint8).tolist() == expected.view(torch.uint8).tolist()


def boundaries(dtype, source):
    """Each value, each tie, and their neighbours in `source`."""
    values = CODES[:128].view(dtype).double()
    points = torch.cat([values, (values[1:] + values[:-1]) / 2, values[-1:] * 1.0625, values[-1:] * 1.125]).to(source)
    limits = torch.tensor([torch.finfo(source).max, torch.inf, torch.nan], dtype=source)
    x = torch.cat([points, points.nextafter(points * 0), points.nextafter(limits[1]), limits])
    return torch.cat([x, -x])


@pytest.mark.parametrize("dtype", FNUZ)
def test_every_value_widens(device, dtype):
    x = CODES.view(dtype)
    for wide in ("float16", "bfloat16", "float32", "float64"):
        check(device, f"x.to(tl.{wide})", x.to(getattr(torch, wide)), x=x)
    check(device, "x.to(tl.int32)", x.float().nan_to_num(0).int(), x=x)
    check(device, "x.to(tl.int1)", CODES != 0, x=x)


@pytest.mark.parametrize("source", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("dtype", FNUZ)
def test_narrowing_to_the_nearest(device, dtype, source):
    x = boundaries(dtype, source)
    check_bits(device, "x.to(T)", narrowed(x, dtype), x=x, T=FNUZ[dtype])


@pytest.mark.parametrize("dtype", FNUZ)
def test_float64_is_rounded_once(device, dtype):
    """Each neighbour of a tie goes the way that its like in float32 does."""
    expected = narrowed(boundaries(dtype, torch.float32), dtype)
    check_bits(device, "x.to(T)", expected, x=boundaries(dtype, torch.float64), T=FNUZ[dtype])


@pytest.mark.parametrize("source", [torch.float32, torch.float64])
@pytest.mark.parametrize("dtype", FNUZ)
def test_narrowing_towards_zero(device, dtype, source):
    x, values = boundaries(dtype, source), CODES[:128].view(dtype).to(source)
    below = values[torch.searchsorted(values, x.abs(), right=True) - 1].copysign(x)
    check_bits(device, "x.to(T, 'rtz')", x.where(x.isnan(), below).to(dtype), x=x, T=FNUZ[dtype])


@pytest.mark.parametrize("source", ALL)
@pytest.mark.parametrize("dtype", FNUZ)
def test_conversions_between_8_bit_floats(device, dtype, source):
    check_bits(device, "x.to(T)", narrowed(CODES.view(source), dtype), x=CODES.view(source), T=FNUZ[dtype])


@pytest.mark.parametrize("dtype", FNUZ)
def test_signs_leave_zero_and_nan_alone(device, dtype):
    x = CODES.view(dtype)
    check_bits(device, "-x", (-x.float()).to(dtype), x=x)
    check_bits(device, "tl.abs(x)", x.float().abs().to(dtype), x=x)
    check_bits(device, "x * -0.0", (x.float() * 0).to(dtype), x=x)
    check(device, "x != x", CODES == 0x80, x=x)


@pytest.mark.parametrize("dtype", FNUZ)
def test_constants(device, dtype):
    for value in (-0.0, -1e-9, -1.3, torch.inf, torch.nan):
        expected = narrowed(torch.full((4,), value), dtype)
        check_bits(device, "tl.full((4,), V, T)", expected, V=value, T=FNUZ[dtype])
    check_bits(device, "-tl.full((), 0, T)", torch.tensor(0.0).to(dtype), T=FNUZ[dtype])


@pytest.mark.parametrize("dtype", FNUZ)
def test_sorting_and_extremes(device, dtype):
    x = CODES[torch.randperm(256)].clamp(max=254).view(dtype).float().nan_to_num(0)
    check(device, "tl.sort(x)", x.sort().values.to(dtype), x=x.to(dtype))
    check(device, "tl.min(x)", x.min(), x=x.to(dtype))


def test_two_kinds_meet_in_float16(device):
    x, y = CODES.view(torch.float8_e4m3fnuz), CODES.flip(0).view(torch.float8_e5m2fnuz)
    check(device, "x + y", x.half() + y.half(), x=x, y=y)


@pytest.mark.parametrize("other", ALL)
@pytest.mark.parametrize("dtype", FNUZ)
def test_dot(device, dtype, other):
    a, b = (torch.randint(-4, 5, (32, 32)).float() for _ in range(2))
    check(device, "tl.dot(a, b) + 2 * tl.dot(b, a)", a @ b + 2 * b @ a, a=a.to(dtype), b=b.to(other))


class Exported:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


@pytest.mark.parametrize("dtype", FNUZ)
def test_dlpack_and_scalar_parameters(device, dtype):
    text = (
        "def add(X, Out, y: T):\n    i = tl.arange(0, 256)\n    tl.store(Out + i, tl.load(X + i).to(tl.float32) + y)\n"
    )
    kernel, out = define(text, "add", T=FNUZ[dtype]), torch.empty(256)
    kernel[(1,)](Exported(CODES.view(dtype)), out, -240.0)
    expected = CODES.view(dtype).float() + narrowed(torch.tensor(-240.0), dtype).float()
    torch.testing.assert_close(out, expected, rtol=0, atol=0, equal_nan=True)
    with pytest.raises(TypeError, match="cannot hold"):
        kernel[(1,)](CODES.view(dtype), out, torch.finfo(dtype).max * 1.5)
