"""What differs from chip to chip. These few run on all of them by default; `--device sim86` runs the rest there."""

import re

import pytest
import torch

import despina
import despina.language as tl

CHIPS = [80, 86, 89, 90, 100, 120]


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
    chip = int(re.search(r"\d+", device.name)[0])
    assert compiled.metadata.shared <= {75: 64, 80: 163, 90: 227, 100: 227}.get(chip, 99) * 1024
    assert device == "cuda" or f".target sm_{chip}{'a' * (chip >= 90)}\n" in compiled.asm["ptx"]
