"""`tl.histogram`."""

import pytest
import torch

import despina as triton
import despina.language as tl
from despina.backends.compiler import GPUTarget


def counted(x, bins):
    return x[(x >= 0) & (x < bins)].bincount(minlength=bins).int()


@triton.jit
def count(X, Out, SHAPE: tl.constexpr, SIZE: tl.constexpr, BINS: tl.constexpr):
    x = tl.load(X + tl.program_id(0) * SIZE + tl.arange(0, SIZE)).reshape(SHAPE)
    tl.store(Out + tl.program_id(0) * BINS + tl.arange(0, BINS), x.histogram(BINS, mask=x != 3))


@pytest.mark.parametrize("warps", [1, 4])
@pytest.mark.parametrize(
    ("shape", "bins"),
    [((1,), 1), ((8,), 256), ((64,), 8), ((2048,), 12), ((2048,), 64), ((200,), 100), ((5, 24), 33), ((512,), 2048)],
)
def test_any_number_of_elements_and_of_bins(device, shape, bins, warps):
    x = torch.randint(-2, bins + 2, (3, *shape), dtype=torch.int32)
    out = torch.empty(3, bins, dtype=torch.int32, device=device)
    count[(3,)](x.to(device), out, shape, x[0].numel(), bins, num_warps=warps)
    assert torch.equal(out.cpu(), torch.stack([counted(row[row != 3], bins) for row in x]))


def test_more_bins_than_shared_memory_holds(device):
    bins = 1 << 16
    x = torch.randint(-bins, 2 * bins, (1024,), dtype=torch.int32)
    out = torch.empty(bins, dtype=torch.int32, device=device)
    count[(1,)](x.to(device), out, (1024,), 1024, bins, num_warps=16)
    assert torch.equal(out.cpu(), counted(x[x != 3], bins))


@pytest.mark.parametrize(
    ("dtype", "outside"),
    [(torch.int8, -127), (torch.uint8, 255), (torch.uint32, (1 << 32) - 1), (torch.int64, (1 << 32) + 1)],
)
def test_values_outside_the_bins_do_not_wrap_into_them(device, dtype, outside):
    x = torch.tensor([1, outside, 129 if dtype != torch.int8 else 127, 1]).to(dtype)
    out = torch.empty(255, dtype=torch.int32, device=device)
    count[(1,)](x.to(device), out, (4,), 4, 255)
    assert torch.equal(out.cpu(), counted(x.long(), 255))


@triton.jit
def repeat(X, rounds, N: tl.constexpr):
    i = tl.arange(0, N)
    x = tl.load(X + i)
    total = tl.histogram(i // 3, N) + tl.histogram(tl.full((N,), 2, tl.int32), N)
    for _ in range(rounds):
        x = tl.histogram(x, N)
        total += tl.cumsum(tl.histogram(x, N))
    tl.store(X + i, x + 1000 * total)


def test_a_loop_may_count_its_own_counts(device):
    x = torch.randint(0, 256, (256,), dtype=torch.int32)
    found = x.to(device, copy=True)
    repeat[(1,)](found, 3, 256)
    total = counted(torch.arange(256) // 3, 256) + counted(torch.full((256,), 2), 256)
    for _ in range(3):
        x = counted(x, 256)
        total += counted(x, 256).cumsum(0)
    assert torch.equal(found.cpu(), x + 1000 * total)


@triton.jit
def count_products(A, B, Out, steps):
    i = tl.arange(0, 64)
    counts = tl.zeros((128,), tl.int32)
    for step in range(steps):
        a = tl.load(A + (tl.program_id(0) * 64 + i)[:, None] * (64 * steps) + step * 64 + i)
        b = tl.load(B + (step * 64 + i)[:, None] * 64 + i)
        counts += tl.histogram(tl.dot(a, b).to(tl.int32), 128)
    tl.store(Out + tl.program_id(0) * 128 + tl.arange(0, 128), counts)


def test_in_a_pipelined_loop_of_products(device):
    programs, steps = 12, 3
    a, b = torch.randint(0, 2, (programs * 64, steps * 64)), torch.randint(0, 3, (steps * 64, 64))
    out = torch.empty(programs, 128, dtype=torch.int32, device=device)
    count_products[(programs,)](a.half().to(device), b.half().to(device), out, steps)
    products = torch.einsum("pisk,skj->psij", a.view(programs, 64, steps, 64), b.view(steps, 64, 64))
    assert torch.equal(out.cpu(), torch.stack([counted(each, 128) for each in products]))


def test_a_gpu_counts_with_one_atomic_for_each_element():
    source = triton.compiler.ASTSource(
        count, {"X": "*i32", "Out": "*i32"}, {"SHAPE": (1024,), "SIZE": 1024, "BINS": 256}
    )
    ptx = triton.compile(source, GPUTarget("cuda", 90, 32)).asm["ptx"]
    assert (ptx.count("red.shared"), ptx.count("bar.sync"), ptx.count("shfl")) == (1024 // 128, 2, 0)
