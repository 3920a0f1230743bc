import pytest
import torch
from snippets import check, integers

import despina
import despina.language as tl


@pytest.mark.parametrize(
    "dtype, result",
    [
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
        (torch.float32, torch.float32),
        (torch.float64, torch.float64),
        (torch.float8_e4m3fn, torch.float32),
        (torch.float8_e5m2, torch.float32),
        (torch.int8, torch.int32),
    ],
)
def test_every_dtype(device, dtype, result):
    a, b, c = integers(64, 32, low=-4, high=5), integers(32, 16, low=-4, high=5), integers(64, 16)
    check(device, "tl.dot(a, b, c)", (a @ b + c).to(result), a=a.to(dtype), b=b.to(dtype), c=c.to(result))


@pytest.mark.parametrize("precision", ["ieee", "tf32x3"])
@pytest.mark.parametrize(("rows", "depth"), [(4, 16), (16, 16), (32, 64), (64, 16)])
def test_precision_is_kept_when_asked_for(device, precision, rows, depth):
    a, b = torch.randn(rows, depth), torch.randn(depth, 16)
    check(device, "tl.dot(a, b, input_precision=p)", (a.double() @ b.double()).float(), 2e-5, a=a, b=b, p=precision)


@pytest.mark.parametrize("rows", [16, 64])
def test_an_infinite_operand_of_tf32x3_gives_an_infinite_sum(device, rows):
    a, b = torch.ones(rows, 16), torch.ones(16, 16)
    a[3, 5] = torch.inf
    check(device, 'tl.dot(a, b, input_precision="tf32x3")', a @ b, a=a, b=b)


@pytest.mark.parametrize("batch", [(2,), (2, 2)])
def test_batches(device, batch):
    a, b = integers(*batch, 16, 16, low=-4, high=5), integers(*batch, 16, 8, low=-4, high=5)
    check(device, "a @ b", (a @ b).float(), a=a.half(), b=b.half())


@pytest.mark.parametrize("batch", [(), (2,)])
def test_the_whole_range_of_bytes(device, batch):
    a, b = integers(*batch, 16, 32, low=-128, high=128), integers(*batch, 32, 16, low=-128, high=128)
    check(device, "tl.dot(a, b) + tl.dot(a, b)", (2 * a @ b).int(), a=a.to(torch.int8), b=b.to(torch.int8))


def test_eight_bit_floats_summed_in_full(device):
    a, b = integers(64, 64, low=-4, high=5), integers(64, 16, low=-4, high=5)
    inputs = {"a": a.to(torch.float8_e5m2), "b": b.to(torch.float8_e4m3fn), "c": torch.full((64, 16), 2.0**22)}
    check(device, "tl.dot(a, b, c, max_num_imprecise_acc=0)", a @ b + inputs["c"], **inputs)


def test_accumulating_in_float16(device):
    a, b = integers(16, 16, low=-4, high=5), integers(16, 16, low=-4, high=5)
    check(device, "tl.dot(a, b, out_dtype=tl.float16)", (a @ b).half(), a=a.half(), b=b.half())


def test_scaled_four_bit_floats(device):
    values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes, exponents = integers(16, 64, low=0, high=16), integers(16, 2, low=-2, high=3)
    a = torch.cat([values, -values])[codes] * (2.0**exponents).repeat_interleave(32, 1)
    b = integers(64, 16, low=-4, high=5).float()
    packed, scale = (codes[:, ::2] | codes[:, 1::2] << 4).byte(), (exponents + 127).byte()
    check(device, "tl.dot_scaled(a, s, 'e2m1', b, None, 'e5m2')", a @ b, a=packed, s=scale, b=b.to(torch.float8_e5m2))


@pytest.mark.devices("sim90", "cuda")
def test_a_precision_that_is_set_after_the_kernel_is_defined(device, monkeypatch):
    @despina.jit
    def square(X, Out):
        at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
        tl.store(Out + at, tl.dot(tl.load(X + at), tl.load(X + at)))

    x, out = torch.eye(16, device=device) * (1 + 2**-20), torch.zeros(16, 16, device=device)
    square[(1,)](x, out)
    assert out[0, 0] == 1
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    square[(1,)](x, out)
    assert out[0, 0] == 1 + 2**-19


@despina.jit
def sum_and_history(A, B, Out, steps, unchanged: tl.constexpr):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)
    acc, history = tl.zeros((64, 64), tl.int32), tl.zeros((64, 64), tl.int32)
    for step in range(steps):
        before = unchanged(acc, at)
        acc = tl.dot(tl.load(A + step * 4096 + at), tl.trans(tl.load(B + step * 4096 + at)), acc, out_dtype=tl.int32)
        history += before
    tl.store(Out + at, acc)
    tl.store(Out + 4096 + at, history)


@despina.jit
def xor_twice(x, at):
    return x ^ at ^ at


@despina.jit
def add_zeros(x, at):
    zeros = tl.broadcast_to(tl.arange(0, 2) & tl.arange(2, 4) * 2, (64, 32, 2))
    return x + zeros.reshape(64, 64)


@pytest.mark.parametrize("unchanged", [xor_twice, add_zeros], ids=["xor", "add"])
def test_a_sum_that_arithmetic_leaves_unchanged_outlives_the_next_dot(device, unchanged):
    a, b = integers(2, 3, 64, 64, low=-4, high=5)
    out = torch.empty(2, 64, 64, dtype=torch.int32, device=device)
    sum_and_history[(1,)](a.char().to(device), b.char().to(device), out, 3, unchanged)
    sums = (a @ b.mT).cumsum(0)
    assert torch.equal(out.cpu(), torch.stack([sums[2], sums[0] + sums[1]]).int())
