"""What is particular to gfx942. The other kernel tests run on it too."""

import re

import pytest
import torch
from test_chips import matmul, whole_numbers

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("sim942", "hip")

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
fp8, bf8, i8, i32 = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz, torch.int8, torch.int32


def instructions(compiled, pattern):
    return set(re.findall(rf"^\s+({pattern}\w*)", compiled.asm["amdgcn"], re.MULTILINE))


def multiply(device, tile, left, right, transposes=(False, False), sizes=(80, 144, 160), **options):
    m, n, k = sizes
    a, b = whole_numbers(device, m, k, dtype=left), whole_numbers(device, k, n, dtype=right)
    a, b = (x.t().contiguous().t() if transposed else x for x, transposed in zip((a, b), transposes, strict=True))
    c = torch.empty(m, n, dtype={i8: i32, f64: f64}.get(left, f32), device=device)
    grid = despina.cdiv(m, tile[0]), despina.cdiv(n, tile[1])
    compiled = matmul[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *tile, **options)
    assert torch.equal(c.double(), a.double() @ b.double())
    return compiled


@pytest.mark.parametrize(
    ("left", "right", "large", "small"),
    [
        (f16, f16, "f32_32x32x8_f16", "f32_16x16x16_f16"),
        (bf16, bf16, "f32_32x32x8_bf16", "f32_16x16x16_bf16"),
        (f32, f32, "f32_32x32x2_f32", "f32_16x16x4_f32"),
        (f64, f64, "f64_16x16x4_f64", "f64_16x16x4_f64"),
        (i8, i8, "i32_32x32x16_i8", "i32_16x16x32_i8"),
        (fp8, fp8, "f32_32x32x16_fp8_fp8", "f32_16x16x32_fp8_fp8"),
        (fp8, bf8, "f32_32x32x16_bf8_fp8", "f32_16x16x32_bf8_fp8"),
        (torch.float8_e4m3fn, torch.float8_e5m2, "f32_32x32x8_f16", "f32_16x16x16_f16"),
    ],
)
def test_each_type_has_its_mfma(device, left, right, large, small):
    assert instructions(multiply(device, (64, 64, 32), left, right), "v_mfma") == {f"v_mfma_{large}"}
    assert instructions(multiply(device, (32, 32, 64), left, right), "v_mfma") == {f"v_mfma_{small}"}


@pytest.mark.parametrize("tile", [(1, 64, 32), (4, 16, 16), (64, 4, 16), (16, 8, 64)])
def test_a_thin_dot_is_on_mfma_too(device, tile):
    assert instructions(multiply(device, tile, f16, f16, sizes=(5, 24, 40)), "v_mfma")


@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)])
def test_operands_move_in_vectors_whichever_way_they_lie(device, transposes):
    compiled = multiply(device, (128, 128, 64), f16, f16, transposes)
    assert not {each for each in instructions(compiled, "(?:ds_|global_load)") if re.search("[bui]16|short", each)}
    assert re.search(r"\.private_segment_fixed_size: 0", compiled.asm["amdgcn"])


def test_a_loop_loads_its_next_tiles_with_no_wait_between_them(device):
    text = multiply(device, (128, 128, 64), f16, f16).asm["amdgcn"]
    loop = text[text.index("Loop Header") :]
    assert loop.count("global_load_dwordx4") == 8
    assert "vmcnt" not in loop[loop.index("global_load") : loop.rindex("global_load")]


@despina.jit
def chain(A, B, C, Out, M: tl.constexpr, PRECISION: tl.constexpr):
    m, i = tl.arange(0, M)[:, None], tl.arange(0, 64)
    square = i[:, None] * 64 + i
    a, b, c = tl.load(A + m * 64 + i), tl.load(B + square), tl.load(C + square)
    first = tl.dot(a, b, input_precision=PRECISION)
    tl.store(Out + m * 64 + i, tl.dot(first.to(c.dtype), c, input_precision=PRECISION))


@pytest.mark.parametrize("rows", [64, 128])
@pytest.mark.parametrize(("dtype", "precision"), [(f16, None), (f32, "ieee"), (f32, "tf32"), (fp8, None)])
def test_a_dots_result_is_the_next_ones_operand_as_it_lies(device, rows, dtype, precision):
    a, b, c = (whole_numbers(device, size, 64, dtype=dtype) for size in (rows, 64, 64))
    out = torch.empty(rows, 64, device=device)
    compiled = chain[(1,)](a, b, c, out, rows, precision)
    assert torch.equal(out, (a.float() @ b.float()).to(dtype).float() @ c.float())
    assert not instructions(compiled, "ds_(?:bpermute|swizzle)")
    assert ("xf32" in compiled.asm["amdgcn"]) == (precision == "tf32")


@despina.jit
def divide(X, Out):
    i = tl.arange(0, 256)
    x = tl.load(X + i)
    tl.store(Out + i, x // ((x & 15) + 1))


def test_a_small_divisor_does_not_make_the_dividend_small(device):
    x = torch.randint(2**31 - 1, (256,), dtype=i32, device=device)
    out = torch.empty_like(x)
    divide[(1,)](x, out)
    assert torch.equal(out, x // ((x & 15) + 1))


@despina.jit
def products_less_rows(A, B, Out):
    m, i = tl.arange(0, 64)[:, None], tl.arange(0, 16)
    total = tl.dot(tl.load(A + m * 16 + i), tl.load(B + i[:, None] * 16 + i))
    tl.store(Out + m * 16 + i, (total.to(tl.uint8) - m).to(tl.uint8))


def test_a_difference_after_a_sum_of_byte_products(device):
    a, b = whole_numbers(device, 64, 16, dtype=i8), whole_numbers(device, 16, 16, dtype=i8)
    out = torch.empty(64, 16, dtype=torch.uint8, device=device)
    products_less_rows[(1,)](a, b, out, num_warps=1)
    rows = torch.arange(64, device=device)[:, None]
    assert torch.equal(out, ((a.float() @ b.float()).long() - rows).to(torch.uint8))


@despina.jit
def largest(X, Out):
    tl.store(Out, tl.max(tl.abs(tl.load(X + tl.arange(0, 1024)))))


def test_a_maximum_passes_over_a_signalling_nan(device):
    x = torch.arange(1024.0, device=device).flip(0)
    x.view(i32)[1::2] = 0x7F800001
    out = torch.empty(1, device=device)
    largest[(1,)](x, out)
    assert out.item() == 1023


def test_more_warps_than_a_block_holds_are_a_hint(device):
    x, out = torch.arange(1024.0, device=device), torch.empty(1, device=device)
    compiled = largest[(1,)](x, out, num_warps=32)
    assert out.item() == 1023 and ".max_flat_workgroup_size: 1024" in compiled.asm["amdgcn"]


@despina.jit
def squares_of_negatives(X, Out, n):
    at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    x = -tl.where(at % 16 < at // 16, tl.load(X + at), 0.0)
    for _ in range(n):
        x += x * x
    tl.store(Out + at, x)


def test_every_element_of_a_vector_is_negated(device):
    x, out = whole_numbers(device, 16, 16, dtype=f32), torch.empty(16, 16, device=device)
    squares_of_negatives[(1,)](x, out, 2, num_warps=1)
    once = x.tril(-1) ** 2 - x.tril(-1)
    assert torch.equal(out, once + once**2)
