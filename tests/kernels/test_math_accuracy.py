"""The errors that the math functions' documentation states."""

import itertools
import math
from fractions import Fraction

import pytest
import torch

import despina
import despina.language as tl
from despina.language.extra import libdevice

ULPS = {"exp": 1.5, "exp2": 1.5, "rsqrt": 1.5, "log": 1.5, "log2": 2.5, "sin": 2.5, "cos": 2.5, "tanh": 2.5, "erf": 1.5}
GPU_INSTRUCTIONS = {"exp", "exp2", "rsqrt"}


@despina.jit
def apply(X, Out, n, NAME: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(Out + i, getattr(tl, NAME)(tl.load(X + i, mask=i < n)), mask=i < n)


def run(name, x, device):
    x = x.to(device)
    out = torch.empty_like(x)
    apply[(despina.cdiv(len(x), 1024),)](x, out, len(x), NAME=name)
    return out.cpu()


def samples(count):
    """Every exponent, the usual range, the ends of exp's range, and the float nearest to a multiple of pi / 2."""
    anywhere = torch.randint(-(2**31), 2**31, (count,), dtype=torch.int32).view(torch.float32)
    special = torch.tensor([0.0, 1.0, 1e-45, 88.72, 103.9, 127.999, 149.0, 16367173 * 2.0**72, torch.inf, torch.nan])
    usual = [torch.randn(count), torch.rand(count) * 300 - 150, torch.arange(count) * (torch.pi / 2)]
    return torch.cat([anywhere, *usual, special, -special])


@pytest.mark.parametrize("name", ULPS)
def test_float32_is_within_the_stated_error(device, name):
    if device.is_gpu and name in GPU_INSTRUCTIONS:
        pytest.skip("the error is the hardware's")
    x = samples(1 << 20 if device.name in ("cpu", "cuda") else 1 << 10)
    check_error(run(name, x, device), getattr(torch, name)(x.double()), ULPS[name])


def check_error(found, exact, ulps, floor=0.0):
    rounded = exact.float()
    ordinary = rounded.isfinite() & (exact != 0)
    torch.testing.assert_close(found[~ordinary], rounded[~ordinary], rtol=0, atol=0, equal_nan=True)
    assert torch.equal(found[exact == 0].signbit(), exact[exact == 0].signbit())
    ulp = torch.exp2(exact.abs().log2().floor().clamp(min=-126) - 23).clamp(min=floor)
    assert ((found - exact).abs() / ulp)[ordinary].max() <= ulps


@despina.jit
def call(Operands, Out, n, NAME: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(Out + i, getattr(libdevice, NAME)(*[tl.load(X + i, mask=i < n) for X in Operands]), mask=i < n)


def run_libdevice(name, *operands):
    out = torch.empty_like(operands[0])
    call[(despina.cdiv(len(out), 1024),)](operands, out, len(out), NAME=name)
    return out


def tuples(arity, count):
    """Random operands, and all combinations of the special ones."""
    special = torch.tensor([0.0, 1e-45, 1e-30, 0.5, 1.0, 2.0, 3.0, 2.0**24 + 2, 3.4028235e38, torch.inf, torch.nan])
    combinations = torch.tensor(list(itertools.product([*special, *-special], repeat=arity)))
    return [torch.cat([(x := samples(count))[torch.randperm(len(x))], column]) for column in combinations.T]


LIBDEVICE = {
    name: getattr(torch, name)
    for name in "acos acosh asin asinh atan atanh cosh erfc erfinv expm1 log10 log1p sinh tan atan2 hypot pow".split()
} | {
    "cbrt": lambda x: (x.abs() ** (1 / 3)).copysign(x),
    "erfcx": torch.special.erfcx,
    "erfcinv": lambda x: 0 - torch.special.ndtri(x / 2) * math.sqrt(0.5),
    "normcdfinv": torch.special.ndtri,
    "cyl_bessel_i0": lambda x: torch.special.i0(x.clamp(-200, 200)),
    "cyl_bessel_i1": lambda x: torch.special.i1(x.clamp(-200, 200)).copysign(x),
    "exp10": lambda x: 10**x,
    "normcdf": lambda x: torch.erfc(-x * math.sqrt(0.5)) / 2,
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", LIBDEVICE)
def test_libdevice_on_a_cpu_is_within_an_ulp(device, name):
    operands = tuples(2 if name in ("atan2", "hypot", "pow") else 1, 1 << 16)
    check_error(run_libdevice(name, *operands), LIBDEVICE[name](*[x.double() for x in operands]), 1)


ZEROS = {
    "j0": [2.4048256, 5.5200781, 8.6537279, 11.7915344],
    "j1": [3.8317060, 7.0155867, 10.1734681],
    "y0": [0.8935770, 3.9576784, 7.0860511, 10.2223450],
    "y1": [2.1971413, 5.4296810, 8.5960059],
    "lgamma": [1.0, 2.0, -2.4570247, -2.7476826, -3.1435809, -3.9552943],
}


def around(centres, count):
    steps = torch.arange(-count, count, dtype=torch.int32)
    return (torch.tensor(centres).view(torch.int32)[:, None] + steps).view(torch.float32).flatten()


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", ZEROS)
def test_functions_with_zeros_are_within_an_ulp_or_tiny_beside_them(device, name):
    """The reference is libm's float64, since PyTorch's Bessel functions are right to only six digits."""
    x = torch.cat([*tuples(1, 1 << 14), torch.rand(1 << 14) * 40 - 20, -torch.arange(200.0), around([8.0], 8)])
    x = torch.cat([x, around(ZEROS[name], 2048)])
    found, exact = run_libdevice(name, x), run_libdevice(name, x.double())
    check_error(found, exact, 1, floor=1e-12)
    is_away = (x.abs() < 0.5) | (x.abs() > 1e6) | ((x > 0) & (name == "lgamma"))
    check_error(found[is_away], exact[is_away], 1)


@pytest.mark.devices("cpu")
def test_erfinv_is_within_an_ulp_up_to_its_poles(device):
    x = torch.cat([torch.rand(1 << 18) * 2 - 1, around([1.0, -1.0], 1 << 14)])
    check_error(run_libdevice("erfinv", x), x.double().erfinv(), 1)


@pytest.mark.devices("eval", "cpu")
def test_fmod_is_exact(device):
    """Sorted by quotient as well, since one huge quotient sends its whole vector another way."""
    x, y = tuples(2, 1 << 10)
    divisors = samples(1 << 10)
    multiples = divisors * torch.exp2(torch.rand(len(divisors)) * 26).round()
    x, y = torch.cat([x, multiples]), torch.cat([y, divisors])
    order = (x / y).abs().argsort()
    x, y = torch.cat([x, x[order]]), torch.cat([y, y[order]])
    pairs = zip(x.tolist(), y.tolist(), strict=True)
    exact = torch.tensor([math.nan if math.isinf(a) or b == 0 else math.fmod(a, b) for a, b in pairs])
    check_error(run_libdevice("fmod", x, y), exact.double(), 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nextafter(device, dtype):
    x, target = (operand.to(device, dtype) for operand in tuples(2, 100))
    found, expected = run_libdevice("nextafter", x, target), torch.nextafter(x, target)
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(found[expected == 0].signbit(), expected[expected == 0].signbit())


EXACT = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "fma": lambda x, y, z: x * y + z,
    "rcp": lambda x: 1 / x,
}


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("name", EXACT)
def test_directed_roundings_enclose_the_exact_result(device, name):
    operands = tuples(EXACT[name].__code__.co_argcount, 200)
    down, up, inward = (run_libdevice(f"{name}_{direction}", *operands) for direction in ("rd", "ru", "rz"))
    torch.testing.assert_close(inward, torch.where(down.abs() < up.abs(), down, up), rtol=0, atol=0, equal_nan=True)
    rough = EXACT[name](*[x.double() for x in operands])
    ordinary = rough.isfinite() & torch.stack(operands).isfinite().all(0)
    for found in (down, up):
        torch.testing.assert_close(found[~ordinary], rough[~ordinary].float(), rtol=0, atol=0, equal_nan=True)
    assert ((down == up) | (torch.nextafter(down, up) == up))[ordinary].all()
    for low, high, *values in zip(*[x[ordinary].tolist() for x in (down, up, *operands)], strict=True):
        exact = EXACT[name](*map(Fraction, values))
        assert low == exact == high or low < exact < high, values


@pytest.mark.devices("cpu")
def test_directed_roots_and_zeros(device):
    x = torch.rand(1000)
    down, up = run_libdevice("sqrt_rd", x), run_libdevice("sqrt_ru", x)
    assert (down.double() ** 2 <= x).all() and (x <= up.double() ** 2).all() and (torch.nextafter(down, up) == up).all()
    assert run_libdevice("add_rd", x, -x).signbit().all() and not run_libdevice("add_ru", x, -x).signbit().any()
    assert not run_libdevice("uint2float_rd", torch.zeros(1)).signbit()


def test_powers_of_two_are_exact(device):
    exponents = torch.arange(-126.0, 128.0)
    assert torch.equal(run("log2", torch.exp2(exponents), device), exponents)
    assert torch.equal(run("exp2", exponents, device), torch.exp2(exponents))


@pytest.mark.devices("eval", "cpu")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("name", ["exp", "log", "sin", "sigmoid"])
def test_other_types(device, name, dtype):
    x = (torch.rand(100) * 8 + 0.1).to(dtype)
    torch.testing.assert_close(run(name, x, device), getattr(torch, name)(x))
