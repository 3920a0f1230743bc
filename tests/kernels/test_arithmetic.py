import pytest
import torch
from snippets import check, compute, i32, integers

import despina


def test_integer_operators(device):
    x, y = integers(64), integers(64, low=1, high=9)
    check(
        device,
        "(x + y) * x - (x ^ y) + (x & y | ~x) + (x << y) - (x >> y)",
        (x + y) * x - (x ^ y) + (x & y | ~x) + (x << y) - (x >> y),
        x=x,
        y=y,
    )
    check(device, "x // y * 100 + x % y", x.div(y, rounding_mode="trunc") * 100 + x.fmod(y), x=x, y=y)
    check(device, "x / y", x / y, 1e-6, x=x, y=y)


@pytest.mark.parametrize(
    "code, left, right, result",
    [
        ("x + y", torch.int8, torch.int32, torch.int32),
        ("x + y", torch.int8, torch.uint8, torch.uint8),
        ("x + y", torch.float16, torch.bfloat16, torch.float16),
        ("x + y", torch.bfloat16, torch.int32, torch.float32),
        ("x + y", torch.int64, torch.float16, torch.float16),
        ("(x + y) / 1", torch.float16, torch.float16, torch.float32),
        ("(x + y) * 1.0", torch.float16, torch.float16, torch.float16),
        ("(x + y) * 1.0", torch.int8, torch.int8, torch.float32),
        ("one = 1.0\n(x + y) * one", torch.float16, torch.float16, torch.float32),
        ("tl.maximum(x + y, 0.0)", torch.float16, torch.float16, torch.float32),
    ],
)
def test_promotion_is_tritons(device, code, left, right, result):
    x, y = integers(16, low=0), integers(16, low=0)
    check(device, code, (x + y).to(result), x=x.to(left), y=y.to(right))


def test_a_signed_value_keeps_its_sign_under_an_unsigned_shift(device):
    x, y = integers(32, dtype=torch.int8), integers(32, dtype=torch.uint8, low=0, high=7)
    check(device, "x >> y", (x >> y.to(torch.int8)).view(torch.uint8), x=x, y=y)


def test_comparisons_and_logic(device):
    x, y = integers(8, 1), integers(16)
    check(device, "(x < y and not x % 2) or -5 <= y < 5", ((x < y) & (x % 2 == 0)) | ((y >= -5) & (y < 5)), x=x, y=y)
    check(device, "x if x > y else y", torch.maximum(x, y), x=x, y=y)


@pytest.mark.parametrize("code", ["x ** 5", "x ** -2", "x ** 2.0", "x ** 0.3", "2 ** x", "x ** x"])
def test_power_of_floats(device, code):
    x = torch.rand(32) + 0.5
    check(device, code, eval(code), 1e-5, x=x)


def test_power_of_integers(device):
    x, y = integers(32, low=-5, high=6), integers(32, low=0, high=9)
    check(device, "x ** y", x**y, x=x, y=y)


def test_compile_time_numbers_are_pythons(device):
    code = "(-7 // 2) * 1000 + (-7 % 3) * 100 + (3**100 >> 150) + (1 << 70) // (1 << 68) + int(2**127 / 2**126)"
    check(device, code, i32(eval(code)))
    check(device, "tl.full((2,), 0.1, tl.float64)", torch.full((2,), 0.1, dtype=torch.float64))


def test_casts(device):
    x = torch.tensor([1.9, -1.9, 3e10, -3e10, 0.0, 1.0009, 70000.0, 0.3])
    check(device, "x.to(tl.int32)", i32([1, -1, 2**31 - 1, -(2**31), 0, 1, 70000, 0]), x=x)
    check(device, "x.to(tl.int1)", x != 0, x=x)
    check(device, "x.to(tl.int32, bitcast=True)", x.view(torch.int32), x=x)
    check(device, "x.to(tl.bfloat16, 'rtz')", (x.view(torch.int32) >> 16).to(torch.int16).view(torch.bfloat16), x=x)
    check(device, "x.to(tl.float8e4nv)", x.clamp(-448, 448).to(torch.float8_e4m3fn), x=x)


def test_clamp_fma_and_high_products(device):
    x, y = integers(32, dtype=torch.float32), integers(32, low=-(2**31), high=2**31)
    check(device, "tl.fma(tl.clamp(x, -9, 9), x, tl.abs(x))", x.clamp(-9, 9) * x + x.abs(), x=x)
    check(device, "tl.umulhi(y, 1000)", ((y.long() & 0xFFFFFFFF) * 1000 >> 32).int(), y=y)


@despina.jit
def collatz(n):
    if n == 1:
        return 1
    if n % 2 == 0:
        return n // 2
    return 3 * n + 1


@despina.jit
def order_pair(a, b):
    return min(a, b), max(a, b)


def test_map_elementwise(device):
    x = integers(4, 8, low=1)
    expected = torch.where(x == 1, 1, torch.where(x % 2 == 0, x // 2, 3 * x + 1))
    check(device, "tl.map_elementwise(f, x)", expected, x=x, f=collatz)
    check(device, "tl.map_elementwise(f, x, pack=2)", x.view(-1, 2).sort().values.view(4, 8), x=x, f=order_pair)


@pytest.mark.parametrize(("dtype", "most"), [(torch.float16, 511), (torch.bfloat16, 63), (torch.bfloat16, 511)])
def test_small_integers_become_floats_exactly(device, dtype, most):
    x, y = (torch.randint(2**31, (2048,), dtype=torch.int32) for _ in range(2))
    x[:2], y[:2] = torch.tensor([most, 0]), torch.tensor([0, most])
    expected = ((x & most) - (y & most)).to(dtype)
    code = f"((x & {most}) - (y & {most})).to(tl.{str(dtype).removeprefix('torch.')})"
    assert torch.equal(compute(device, code, expected, x=x, y=y).cpu(), expected)
