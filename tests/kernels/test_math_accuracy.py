"""The errors that the math functions' documentation states."""

import pytest
import torch

import despina
import despina.language as tl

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
    found, exact = run(name, x, device), getattr(torch, name)(x.double())
    rounded = exact.float()
    ordinary = rounded.isfinite() & (exact != 0)
    torch.testing.assert_close(found[~ordinary], rounded[~ordinary], rtol=0, atol=0, equal_nan=True)
    assert torch.equal(found[exact == 0].signbit(), exact[exact == 0].signbit())
    ulp = torch.exp2(exact.abs().log2().floor().clamp(min=-126) - 23)
    assert ((found - exact).abs() / ulp)[ordinary].max() <= ULPS[name]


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
