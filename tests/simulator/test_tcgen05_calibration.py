"""Triton's PTX for sm_100 must give the right values on the simulator. It settles what the manual only draws: where
rows, registers and scales lie in tensor memory. Every form that Despina writes is among these."""

import pytest
import torch
import torch.nn.functional as F
from test_calibration import bf16, e4m3, e5m2, f16, f32, kernels, launch, product, tl, triton, whole_numbers

gluon = pytest.importorskip("triton.experimental.gluon")
gl = pytest.importorskip("triton.experimental.gluon.language")
blackwell = gl.nvidia.blackwell


@pytest.mark.parametrize(
    ("dtype", "result", "layout", "m", "n", "depth", "warps", "kind"),
    [
        (f16, f32, "nn", 128, 128, 64, 4, "f16"),
        (bf16, f32, "tt", 128, 16, 32, 4, "f16"),
        (f16, f32, "tn", 64, 32, 16, 8, "f16"),
        (f16, f16, "nt", 64, 256, 16, 4, "f16"),
        (f16, f32, "nn", 256, 16, 16, 8, "f16"),
        (f32, f32, "nt", 128, 32, 16, 4, "tf32"),
        (e4m3, f32, "tn", 128, 256, 64, 8, "f8f6f4"),
        (e4m3, f32, "tn", 64, 32, 32, 4, "f8f6f4"),
        (e5m2, f32, "nt", 64, 16, 128, 4, "f8f6f4"),
    ],
)
def test_products(dtype, result, layout, m, n, depth, warps, kind):
    a, b = whole_numbers(m, 4 * depth, dtype=dtype), whole_numbers(4 * depth, n, dtype=dtype)
    a, b = (x.t().contiguous().t() if order == "t" else x for x, order in zip((a, b), layout, strict=True))
    c = torch.empty(m, n, dtype=result)
    ptx = launch(product, 100, (1,), a, b, c, 4 * depth, *a.stride(), *b.stride(), M=m, N=n, BK=depth, num_warps=warps)
    assert f"tcgen05.mma.cta_group::1.kind::{kind} " in ptx
    assert torch.equal(c.double(), a.double() @ b.double())


def test_a_persistent_product_fed_by_tma():
    a, b, c = whole_numbers(150, 200, dtype=f16), whole_numbers(200, 136, dtype=f16), torch.empty(150, 136, dtype=f16)
    ptx = launch(kernels.matmul_descriptors, 100, (3,), a, b, c, 150, 136, 200, BM=128, BN=64, BK=64)
    assert "cp.async.bulk.tensor" in ptx and "tcgen05.mma" in ptx
    assert torch.equal(c, a @ b)


@pytest.mark.parametrize(("rows", "warps"), [(64, 4), (128, 8)])
def test_attention(rows, warps):
    q, k, v, out = (torch.randn(1, 256, 64, dtype=f16) for _ in range(4))
    tiles = {"D": 64, "BM": rows, "BN": 64, "CAUSAL": True}
    ptx = launch(kernels.attention, 100, (256 // rows, 1), q, k, v, out, 256, 0.125, num_warps=warps, **tiles)
    assert "tcgen05.mma" in ptx
    expected = F.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), expected, atol=2e-3, rtol=2e-3)


@gluon.jit
def through_fragments(A, B, C, M: gl.constexpr, WARPS: gl.constexpr, SHARED: gl.constexpr):
    """C += A @ B.T, with A in shared or in tensor memory, and registers laid out as for `mma.sync`."""
    N: gl.constexpr = 32
    K: gl.constexpr = 64
    dtype: gl.constexpr = A.dtype.element_ty
    left_cells: gl.constexpr = blackwell.TensorMemoryLayout((M, K), col_stride=1)
    sum_cells: gl.constexpr = blackwell.TensorMemoryLayout((M, N), col_stride=1)
    left: gl.constexpr = blackwell.get_tmem_reg_layout(dtype, (M, K), left_cells, WARPS, "16x128b")
    sums: gl.constexpr = blackwell.get_tmem_reg_layout(gl.float32, (M, N), sum_cells, WARPS, "16x256b")
    right: gl.constexpr = gl.BlockedLayout([1, 1], [4, 8], [WARPS, 1], [1, 0])
    panels: gl.constexpr = gl.NVMMASharedLayout.get_default_for([N, K], dtype)

    a = gl.load(A + offsets_in(M, K, left))
    if SHARED:
        a = gl.allocate_shared_memory(dtype, (M, K), panels, a)
    else:
        a = blackwell.allocate_tensor_memory(dtype, (M, K), left_cells, a)
    b = gl.allocate_shared_memory(dtype, (N, K), panels, gl.load(B + offsets_in(N, K, right)))
    c = blackwell.allocate_tensor_memory(gl.float32, (M, N), sum_cells, gl.load(C + offsets_in(M, N, sums)))
    done = gl.allocate_shared_memory(gl.int64, [1], blackwell.mbarrier.MBarrierLayout())
    blackwell.mbarrier.init(done, count=1)
    blackwell.fence_async_shared()
    gl.thread_barrier()
    blackwell.tcgen05_mma(a, b.permute((1, 0)), c, mbarriers=[done])
    blackwell.mbarrier.wait(done, 0, deps=[b])
    gl.store(C + offsets_in(M, N, sums), c.load(sums))


@gluon.jit
def offsets_in(ROWS: gl.constexpr, COLUMNS: gl.constexpr, LAYOUT: gl.constexpr):
    rows, columns = gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT)), gl.arange(0, COLUMNS, gl.SliceLayout(0, LAYOUT))
    return rows[:, None] * COLUMNS + columns[None, :]


@pytest.mark.parametrize(
    ("dtype", "m", "warps", "shared"),
    [(f16, 128, 8, True), (f16, 64, 4, True), (bf16, 128, 4, False), (f32, 64, 8, False), (e4m3, 128, 8, False)],
)
def test_fragments(dtype, m, warps, shared):
    a, b, c = whole_numbers(m, 64, dtype=dtype), whole_numbers(32, 64, dtype=dtype), whole_numbers(m, 32, dtype=f32)
    expected = c + a.double() @ b.double().T
    ptx = launch(through_fragments, 100, (1,), a, b, c, M=m, WARPS=warps, SHARED=shared, num_warps=warps)
    assert "ld.sync.aligned.16x256b" in ptx and (shared or "st.sync.aligned.16x128b" in ptx)
    assert torch.equal(c.double(), expected)


@triton.jit
def scaled_product(A, B, SA, SB, C, N: tl.constexpr, LEFT: tl.constexpr, RIGHT: tl.constexpr, RUNS: tl.constexpr):
    KA: tl.constexpr = 128 if LEFT == "e2m1" else 256
    KB: tl.constexpr = 128 if RIGHT == "e2m1" else 256
    m, n, run = tl.arange(0, 128)[:, None], tl.arange(0, N), tl.arange(0, RUNS)
    a, b = tl.load(A + m * KA + tl.arange(0, KA)), tl.load(B + n * KB + tl.arange(0, KB)[:, None])
    sa, sb = tl.load(SA + m * RUNS + run), tl.load(SB + n[:, None] * RUNS + run)
    tl.store(C + m * N + n, tl.dot_scaled(a, sa, LEFT, b, sb, RIGHT))


def scaled_operand(lines, format, run):
    """The elements and the scales as they are stored, and what they mean."""
    if format == "e2m1":
        codes = torch.randint(0, 16, (lines, 256))
        values = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[codes % 8] * (1 - codes // 8 * 2)
        stored = (codes[:, ::2] + 16 * codes[:, 1::2]).to(torch.uint8)
    else:
        stored = whole_numbers(lines, 256, dtype={"e4m3": e4m3, "e5m2": e5m2}[format])
        values = stored.float()
    exponents = torch.randint(-1, 3, (lines, 256 // run))
    scales = (exponents + 127).to(torch.uint8) if run == 32 else (2.0**exponents).to(e4m3)
    return stored, scales, values.double() * (2.0**exponents).repeat_interleave(run, 1)


@pytest.mark.parametrize(
    ("left", "right", "n", "run", "kind"),
    [
        ("e4m3", "e5m2", 128, 32, "mxf8f6f4"),
        ("e5m2", "e4m3", 16, 32, "mxf8f6f4"),
        ("e4m3", "e2m1", 64, 32, "mxf8f6f4"),
        ("e2m1", "e2m1", 256, 32, "mxf4"),
        ("e2m1", "e2m1", 128, 16, "mxf4nvf4"),
    ],
)
def test_block_scales(left, right, n, run, kind):
    (a, sa, x), (b, sb, y) = scaled_operand(128, left, run), scaled_operand(n, right, run)
    c = torch.empty(128, n)
    ptx = launch(scaled_product, 100, (1,), a, b, sa, sb, c, N=n, LEFT=left, RIGHT=right, RUNS=256 // run)
    assert f"kind::{kind}.block_scale" in ptx
    assert torch.equal(c.double(), x @ y.T)


@triton.jit
def product_of_packed_scales(A, B, SA, SB, C, K):
    """The scales are stored as `tcgen05.cp` wants them: [K // 128, 32 lanes, 4 columns, 4 bytes]. B is transposed."""
    m, k = tl.arange(0, 128), tl.arange(0, 128)
    left = tl.make_tensor_descriptor(SA, [1, 1, K // 128, 2, 256], [4 * K, 4 * K, 512, 256, 1], [1, 1, 1, 2, 256])
    right = tl.make_tensor_descriptor(SB, [1, 1, K // 128, 2, 256], [4 * K, 4 * K, 512, 256, 1], [1, 1, 1, 2, 256])
    acc = tl.zeros((128, 128), tl.float32)
    for step in range(K // 128):
        a, b = tl.load(A + m[:, None] * K + step * 128 + k), tl.load(B + m + (step * 128 + k[:, None]) * 128)
        sa = left.load([0, 0, step, 0, 0]).reshape(1, 1, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(128, 4)
        sb = right.load([0, 0, step, 0, 0]).reshape(1, 1, 32, 4, 4).trans(0, 3, 2, 1, 4).reshape(128, 4)
        acc = tl.dot_scaled(a, sa, "e4m3", b, sb, "e4m3", acc)
    tl.store(C + m[:, None] * 128 + m, acc)


def test_scales_copied_from_shared_memory():
    (a, sa, x), (b, sb, y) = scaled_operand(128, "e4m3", 32), scaled_operand(128, "e4m3", 32)
    sa, sb = (scales.view(4, 32, 2, 4).permute(2, 1, 0, 3).contiguous() for scales in (sa, sb))
    c = torch.empty(128, 128)
    assert "tcgen05.cp" in launch(product_of_packed_scales, 100, (1,), a, b.T.contiguous(), sa, sb, c, 256)
    assert torch.equal(c.double(), x @ y.T)
