import pytest
import torch
from snippets import check, i32, integers

import despina


@pytest.mark.parametrize(
    "code, reference",
    [
        ("x.sum(0)", lambda x: x.sum(0)),
        ("x.sum(keep_dims=True)", lambda x: x.sum().view(1, 1)),
        ("x.max(-1)", lambda x: x.amax(-1)),
        ("x.min()", torch.min),
        ("x.argmax(1)", lambda x: x.argmax(1)),
        ("x.argmin(None)", torch.argmin),
        ("x.max(0, return_indices=True, keep_dims=True)[1]", lambda x: x.argmax(0, keepdim=True)),
        ("tl.xor_sum(x & 1, 1)", lambda x: x.sum(1) & 1),
        ("tl.sum(x > 0).to(tl.int32)", lambda x: (x > 0).sum()),
        ("x.cumsum(1)", lambda x: x.cumsum(1)),
        ("(x | 1).cumprod(0, reverse=True)", lambda x: (x | 1).flip(0).cumprod(0).flip(0)),
    ],
)
def test_reductions_and_scans(device, code, reference):
    x = integers(8, 32, low=-6, high=6)
    check(device, code, reference(x).int(), x=x)


def test_narrow_types_are_summed_widely(device):
    check(device, "x.sum()", i32(6400), x=torch.full((64,), 100, dtype=torch.int8))
    x = torch.cat([torch.tensor([256.0]), torch.ones(254)]).bfloat16()
    check(device, "x.sum()", torch.tensor(510).bfloat16(), x=x)


def test_argmax_skips_nan(device):
    x = torch.tensor([torch.nan, 1, 7, torch.nan, 7, -2, 0, torch.nan])
    check(device, "x.argmax(0) * 10 + x.argmin(0)", i32(25), x=x)


@despina.jit
def farther_and_total(far, total, other_far, other_total):
    if abs(other_far) > abs(far):
        far = other_far
    return far, total + other_total


def test_a_combiner_may_branch(device):
    x = torch.randperm(64).view(4, 16) * (integers(4, 16, low=0, high=2) * 2 - 1)
    expected = x.gather(1, x.abs().argmax(1, keepdim=True))[:, 0] * 10000 + x.sum(1)
    check(device, "far, total = tl.reduce((x, x), 1, f)\nfar * 10000 + total", expected, x=x, f=farther_and_total)


@pytest.mark.parametrize("size", [16, 11])
def test_sorting(device, size):
    x = torch.randn(2, size)
    x[0, 3] = torch.nan
    check(device, "x.sort()", x.sort().values, x=x)
    check(device, "tl.topk(x, 3)", x.topk(3).values, x=x)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int64, torch.bfloat16, torch.float64])
def test_sorting_other_dtypes_along_the_first_axis(device, dtype):
    x = integers(8, 4).to(dtype)
    check(device, "x.sort(0, descending=True)", x.sort(0, descending=True).values, x=x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.int64, torch.float64])
@pytest.mark.parametrize(
    ("shape", "axis", "k"), [((1,), 0, 1), ((16,), 0, 16), ((512,), 0, 1), ((4, 64), 1, 8), ((256, 2), 0, 20)]
)
def test_the_greatest_and_the_least_few(device, shape, axis, k, dtype):
    x = integers(*shape, low=-100, high=100).to(dtype)
    if dtype == torch.int64:
        x = (x // 8 << 32) + x * 30_000_000
    if dtype.is_floating_point:
        x.view(-1)[-1] = torch.nan
    for descending in (True, False):
        expected = x.topk(k, axis, largest=descending).values
        check(device, f"tl.topk(x, {k}, {axis}, descending={descending})", expected, x=x)


def test_bitonic_merge(device):
    x = i32([1, 4, 6, 9, 8, 5, 3, 0])
    check(device, "tl.bitonic_merge(x)", x.sort().values, x=x)


def test_a_running_product_in_a_wider_type(device):
    x = torch.full((8,), 100, dtype=torch.int8)
    check(device, "tl.cumprod(x, dtype=tl.int64)", x.cumprod(0), x=x)
