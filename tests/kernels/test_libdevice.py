import pytest
import torch
from snippets import check, compute, i32, integers

REFERENCES = {"lgamma": torch.lgamma, "normcdf": torch.special.ndtr, "cbrt": lambda x: x ** (1 / 3)}


@pytest.mark.parametrize("name", ["exp", "tanh", "asin", "log1p", "expm1", "erfinv", "sinh", *REFERENCES])
def test_functions_of_one_float(device, name):
    x = torch.rand(32) * 0.9 + 0.05
    reference = REFERENCES.get(name) or getattr(torch, name)
    check(device, f"libdevice.{name}(x)", reference(x.double()).float(), 1e-6, x=x)


def test_exp_stays_accurate_far_from_zero(device):
    x = torch.linspace(-87, 88, 256)
    expected = x.double().exp().float()
    torch.testing.assert_close(compute(device, "libdevice.exp(x)", expected, x=x), expected, rtol=4e-7, atol=0)


def test_operands_meet_in_the_wider_type(device):
    x, y = torch.rand(16), torch.rand(16, dtype=torch.float64)
    check(device, "libdevice.atan2(x, y)", torch.atan2(x.double(), y), 1e-14, x=x, y=y)
    check(device, "libdevice.rsqrt_rn(y)", y.rsqrt(), 1e-14, y=y)


def test_fast_forms(device):
    x = torch.rand(32) + 0.5
    code = "libdevice.fast_dividef(libdevice.fast_expf(x) + libdevice.fast_logf(x), libdevice.fast_sinf(x))"
    check(device, code, (x.exp() + x.log()) / x.sin(), 1e-5, x=x)


def test_rounding(device):
    x = torch.tensor([0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, -7.7, 8388609.0])
    check(device, "libdevice.round(x)", torch.tensor([1, 2, 3, -1, -3, 0, -8, 8388609.0]), x=x)
    check(device, "libdevice.llrint(x)", x.round().long(), x=x)
    check(device, "libdevice.float2int_rd(x)", x.floor().int(), x=x)
    check(device, "libdevice.add_ru(x, 1e-30)", torch.nextafter(x, x + 9), x=x)


def test_arithmetic_that_names_its_rounding_is_never_fused(device):
    x, y = torch.randn(64), torch.randn(64)
    check(device, "libdevice.mul_rn(x, y) - z", torch.zeros(64), x=x, y=y, z=x * y)
    check(device, "libdevice.sub_rn(x * y, z)", torch.zeros(64), x=x, y=y, z=x * y)
    check(device, "libdevice.add_rn(x * y, z)", torch.zeros(64), x=x, y=y, z=-x * y)


def test_classifying(device):
    x = torch.tensor([torch.nan, torch.inf, -torch.inf, -0.0]).abs() * torch.tensor([1, 1, -1, -1])
    code = "libdevice.isnan(x) * 100 + libdevice.isinf(x) * 10 + libdevice.signbit(x)"
    check(device, code, i32([100, 10, 11, 1]), x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_ilogb_has_libdevices_values_on_any_host(device, dtype):
    x = torch.tensor([0.0, -0.0, torch.nan, torch.inf, -torch.inf, 0.3, -8.0, 1e30], dtype=dtype)
    least, most = -(2**31), 2**31 - 1
    check(device, "libdevice.ilogb(x)", i32([least, least, least, most, most, -2, 3, 99]), x=x)


def test_bits(device):
    x = integers(32, low=1, high=2**31)
    expected = i32([n.bit_count() * 100 + 32 - n.bit_length() for n in x.tolist()])
    check(device, "libdevice.popc(x) * 100 + libdevice.clz(x)", expected, x=x)


def test_a_librarys_own_external_function(device):
    x = torch.rand(16)
    code = "tl.core.extern_elementwise('', '', [x], {(tl.float32,): ('__nv_erff', tl.float32)}, True, _semantic=None)"
    check(device, code, x.erf(), 1e-6, x=x)
