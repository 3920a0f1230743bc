"""Neighbouring programs that run as one. `compare_random_kernels.py --neighbours` runs random ones by the thousand."""

import pytest
import torch
from random_neighbours import random_neighbours
from random_tensors import find_difference

import despina
import despina.language as tl
from despina import _native

pytestmark = pytest.mark.devices("sim90", "cuda")


@despina.jit
def matmul(A, B, C, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    across = tl.cdiv(N, BN)
    first = tl.program_id(0) // (8 * across) * 8
    height = tl.minimum(tl.cdiv(M, BM) - first, 8)
    rows = (first + tl.program_id(0) % height) * BM + tl.arange(0, BM)
    columns = tl.program_id(0) % (8 * across) // height * BN + tl.arange(0, BN)
    acc = tl.zeros((BM, BN), tl.float32)
    for k in range(0, K, BK):
        ks = k + tl.arange(0, BK)
        acc += tl.dot(tl.load(A + (rows % M)[:, None] * K + ks), tl.load(B + ks[:, None] * N + columns % N))
    tl.store(C + rows[:, None] * N + columns, acc * 1.1 + 0.3, mask=(rows < M)[:, None] & (columns < N))


@despina.jit
def attention(Q, K, V, Out, Starts, count, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    """Causal, over sequences that lie end to end. A program finds its own by a search."""
    sequence = 0
    while sequence + 1 < count and tl.load(Starts + sequence + 1) // BM + sequence + 1 <= tl.program_id(0):
        sequence += 1
    start = tl.load(Starts + sequence)
    length = tl.load(Starts + sequence + 1) - start
    top = (tl.program_id(0) - start // BM - sequence) * BM
    if top >= length:
        return
    rows, ds = top + tl.arange(0, BM), tl.arange(0, D)
    q = tl.load(Q + (start + rows[:, None]) * D + ds, mask=(rows < length)[:, None])
    acc, mass, peak = tl.zeros((BM, D), tl.float32), tl.zeros((BM,), tl.float32), tl.full((BM,), -1e30, tl.float32)
    end = tl.minimum(top + BM, length)
    for first in range(0, end, BN):
        columns = first + tl.arange(0, BN)
        k = tl.load(K + (start + columns) * D + ds[:, None], mask=(columns < end)[None, :])
        s = tl.where(columns <= rows[:, None], tl.dot(q, k) * 0.125, -1e30)
        higher = tl.maximum(peak, tl.max(s, 1))
        p, shrink = tl.exp(s - higher[:, None]), tl.exp(peak - higher)
        v = tl.load(V + (start + columns[:, None]) * D + ds, mask=(columns < end)[:, None])
        acc, mass, peak = tl.dot(p.to(v.dtype), v, acc * shrink[:, None]), mass * shrink + tl.sum(p, 1), higher
    tl.store(Out + (start + rows[:, None]) * D + ds, acc / mass[:, None], mask=(rows < length)[:, None])


def multiply(a, b, tile):
    (m, k), n = a.shape, b.shape[1]
    c = torch.empty(m, n, device=a.device)
    grid = (despina.cdiv(m, tile) * despina.cdiv(n, tile),)
    return c, matmul[grid](a, b, c, m, n, k, tile, tile, 32)


def attend(sequences):
    q, k, v = torch.cat(sequences, dim=1)
    starts = torch.tensor([0, *(each.shape[1] for each in sequences)], device=q.device).cumsum(0).int()
    out = torch.empty(q.shape, device=q.device)
    compiled = attention[(len(q) // 16 + len(sequences),)](q, k, v, out, starts, len(sequences), 16, 32, q.shape[1])
    return out.split([each.shape[1] for each in sequences]), compiled


@pytest.mark.parametrize("seed", range(1, 10))
def test_random_neighbours(device, seed):
    case = random_neighbours(seed, device.processors)
    found, _ = case.run(device)
    _native.redirect(interprets=True)
    problem = find_difference(found, case.run("cpu")[0])
    assert problem is None, case.text


@pytest.mark.parametrize(
    ("tile", "dtype"), [(32, torch.bfloat16), (64, torch.float16), (32, torch.float32)], ids=["bf16", "fp16", "tf32"]
)
def test_a_row_of_a_matmul_has_the_same_bits_in_any_batch(device, tile, dtype):
    a = torch.randn(device.processors * 3 * tile + 16, 128, dtype=dtype, device=device)
    b = torch.randn(128, 5 * tile + 16, dtype=dtype, device=device)
    few, apart = multiply(a[:48], b, tile)
    all_rows, fused = multiply(a, b, tile)
    assert "fusion" in fused.asm and "fusion" not in apart.asm
    assert torch.equal(few, all_rows[:48])
    torch.testing.assert_close(all_rows.double(), a.double() @ b.double() * 1.1 + 0.3, atol=0.1, rtol=0)


def test_a_row_of_attention_has_the_same_bits_in_any_batch(device):
    """Each batch puts the sequence's programs in other seats of their groups."""
    sequence = torch.randn(3, 150, 64, dtype=torch.float16, device=device)
    (alone,), compiled = attend([sequence])
    assert "fusion" in compiled.asm
    expected = torch.nn.functional.scaled_dot_product_attention(*sequence[:, None].float(), is_causal=True)[0]
    torch.testing.assert_close(alone, expected, atol=5e-3, rtol=0)
    for before in (1, 20, 33):
        other = torch.randn(3, before, 64, dtype=torch.float16, device=device)
        assert torch.equal(attend([other, sequence, other])[0][1], alone)


def test_a_nan_reaches_no_row_whose_program_does_not_load_it(device):
    sequence = torch.randn(3, 128, 64, dtype=torch.float16, device=device)
    sequence[2, 50] = torch.nan
    (out,), _ = attend([sequence])
    assert out[:48].isfinite().all() and out[48:].isnan().all()


def test_programs_that_take_tickets_stay_apart(device):
    @despina.jit
    def ticketed(A, B, C, Tickets, K):
        rows, span = tl.program_id(0) * 32 + tl.arange(0, 32), tl.arange(0, 32)
        acc = tl.zeros((32, 32), tl.float32)
        for k in range(0, K, 32):
            acc += tl.dot(tl.load(A + rows[:, None] * K + k + span), tl.load(B + (k + span[:, None]) * 32 + span))
        tl.store(C + rows[:, None] * 32 + span, acc + tl.atomic_add(Tickets, 1))

    programs = 16 * device.processors
    a, b = (
        torch.zeros(rows, columns, dtype=torch.float16, device=device)
        for rows, columns in [(programs * 32, 128), (128, 32)]
    )
    c, tickets = torch.empty(programs * 32, 32, device=device), torch.zeros(1, dtype=torch.int32, device=device)
    assert "fusion" not in ticketed[(programs,)](a, b, c, tickets, 128).asm
    assert c[::32, 0].sort().values.tolist() == list(range(programs))


def test_an_int64_offset_may_lead_into_another_tensor(device):
    @despina.jit
    def product(Near, distance, B, C, K):
        span = tl.arange(0, 32)
        rows = Near + distance + tl.program_id(0) * 32 * K + span[:, None] * K
        acc = tl.zeros((32, 32), tl.float32)
        for k in range(0, K, 32):
            acc += tl.dot(tl.load(rows + k + span), tl.load(B + (k + span[:, None]) * 32 + span))
        tl.store(C + (tl.program_id(0) * 32 + span[:, None]) * 32 + span, acc)

    programs = 16 * device.processors
    near, b = (torch.randint(3, (128, 32), device=device).half() for _ in range(2))
    # So large a tensor is mapped far from the heap.
    far = torch.empty(1 << 25, dtype=torch.float16, device=device)
    a = far[: programs * 32 * 128].view(-1, 128).random_(3)
    device.expose(far)
    c = torch.empty(programs * 32, 32, device=device)
    assert "fusion" in product[(programs,)](near, (a.data_ptr() - near.data_ptr()) // 2, b, c, 128).asm
    assert torch.equal(c, a.float() @ b.float())
