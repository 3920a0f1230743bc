"""The same PTX runs on the GPUs as it is, and on the CPU and the evaluator as IR."""

import pytest
import torch
from snippets import check, i32, integers

import despina
import despina.language as tl


def check_ptx(device, text, constraints, expected, *arguments, pack=1, tolerance=0.0):
    names = "xyz"[: len(arguments)]
    dtype = getattr(tl, str(expected.dtype).removeprefix("torch."))
    code = f"tl.inline_asm_elementwise(text, {constraints!r}, [{', '.join(names)}], dtype, True, {pack})"
    check(device, code, expected, tolerance, text=text, dtype=dtype, **dict(zip(names, arguments, strict=True)))


@pytest.mark.parametrize(
    "text, reference",
    [
        ("mad.lo.s32 $0, $1, $2, 7;", lambda x, y: x * y + 7),
        ("mul.hi.s32 $0, $1, $2;", lambda x, y: (x.long() * y >> 32).int()),
        ("lop3.b32 $0, $1, 0x0f0f, $2, 0xea; // (a & b) | c", lambda x, y: x & 0x0F0F | y),
        ("shf.l.wrap.b32 $0, $1, $2, 40;", lambda x, y: y << 8 | x >> 24 & 255),
        (
            "prmt.b32 $0, $1, $2, 0xb741;",
            lambda x, y: x >> 8 & 255 | (y & 255) << 8 | (y >> 24 & 255) << 16 | x >> 31 << 24,
        ),
        ("bfe.s32 $0, $1, 4, 6;", lambda x, y: x << 22 >> 26),
        ("bfi.b32 $0, $1, $2, 8, 4;", lambda x, y: y & ~0xF00 | (x & 15) << 8),
        (
            "{ .reg .pred p; .reg .b32 t; setp.lt.s32 p, $1, $2; mov.b32 t, $1; @!p sub.s32 t, $2, 1; mov.b32 $0, t; }",
            lambda x, y: torch.where(x < y, x, y - 1),
        ),
        ("{ .reg .b16 a, b; mov.b32 {a, b}, $1; mov.b32 $0, {b, a}; }", lambda x, y: x << 16 | x >> 16 & 0xFFFF),
    ],
)
def test_integers(device, text, reference):
    x, y = integers(64, low=-(2**31), high=2**31), integers(64, low=-(2**31), high=2**31)
    check_ptx(device, text, "=r,r,r", reference(x, y), x, y)


def test_floats(device):
    x = torch.randn(4, 16) * 3
    check_ptx(device, "tanh.approx.f32 $0, $1;", "=f,f", x.tanh(), x, tolerance=1e-3)
    check_ptx(device, "fma.rn.f32 $0, $1, 0f40000000, 0.5;", "=f,f", x * 2 + 0.5, x)
    check_ptx(device, "cvt.rmi.s32.f32 $0, $1;", "=r,f", x.floor().int(), x)


def test_packs(device):
    x, y, small = torch.randn(512).half(), torch.randn(512), integers(512, dtype=torch.uint8, low=0, high=256)
    check_ptx(device, "mul.f16x2 $0, $1, $1;", "=r,r", x * x, x, pack=2)
    if device.chip != 75:
        check_ptx(device, "cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f", y.bfloat16(), y, pack=2)
    check_ptx(device, "and.b32 $0, $1, 0x1F1F1F1F; shl.b32 $0, $0, 3;", "=r,r", small << 3, small, pack=4)


@pytest.mark.devices("eval", "cpu", "sim942", "cuda")
@pytest.mark.parametrize(
    ("opcode", "expected"),
    [
        ("max.NaN", [3, -3, 3, -0.0, torch.nan, torch.nan]),
        ("max", [3, -3, 3, -0.0, -5, torch.nan]),
        ("min", [2, -2, 2, -0.0, -5, torch.nan]),
    ],
)
def test_extreme_magnitudes_with_the_sign_of_the_product(device, opcode, expected):
    x, y = torch.tensor([2, -2, -3, 0, torch.nan, torch.nan]), torch.tensor([3, 3, -2, -0.0, -5, torch.nan])
    check_ptx(device, f"{opcode}.xorsign.abs.f32 $0, $1, $2;", "=r,r,r", torch.tensor(expected), x, y)


@despina.jit
def larger(a, b):
    return tl.inline_asm_elementwise("max.NaN.f32 $0, $1, $2;", "=r,r,r", [a, b], tl.float32, True, 1)


@despina.jit
def extremes(low, high, other_low, other_high):
    text: tl.constexpr = "min.s32 $0, $2, $4; max.s32 $1, $3, $5;"
    operands = low, high, other_low, other_high
    return tl.inline_asm_elementwise(text, "=&r,=&r,r,r,r,r", operands, (tl.int32, tl.int32), True, 1)


@pytest.mark.not_on_turing
@pytest.mark.parametrize("width", [256, 100])
def test_in_a_combining_function(device, width):
    x, n = torch.randn(4, width), integers(4, width)
    check(device, "tl.reduce(x, 1, f)", x.amax(1), x=x, f=larger)
    check(device, "tl.associative_scan(x, 1, f)", x.cummax(1).values, x=x, f=larger)
    check(device, "low, high = tl.reduce((n, n), 1, f)\nhigh - low", n.amax(1) - n.amin(1), n=n, f=extremes)


def test_several_results(device):
    code = """
        text = "sub.s32 $0, $2, $3; max.s32 $1, $2, $3;"
        a, b = tl.inline_asm_elementwise(text, "=r,=r,r,r", (x, 3), (tl.int32, tl.int32), True, 1)
        a * b
    """
    x = integers(32)
    check(device, code, (x - 3) * x.clamp(min=3), x=x)


@pytest.mark.devices("cpu")
@pytest.mark.parametrize(
    "text, culprit",
    [
        ("ld.global.b32 $0, [$1];", "ld.global.b32"),
        ("mov.u32 $0, %smid;", "%smid"),
        ("add.cc.u32 $0, $1, $1;", "add.cc.u32"),
    ],
)
def test_what_needs_a_gpu_is_named(device, text, culprit):
    with pytest.raises(despina.CompilationError, match=f"`{culprit}` in this inline PTX can only run on an NVIDIA GPU"):
        check_ptx(device, text, "=r,r", i32(0), i32(0))


@despina.jit
def reverse_packs(X, Out, row_stride, column_stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * row_stride + tl.arange(0, COLUMNS) * column_stride
    x = tl.inline_asm_elementwise("prmt.b32 $0, $1, 0, 0x0123;", "=r,r", [tl.load(X + at)], tl.uint8, True, 4)
    tl.store(Out + at, x)


@pytest.mark.parametrize("shape", [(64, 64), (16, 16), (1, 4), (128, 8)])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_pack_is_neighbours_in_any_layout(device, shape, is_transposed):
    x = integers(*shape, dtype=torch.uint8, low=0, high=256).to(device)
    x = x.T.contiguous().T if is_transposed else x
    out = torch.empty_like(x)
    reverse_packs[(1,)](x, out, *x.stride(), *shape)
    assert torch.equal(out, x.unflatten(1, (-1, 4)).flip(2).flatten(1))
