"""Dots on sm_100 go to `tcgen05` where they can, keep their sums in tensor memory, and stay within its 512 columns."""

import re

import pytest
import torch
from test_block_scales import operand, scaled_matmul
from test_chips import multiply, on_chips, whole_numbers

import despina
import despina.language as tl

pytestmark = on_chips(100)
e4m3, e5m2 = torch.float8_e4m3fn, torch.float8_e5m2


def columns_of(compiled):
    return int(re.search(r"tcgen05\.alloc.*, (\d+);", compiled.asm["ptx"])[1])


def between_the_dots(ptx):
    return ptx[ptx.index("tcgen05.mma") : ptx.rindex("tcgen05.commit")]


@pytest.mark.parametrize(
    ("dtype", "layout", "tile", "options", "instruction"),
    [
        (torch.half, "nn", (128, 256, 32), {"num_warps": 8}, "kind::f16"),
        (torch.half, "tt", (256, 32, 16), {"num_stages": 1}, "kind::f16"),
        (torch.half, "nt", (64, 512, 16), {"num_warps": 8}, "kind::f16"),
        (torch.half, "nt", (16, 128, 64), {}, "kind::f16"),
        (torch.bfloat16, "tn", (64, 16, 64), {"num_warps": 16}, "kind::f16"),
        (torch.float32, "nn", (128, 64, 16), {}, "kind::tf32"),
        (e4m3, "tn", (128, 64, 64), {}, "kind::f8f6f4"),
        (e5m2, "nt", (64, 32, 32), {}, "kind::f8f6f4"),
        (torch.half, "nn", (32, 32, 32), {}, "mma.sync"),
        (torch.int8, "nt", (128, 64, 64), {}, "mma.sync"),
    ],
)
def test_each_dot_gets_the_best_instruction_that_takes_it(device, dtype, layout, tile, options, instruction):
    a, b = whole_numbers(device, 144, 208, dtype=dtype), whole_numbers(device, 208, 160, dtype=dtype)
    a, b = (x.t().contiguous().t() if order == "t" else x for x, order in zip((a, b), layout, strict=True))
    ptx = multiply(a, b, tile, **options).asm["ptx"]
    assert instruction in ptx and ("mma.sync" in ptx) != ("tcgen05" in ptx)


@pytest.mark.parametrize(("tile", "columns"), [((64, 16, 16), 32), ((128, 128, 16), 128), ((64, 512, 16), 512)])
def test_no_more_blocks_are_resident_than_tensor_memory_holds(device, tile, columns):
    a, b = whole_numbers(device, 64, 16, dtype=torch.half), whole_numbers(device, 16, 32, dtype=torch.half)
    compiled = multiply(a, b, tile, num_stages=1)
    assert columns_of(compiled) == columns
    assert min(228 * 1024 // (compiled.metadata.shared + 1024), 16) == 512 // columns


@despina.jit
def accumulate(A, B, C, count, SUMS: tl.constexpr, N: tl.constexpr):
    i, j, k = tl.arange(0, 64)[:, None], tl.arange(0, N), tl.arange(0, 16)
    sums = (tl.zeros((64, N), tl.float32),) * SUMS
    for step in range(count):
        b = tl.load(B + (step * 16 + k[:, None]) * N + j)
        updated = ()
        for s in tl.static_range(SUMS):
            updated += (tl.dot(tl.load(A + (s * 64 + i) * 96 + step * 16 + k), b, sums[s]),)
        sums = updated
    for s in tl.static_range(SUMS):
        tl.store(C + (s * 64 + i) * N + j, sums[s])


def accumulated(device, sums, n, count=6):
    a, b = whole_numbers(device, sums * 64, 96, dtype=torch.half), whole_numbers(device, 96, n, dtype=torch.half)
    c = torch.empty(sums * 64, n, device=device)
    compiled = accumulate[(1,)](a, b, c, count, sums, n, num_warps=8)
    assert torch.equal(c, a[:, : 16 * count].float() @ b[: 16 * count].float())
    return compiled


@pytest.mark.parametrize("count", [0, 6])
def test_sums_stay_in_tensor_memory_round_a_loop(device, count):
    compiled = accumulated(device, 6, 32, count)
    assert columns_of(compiled) == 256
    assert not re.search(r"tcgen05\.(ld|st)", between_the_dots(compiled.asm["ptx"]))


def test_sums_that_would_overflow_it_wait_in_registers(device):
    compiled = accumulated(device, 5, 128)
    assert columns_of(compiled) == 128
    assert "tcgen05.ld" in between_the_dots(compiled.asm["ptx"])


@pytest.mark.parametrize(
    ("formats", "run", "tile", "options", "instruction"),
    [
        (("e4m3", "e5m2"), 32, (128, 256, 128), {"num_warps": 8}, "mxf8f6f4.block_scale.scale_vec::1X"),
        (("e2m1", "e4m3"), 32, (256, 16, 32), {"num_stages": 1}, "mxf8f6f4.block_scale.scale_vec::1X"),
        (("e5m2", "e4m3"), 32, (16, 128, 256), {}, "mxf8f6f4.block_scale.scale_vec::1X"),
        (("e2m1", "e2m1"), 32, (128, 64, 64), {}, "mxf4.block_scale.scale_vec::2X"),
        (("e2m1", "e2m1"), 32, (64, 128, 256), {"num_warps": 16}, "mxf4.block_scale.scale_vec::2X"),
        (("e2m1", "e2m1"), 16, (128, 32, 128), {}, "mxf4nvf4.block_scale.scale_vec::4X"),
        (("e4m3", "e4m3"), 32, (64, 64, 64), {}, "kind::f16"),
    ],
)
def test_block_scales(device, formats, run, tile, options, instruction):
    (m, n, k), steps = tile, 5
    a, sa, x, fx = operand(device, m, steps * k, formats[0], run)
    b, sb, y, fy = operand(device, n, steps * k, formats[1], run)
    c = torch.empty(m, n, device=device)
    compiled = scaled_matmul[(1,)](a, b, sa, sb, c, steps, tile, formats, run, **options)
    assert torch.equal(c.cpu(), (x * fx) @ (y * fy).T)
    assert instruction in compiled.asm["ptx"]
