"""Code that is known to be right on hardware, because Triton wrote it, must give the right values on the simulator."""

import importlib.util

import pytest
import torch
import torch.nn.functional as F
from amd_harness import ROOT, run_code_object

triton = pytest.importorskip("triton")
tl = triton.language
libdevice = pytest.importorskip("triton.language.extra.libdevice")

spec = importlib.util.spec_from_file_location("yardstick_for_amd_triton", ROOT / "bench/yardstick/kernels.py")
kernels = importlib.util.module_from_spec(spec)
spec.loader.exec_module(kernels)

f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
e4m3, e5m2 = torch.float8_e4m3fnuz, torch.float8_e5m2fnuz
i8, i16, i32, i64 = torch.int8, torch.int16, torch.int32, torch.int64
NAMES = {f16: "fp16", bf16: "bf16", f32: "fp32", f64: "fp64", e4m3: "fp8e4b8", e5m2: "fp8e5b16"}
NAMES |= {i8: "i8", i16: "i16", i32: "i32", i64: "i64"}


def type_of(value):
    if isinstance(value, torch.Tensor):
        return "*" + NAMES[value.dtype]
    return "fp32" if isinstance(value, float) else "i32"


def facts_of(value, buffers):
    if isinstance(value, torch.Tensor):
        return [["tt.divisibility", 16], *([["tt.pointer_range", 32]] if buffers else [])]
    return [["tt.divisibility", 16]] if isinstance(value, int) and value % 16 == 0 else []


def launch(kernel, grid, *arguments, num_warps=4, mfma=0, buffers=True, fuses=True, **constants):
    """Specialises as Triton's own launcher does, and returns the assembly that ran."""
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    constants |= {name: 1 for name, value in given.items() if isinstance(value, int) and value == 1}
    signature = {name: "constexpr" if name in constants else type_of(given[name]) for name in kernel.arg_names}
    facts = {(index,): facts_of(value, buffers) for index, value in enumerate(arguments)}
    compiled = triton.compile(
        triton.compiler.ASTSource(kernel, signature, constants, facts),
        target=triton.backends.compiler.GPUTarget("hip", "gfx942", 64),
        options={"num_warps": num_warps, "matrix_instr_nonkdim": mfma, "enable_fp_fusion": fuses},
    )
    values = [value for name, value in given.items() if name not in constants]
    sizes = {"grid": grid, "threads": 64 * num_warps, "lds": compiled.metadata.shared}
    run_code_object(compiled.asm["hsaco"], compiled.name, [*values, 0, 0], **sizes)
    return compiled.asm["amdgcn"]


def whole_numbers(*shape, dtype):
    """Small enough that every product and sum is exact in every type."""
    return torch.randint(-3, 4, shape).to(dtype)


@pytest.mark.parametrize(("buffers", "instruction"), [(True, "buffer_load"), (False, "global_load")])
def test_elementwise(buffers, instruction):
    x, y, out = (torch.randn(2005, dtype=f16) for _ in range(3))
    assert instruction in launch(kernels.add, (2,), x, y, out, 2005, BLOCK=1024, buffers=buffers)
    assert torch.equal(out, x + y)


def test_gelu():
    x, y, out = (torch.randn(2000, dtype=bf16) for _ in range(3))
    launch(kernels.add_gelu, (2,), x, y, out, 2000, BLOCK=1024)
    torch.testing.assert_close(out, F.gelu(x.float() + y.float()).to(bf16))


def test_softmax():
    x, out = torch.randn(5, 1000, dtype=f16), torch.empty(5, 1000, dtype=f16)
    assert "row_bcast:31" in launch(kernels.softmax, (5,), x, out, 1000, 1000, BLOCK=1024)
    torch.testing.assert_close(out, x.float().softmax(1).half())


def test_layer_norm():
    x, gain, bias, out = torch.randn(3, 496), torch.randn(496), torch.randn(496), torch.empty(3, 496)
    launch(kernels.layer_norm, (3,), x, gain, bias, out, 496, 496, 1e-5, BLOCK=512)
    torch.testing.assert_close(out, F.layer_norm(x, (496,), gain, bias))


def test_total():
    x, out = whole_numbers(3000, dtype=f32), torch.zeros(1)
    launch(kernels.total, (3,), x, out, 3000, BLOCK=1024)
    assert out == x.sum()


def test_scan():
    x, out = whole_numbers(3, 2000, dtype=f32), torch.empty(3, 2000)
    launch(kernels.running_sum, (3,), x, out, 2000, 2000, BLOCK=2048)
    assert torch.equal(out, x.cumsum(1))


@pytest.mark.parametrize("dtype", [i8, f32])
def test_transpose(dtype):
    x, out = torch.randint(-128, 128, (80, 112)).to(dtype), torch.empty(112, 80, dtype=dtype)
    assert "ds_read" in launch(kernels.transpose, (2, 2), x, out, 80, 112, BR=64, BC=64)
    assert torch.equal(out, x.t())


@triton.jit
def reduce_both_ways(X, Rows, Columns, M: tl.constexpr, N: tl.constexpr):
    x = tl.load(X + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :])
    tl.store(Rows + tl.arange(0, M), tl.argmax(x, 1))
    tl.store(Columns + tl.arange(0, N), tl.sum(x, 0))


@pytest.mark.parametrize(("dtype", "m", "n"), [(f32, 16, 64), (i64, 32, 8), (i16, 8, 256)])
def test_partial_reductions(dtype, m, n):
    x, rows, columns = torch.randperm(m * n).view(m, n).to(dtype), torch.empty(m, dtype=i32), torch.empty(n, dtype=i64)
    launch(reduce_both_ways, (1,), x, rows, columns, M=m, N=n)
    assert torch.equal(rows, x.argmax(1)) and torch.equal(columns, x.sum(0))


@triton.jit
def product(A, B, C, K, sam, sak, sbk, sbn, M: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, M)[None, :], tl.arange(0, BK)
    acc = tl.zeros((M, M), C.dtype.element_ty)
    for start in range(0, K, BK):
        a = tl.load(A + m * sam + (start + k[None, :]) * sak)
        b = tl.load(B + (start + k[:, None]) * sbk + n * sbn)
        acc = tl.dot(a, b, acc, input_precision=PRECISION, out_dtype=C.dtype.element_ty)
    tl.store(C + m * M + n, acc)


@pytest.mark.parametrize(
    ("dtype", "layout", "instruction"),
    [
        (f16, "nn", "f32_32x32x8_f16"),
        (f16, "tt", "f32_16x16x16_f16"),
        (bf16, "nt", "f32_32x32x8_bf16"),
        (bf16, "tn", "f32_16x16x16_bf16"),
        (f32, "nn", "f32_32x32x2_f32"),
        (f32, "nt", "f32_16x16x4_f32"),
        (f32, "nt", "f32_32x32x4_xf32"),
        (f32, "nn", "f32_16x16x8_xf32"),
        (f64, "nt", "f64_16x16x4_f64"),
        (i8, "nn", "i32_32x32x16_i8"),
        (i8, "nt", "i32_16x16x32_i8"),
        (e4m3, "nt", "f32_32x32x16_fp8_fp8"),
        (e5m2, "nt", "f32_16x16x32_bf8_bf8"),
    ],
)
def test_matrix_cores(dtype, layout, instruction):
    a, b = whole_numbers(64, 96, dtype=dtype), whole_numbers(96, 64, dtype=dtype)
    a, b = (x.t().contiguous().t() if order == "t" else x for x, order in zip((a, b), layout, strict=True))
    c = torch.empty(64, 64, dtype={"f32": f32, "f64": f64, "i32": i32}[instruction[:3]])
    options = {"PRECISION": "tf32" if "xf32" in instruction else "ieee", "mfma": int(instruction[4:6])}
    assert instruction in launch(product, (1,), a, b, c, 96, *a.stride(), *b.stride(), M=64, BK=32, **options)
    assert torch.equal(c.double(), a.double() @ b.double())


@triton.jit
def thin_product(A, B, C):
    few, many = tl.arange(0, 4)[:, None] * 64, tl.arange(0, 64)
    tl.store(C + few + many, tl.dot(tl.load(A + few + many), tl.load(B + many[:, None] * 64 + many)))


def test_matrix_cores_in_blocks():
    a, b, c = whole_numbers(4, 64, dtype=f16), whole_numbers(64, 64, dtype=f16), torch.empty(4, 64)
    assert "4x4x4_16b_f16" in launch(thin_product, (1,), a, b, c, num_warps=1)
    assert torch.equal(c, a.float() @ b.float())


def test_masked_pipeline():
    a, b, c = whole_numbers(150, 208, dtype=f16), whole_numbers(208, 144, dtype=f16), torch.empty(150, 144, dtype=f16)
    strides = (*a.stride(), *b.stride(), *c.stride())
    tiles = {"BM": 128, "BN": 128, "BK": 64, "WRAP": False, "RELU": False}
    launch(kernels.matmul, (4,), a, b, c, 150, 144, 208, *strides, num_warps=8, **tiles)
    assert torch.equal(c, a @ b)


def test_segments():
    a, b, c = whole_numbers(100, 64, dtype=f16), whole_numbers(2, 64, 32, dtype=f16), torch.empty(100, 32, dtype=f16)
    edges = torch.tensor([0, 30, 100], dtype=i32)
    launch(kernels.matmul_segments, (1, 3, 2), a, b, c, edges, N=32, K=64, BM=32, BN=32, BK=32)
    assert torch.equal(c, torch.cat([a[:30] @ b[0], a[30:] @ b[1]]))


def test_descriptors():
    a, b, c = whole_numbers(70, 72, dtype=f16), whole_numbers(72, 40, dtype=f16), torch.empty(70, 40, dtype=f16)
    launch(kernels.matmul_descriptors, (3,), a, b, c, 70, 40, 72, BM=32, BN=32, BK=16)
    assert torch.equal(c, a @ b)


def test_attention():
    q, k, v, out = (torch.randn(2, 128, 32, dtype=f16) for _ in range(4))
    launch(kernels.attention, (2, 2), q, k, v, out, 128, 32**-0.5, D=32, BM=64, BN=32, CAUSAL=True)
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), expected, atol=2e-3, rtol=2e-3)


@triton.jit
def convert(X, Out):
    tl.store(Out + tl.arange(0, 1024), tl.load(X + tl.arange(0, 1024)))


@pytest.mark.parametrize(
    ("source", "target"), [(f32, f16), (f32, bf16), (f32, e4m3), (f32, e5m2), (e4m3, f32), (e5m2, f16), (f64, i64)]
)
def test_conversions(source, target):
    x = (torch.randn(1024) * 2.0 ** torch.randint(-30, 8, (1024,))).clamp(-240, 240).to(source)
    out = torch.empty(1024, dtype=target)
    launch(convert, (1,), x, out)
    assert torch.equal(out.double(), x.to(target).double())


@triton.jit
def divide(X, Y, Out):
    i = tl.arange(0, 256)
    x, y = tl.load(X + i), tl.load(Y + i)
    tl.store(Out + i, x // y)
    tl.store(Out + 256 + i, x % y)


@pytest.mark.parametrize("dtype", [i16, i32, i64])
def test_integer_division(dtype):
    limit = torch.iinfo(dtype)
    x, y = torch.randint(limit.min + 1, limit.max, (2, 256), dtype=dtype)
    y, out = y >> torch.randint(0, limit.bits, (256,), dtype=dtype) | 1, torch.empty(2, 256, dtype=dtype)
    launch(divide, (1,), x, y, out)
    assert torch.equal(out, torch.stack([x.div(y, rounding_mode="trunc"), x.fmod(y)]))


@triton.jit
def library_calls(X, Out):
    i = tl.arange(0, 256)
    x = tl.load(X + i)
    tl.store(Out + i, libdevice.sin(x))
    tl.store(Out + 256 + i, libdevice.log(x))
    tl.store(Out + 512 + i, libdevice.tanh(x))
    tl.store(Out + 768 + i, libdevice.pow(x, tl.full((256,), 0.75, x.dtype)))


@pytest.mark.parametrize(("dtype", "largest"), [(f32, 37), (f64, 307)])
def test_math(dtype, largest):
    x, out = torch.logspace(-largest, largest, 256, dtype=dtype), torch.empty(4, 256, dtype=dtype)
    launch(library_calls, (1,), x, out, fuses=False)  # fusing spoils the library's extended precision
    expected = torch.stack([x.sin(), x.log(), x.tanh(), x**0.75])
    torch.testing.assert_close(out, expected, atol=0, rtol=3 * torch.finfo(dtype).eps)


@triton.jit
def scatter(X, Sums, Peaks):
    i = tl.arange(0, 512)
    x = tl.load(X + i)
    tl.atomic_add(Sums + i % 16, x)
    if x.dtype.primitive_bitwidth > 16:
        tl.atomic_max(Peaks + i % 16, x)


@pytest.mark.parametrize(("dtype", "buffers"), [(f16, True), (bf16, False), (f32, True), (f64, False), (i64, True)])
def test_atomics(dtype, buffers):
    x, sums, peaks = whole_numbers(32, 16, dtype=dtype), torch.zeros(16, dtype=dtype), torch.zeros(16, dtype=dtype)
    launch(scatter, (2,), x, sums, peaks, buffers=buffers)
    assert torch.equal(sums, 2 * x.sum(0))
    assert dtype.itemsize == 2 or torch.equal(peaks, x.amax(0))


@triton.jit
def take_ticket(Lock, Counter, Out):
    while tl.atomic_cas(Lock, 0, 1) == 1:
        pass
    tl.store(Out + tl.program_id(0), tl.atomic_add(Counter, tl.num_programs(0)))
    tl.atomic_xchg(Lock, 0)


def test_lock():
    lock, counter, out = torch.zeros(1, dtype=i32), torch.zeros(1, dtype=i32), torch.empty(3, dtype=i32)
    launch(take_ticket, (3,), lock, counter, out)
    assert (lock, counter, sorted(out.tolist())) == (0, 9, [0, 3, 6])
