"""What differs from chip to chip. These few run on all of them by default; `--device sim86` runs the rest there."""

import itertools
import re

import pytest
import torch

import despina
import despina.language as tl

CHIPS = [75, 80, 86, 89, 90, 100, 120]


def on_chips(*chips):
    return pytest.mark.devices(*(f"{kind}{chip}" for chip in chips for kind in ("sim", "cuda")))


def whole_numbers(device, *shape, dtype):
    """Small enough that every product and sum is exact in every type."""
    return torch.randint(-3, 4, shape, device=device).to(dtype)


@despina.jit
def matmul(A, B, C, M, N, K, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    m, n = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), C.dtype.element_ty)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        a = tl.load(A + m * sam + k[None, :] * sak, mask=(m < M) & (k[None, :] < K))
        b = tl.load(B + k[:, None] * sbk + n * sbn, mask=(k[:, None] < K) & (n < N))
        total = tl.dot(a, b, total)
    tl.store(C + m * N + n, total, mask=(m < M) & (n < N))


def multiply(a, b, tile, **options):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, dtype=torch.int32 if a.dtype == torch.int8 else torch.float32, device=a.device)
    grid = (despina.cdiv(m, tile[0]), despina.cdiv(n, tile[1]))
    compiled = matmul[grid](a, b, c, m, n, k, *a.stride(), *b.stride(), *tile, **options)
    assert torch.equal(c.double(), a.double() @ b.double())
    return compiled


@on_chips(*CHIPS)
def test_tiles_that_were_tuned_for_a_large_chip_fit(device):
    a, b = whole_numbers(device, 100, 336, dtype=torch.half), whole_numbers(device, 336, 144, dtype=torch.half)
    compiled = multiply(a, b, (128, 128, 64), num_stages=5)
    chip = device.chip
    assert compiled.metadata.shared <= {75: 64, 80: 163, 90: 227, 100: 227}.get(chip, 99) * 1024
    assert device == "cuda" or f".target sm_{chip}{'a' * (chip >= 90)}\n" in compiled.asm["ptx"]


@on_chips(75, 89, 120)
@pytest.mark.parametrize(
    ("dtype", "turing", "later"),
    [
        (torch.float16, "m16n8k8.row.col.f32.f16", "m16n8k16.row.col.f32.f16"),
        (torch.int8, "m8n8k16.row.col.s32.s8", "m16n8k32.row.col.s32.s8"),
        (torch.float8_e4m3fn, "m16n8k8.row.col.f32.f16", "m16n8k32.row.col.f32.e4m3"),
        (torch.bfloat16, "fma.rn.f32", "m16n8k16.row.col.f32.bf16"),
    ],
)
def test_products_take_the_best_instruction(device, dtype, turing, later):
    a, b = whole_numbers(device, 50, 208, dtype=dtype), whole_numbers(device, 48, 208, dtype=dtype).t()
    assert (turing if device.chip == 75 else later) in multiply(a, b, (32, 32, 64)).asm["ptx"]


@on_chips(75)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_many_sums_by_multiply_adds_need_few_operands(device, dtype):
    a, b = whole_numbers(device, 100, 24, dtype=dtype), whole_numbers(device, 24, 120, dtype=dtype)
    registers = re.search(r"fma of .* registers\((.*?)\)", multiply(a, b, (128, 128, 16)).asm["pipeline"])[1]
    assert (2 ** registers.count("i"), 2 ** registers.count("j")) == (16, 8)


@on_chips(75)
def test_turing_loads_the_next_tiles_while_it_multiplies(device):
    a, b = whole_numbers(device, 128, 160, dtype=torch.half), whole_numbers(device, 160, 128, dtype=torch.half)
    steps = re.findall(r"st\.shared|ld\.global|mma\.sync", multiply(a, b, (128, 128, 32)).asm["ptx"])
    assert [step for step, _ in itertools.groupby(steps)][:4] == ["ld.global", "st.shared", "ld.global", "mma.sync"]


@on_chips(80)
@pytest.mark.parametrize(("stages", "depth"), [(2, 336), (4, 336), (4, 80)])
def test_later_tiles_are_copied_among_the_products(device, stages, depth):
    a, b = whole_numbers(device, 100, depth, dtype=torch.half), whole_numbers(device, depth, 144, dtype=torch.half)
    ptx = multiply(a, b, (128, 128, 64), num_stages=stages).asm["ptx"]
    loop = ptx[ptx.index("cp.async.wait_group") : ptx.rindex("mma.sync")]
    steps = [step for step, _ in itertools.groupby(re.findall(r"ldmatrix|cp\.async\.cg|mma|bra", loop))]
    plain, copying = ["ldmatrix", "mma"], ["ldmatrix", "cp.async.cg", "mma"]
    assert steps == (copying + 3 * plain if stages == 2 else plain + 3 * copying)


@despina.jit
def round_and_fuse(X, A, B, C, Nearest, Cut, Fused, Largest, N: tl.constexpr):
    i = tl.arange(0, N)
    x, a, b = tl.load(X + i), tl.load(A + i), tl.load(B + i)
    tl.store(Nearest + i, x.to(tl.bfloat16))
    tl.store(Cut + i, x.to(tl.bfloat16, fp_downcast_rounding="rtz"))
    tl.store(Fused + i, tl.fma(a, b, tl.load(C + i)))
    tl.store(Largest + i, tl.maximum(x, 0.0, propagate_nan=tl.PropagateNan.ALL))


@on_chips(75, 80)
def test_bfloat16_rounds_once(device):
    words = [0x3F808000, 0x3F818000, 0x3F808001, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FFFFFFF, 0x00008001]
    x = torch.tensor(words, dtype=torch.int32, device=device).view(torch.float32)
    x = torch.cat([x, -x])
    # The product lies halfway between two numbers, and the addend is too small to show in float32.
    a, b, c = (torch.full_like(x, value, dtype=torch.bfloat16) for value in (1 + 2**-4, 1 + 2**-4, 2**-40))
    nearest, cut, fused, largest = *(torch.empty_like(a) for _ in range(3)), torch.empty_like(x)
    round_and_fuse[(1,)](x, a, b, c, nearest, cut, fused, largest, 16)
    truncated = torch.where(x.isnan(), x, (x.view(torch.int32) & -65536).view(torch.float32))
    expected = x.bfloat16(), truncated.bfloat16(), torch.full_like(a, 1 + 2**-3 + 2**-7), x.clamp(min=0)
    torch.testing.assert_close((nearest, cut, fused, largest), expected, rtol=0, atol=0, equal_nan=True)
