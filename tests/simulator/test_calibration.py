"""PTX that is known to be right on hardware, because Triton wrote it, must give the right values on the simulator."""

import importlib.util
import math

import pytest
import torch
import torch.nn.functional as F
from harness import ROOT, run_ptx

triton = pytest.importorskip("triton")
tl = triton.language
GluonASTSource = pytest.importorskip("triton.experimental.gluon._runtime").GluonASTSource

spec = importlib.util.spec_from_file_location("yardstick_for_triton", ROOT / "bench/yardstick/kernels.py")
kernels = importlib.util.module_from_spec(spec)
spec.loader.exec_module(kernels)

both = pytest.mark.parametrize("arch", [80, 90])
f16, bf16, f32, f64 = torch.float16, torch.bfloat16, torch.float32, torch.float64
e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2
NAMES = {f16: "fp16", bf16: "bf16", f32: "fp32", f64: "fp64", e4m3: "fp8e4nv", e5m2: "fp8e5"}
NAMES |= {torch.int8: "i8", torch.uint8: "u8", torch.int32: "i32", torch.int64: "i64"}


def type_of(value):
    if isinstance(value, torch.Tensor):
        return "*" + NAMES[value.dtype]
    return "fp32" if isinstance(value, float) else "i32"


def is_aligned(value):
    return isinstance(value, torch.Tensor) or (isinstance(value, int) and value % 16 == 0)


def launch(kernel, arch, grid, *arguments, num_warps=4, num_stages=3, num_ctas=1, **constants):
    """Specialises as Triton's own launcher does, and returns the PTX that ran."""
    given = dict(zip(kernel.arg_names, arguments, strict=False))
    constants |= {name: 1 for name, value in given.items() if isinstance(value, int) and value == 1}
    signature = {name: "constexpr" if name in constants else type_of(given[name]) for name in kernel.arg_names}
    aligned = {(index,): [["tt.divisibility", 16]] for index, value in enumerate(arguments) if is_aligned(value)}
    source = GluonASTSource if kernel.is_gluon() else triton.compiler.ASTSource
    compiled = triton.compile(
        source(kernel, signature, constants, aligned),
        target=triton.backends.compiler.GPUTarget("cuda", arch, 32),
        options={"num_warps": num_warps, "num_stages": num_stages, "num_ctas": num_ctas},
    )
    scratch = torch.empty(math.prod(grid) * num_ctas * compiled.metadata.global_scratch_size + 128, dtype=torch.int8)
    values = [value for name, value in given.items() if name not in constants]
    values += [scratch[-scratch.data_ptr() % 128 :], 0]
    ptx = compiled.asm["ptx"]
    sizes = {"threads": 32 * compiled.metadata.num_warps, "shared": compiled.metadata.shared, "cluster": num_ctas}
    run_ptx(ptx, compiled.name, values, arch=arch, grid=(grid[0] * num_ctas, *grid[1:]), **sizes)
    return ptx


def whole_numbers(*shape, dtype):
    """Small enough that every product and sum is exact in every type."""
    return torch.randint(-3, 4, shape).to(dtype)


def test_elementwise_math():
    x, y, out = (torch.randn(2005, dtype=bf16) for _ in range(3))
    launch(kernels.add_gelu, 90, (2,), x, y, out, 2005, BLOCK=1024)
    torch.testing.assert_close(out, F.gelu(x.float() + y.float()).to(bf16))


def test_reductions_and_atomics():
    x, out = torch.randn(5, 1000, dtype=f16), torch.empty(5, 1000, dtype=f16)
    launch(kernels.softmax, 80, (5,), x, out, 1000, 1000, BLOCK=1024)
    torch.testing.assert_close(out, x.float().softmax(1).half())
    x, out = whole_numbers(3000, dtype=f32), torch.zeros(1)
    launch(kernels.total, 90, (3,), x, out, 3000, BLOCK=1024)
    assert out == x.sum()


def test_scan():
    x, out = whole_numbers(3, 2000, dtype=f32), torch.empty(3, 2000)
    launch(kernels.running_sum, 90, (3,), x, out, 2000, 2000, BLOCK=2048)
    assert torch.equal(out, x.cumsum(1))


@both
def test_transpose(arch):
    x, out = torch.randn(80, 112), torch.empty(112, 80)
    launch(kernels.transpose, arch, (2, 2), x, out, 80, 112, BR=64, BC=64)
    assert torch.equal(out, x.t())


@triton.jit
def product(A, B, C, K, sam, sak, sbk, sbn, M: tl.constexpr, N: tl.constexpr, BK: tl.constexpr):
    m, n, k = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, BK)
    acc = tl.zeros((M, N), C.dtype.element_ty)
    for start in range(0, K, BK):
        a = tl.load(A + m * sam + (start + k[None, :]) * sak)
        b = tl.load(B + (start + k[:, None]) * sbk + n * sbn)
        acc = tl.dot(a, b, acc, out_dtype=C.dtype.element_ty)
    tl.store(C + m * N + n, acc)


@pytest.mark.parametrize(
    ("arch", "dtype", "result", "layout", "n", "depth", "instruction"),
    [
        (80, f16, f32, "nn", 64, 32, "m16n8k16.row.col.f32.f16"),
        (80, f16, f16, "tt", 32, 32, "m16n8k16.row.col.f16.f16"),
        (80, f32, f32, "nt", 32, 16, "m16n8k8.row.col.f32.tf32"),
        (80, torch.int8, torch.int32, "nt", 32, 64, "m16n8k32.row.col.satfinite.s32.s8"),
        (89, e4m3, f32, "nt", 32, 64, "m16n8k32.row.col.f32.e4m3"),
        (120, e5m2, f32, "nt", 32, 64, "m16n8k32.row.col.f32.e5m2"),
        (90, f64, f64, "nt", 32, 16, "f64.f64"),
        (90, f16, f32, "nn", 128, 64, "m64n128k16.f32.f16"),
        (90, bf16, f32, "tt", 64, 32, "m64n64k16.f32.bf16"),
        (90, f16, f16, "nn", 32, 16, "m64n32k16.f16.f16"),
        (90, f16, f32, "nn", 16, 128, "m64n16k16.f32.f16"),
        (90, f32, f32, "nt", 64, 32, "m64n64k8.f32.tf32"),
        (90, e4m3, f32, "nt", 64, 64, "m64n64k32.f32.e4m3"),
        (90, e5m2, f32, "nt", 64, 32, "m64n64k32.f32.e5m2"),
        (90, torch.int8, torch.int32, "nt", 64, 128, "m64n64k32.s32.s8"),
    ],
)
def test_tensor_cores(arch, dtype, result, layout, n, depth, instruction):
    a, b = whole_numbers(64, 5 * depth, dtype=dtype), whole_numbers(5 * depth, n, dtype=dtype)
    a, b = (x.t().contiguous().t() if order == "t" else x for x, order in zip((a, b), layout, strict=True))
    c = torch.empty(64, n, dtype=result)
    ptx = launch(product, arch, (1,), a, b, c, 5 * depth, *a.stride(), *b.stride(), M=64, N=n, BK=depth)
    assert instruction in ptx
    assert torch.equal(c.double(), a.double() @ b.double())


@both
def test_masked_pipeline(arch):
    a, b, c = whole_numbers(150, 208, dtype=f16), whole_numbers(208, 144, dtype=f16), torch.empty(150, 144, dtype=f16)
    strides = (*a.stride(), *b.stride(), *c.stride())
    tiles = {"BM": 128, "BN": 128, "BK": 64, "WRAP": False, "RELU": False}
    assert "cp.async" in launch(kernels.matmul, arch, (4,), a, b, c, 150, 144, 208, *strides, num_warps=8, **tiles)
    assert torch.equal(c, a @ b)


@pytest.mark.parametrize(("arch", "n", "depth"), [(90, 128, 64), (90, 32, 16), (120, 64, 32)])
def test_bulk_tensor_copies(arch, n, depth):
    a, b, c = whole_numbers(150, 200, dtype=f16), whole_numbers(200, 136, dtype=f16), torch.empty(150, 136, dtype=f16)
    ptx = launch(kernels.matmul_descriptors, arch, (3,), a, b, c, 150, 136, 200, BM=64, BN=n, BK=depth)
    assert "cp.async.bulk.tensor" in ptx
    assert torch.equal(c, a @ b)


@triton.jit
def described_product(A, B, C, K, M: tl.constexpr, N: tl.constexpr, SPECIALIZED: tl.constexpr):
    a = tl.make_tensor_descriptor(A, [M, K], [K, 1], [M, 64])
    b = tl.make_tensor_descriptor(B, [N, K], [K, 1], [N, 64])
    c = tl.make_tensor_descriptor(C, [M, N], [N, 1], [M, N])
    top = tl.program_id(0) * M
    acc = tl.zeros((M, N), tl.float32)
    for start in tl.range(0, K, 64, warp_specialize=SPECIALIZED):
        acc = tl.dot(a.load([top, start]), b.load([0, start]).T, acc)
    c.store([top, 0], acc.to(tl.float16))


def test_warp_specialisation():
    a, b, c = whole_numbers(128, 512, dtype=f16), whole_numbers(64, 512, dtype=f16), torch.empty(128, 64, dtype=f16)
    ptx = launch(described_product, 90, (1,), a, b, c, 512, M=128, N=64, SPECIALIZED=True)
    assert "setmaxnreg" in ptx and "mbarrier.arrive" in ptx
    assert torch.equal(c, a @ b.T)


def test_tma_in_a_cluster():
    a, b, c = whole_numbers(128, 320, dtype=f16), whole_numbers(128, 320, dtype=f16), torch.empty(128, 128, dtype=f16)
    ptx = launch(described_product, 90, (1,), a, b, c, 320, M=128, N=128, SPECIALIZED=False, num_ctas=2)
    assert "cluster_ctarank" in ptx and "cp.async.bulk.tensor" in ptx
    assert torch.equal(c, a @ b.T)


@triton.jit
def take_ticket(Counter, Out):
    tl.store(Out + tl.program_id(0), tl.atomic_add(Counter, 1))


def test_a_barrier_across_a_cluster():
    counter, out = torch.zeros(1, dtype=torch.int32), torch.empty(3, dtype=torch.int32)
    assert "barrier.cluster" in launch(take_ticket, 90, (3,), counter, out, num_ctas=2)
    assert counter == 3 and sorted(out.tolist()) == [0, 1, 2]


@both
def test_attention(arch):
    q, k, v, out = (torch.randn(2, 256, 64, dtype=f16) for _ in range(4))
    launch(kernels.attention, arch, (2, 2), q, k, v, out, 256, 0.125, D=64, BM=128, BN=64, CAUSAL=True, num_warps=8)
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), expected, atol=2e-3, rtol=2e-3)


@triton.jit
def convert(X, Out, N: tl.constexpr):
    tl.store(Out + tl.arange(0, N), tl.load(X + tl.arange(0, N)))


@pytest.mark.parametrize(
    ("source", "target"), [(f32, f16), (f32, bf16), (f32, e4m3), (e5m2, f32), (f32, torch.int32), (torch.int64, f32)]
)
def test_conversions(source, target):
    x = (torch.randn(2048) * 2.0 ** torch.randint(-30, 8, (2048,))).clamp(-448, 448).to(source)
    if source == torch.int64:
        x = torch.randint(-(2**62), 2**62, (2048,))
    out = torch.empty(2048, dtype=target)
    launch(convert, 90, (1,), x, out, N=2048)
    assert torch.equal(out.double(), x.to(target).double())


@triton.jit
def library_calls(X, Out):
    x = tl.load(X + tl.arange(0, 32))
    tl.store(Out + tl.arange(0, 32), tl.sin(x) + tl.log(x))
    tl.device_print("first", tl.load(X))


def test_calls_and_printing(capfd):
    x, out = 3.0 ** torch.arange(1, 33, dtype=f64), torch.empty(32, dtype=f64)
    assert ".func" in launch(library_calls, 80, (1,), x, out, num_warps=1)
    torch.testing.assert_close(out, x.sin() + x.log(), atol=0, rtol=1e-15)
    assert "first: 3.000000" in capfd.readouterr().out
