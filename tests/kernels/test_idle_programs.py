"""Grids that are sized for the longest group of rows. On sm_90 only their live programs are scheduled."""

import pytest
import torch
from snippets import define

KERNEL = """\
def grouped(A, B, C, Lengths, Nothing, depth):
    tile, column, group = (tl.program_id(axis) for axis in AXES)
    length = tl.load(Lengths + group)
    top = tile * 64
{guard}
    row, col, k = top + tl.arange(0, 64), column * 16 + tl.arange(0, 16), tl.arange(0, 32)
    acc = tl.zeros((64, 16), tl.float32)
    for start in range(0, depth, 32):
        acc += tl.dot(tl.load(A + row[:, None] * 64 + start + k), tl.load(B + (start + k)[:, None] * 80 + col))
    tl.atomic_add(C + (group * 512 + row[:, None]) * 80 + col, acc, sem="relaxed")
"""
LENGTHS = [130, 0, 512, 64, -70, 1, 900, 65]


def wrapped(number):
    return (number + 2**31) % 2**32 - 2**31


def unless(condition):
    return f"    if {condition}:\n        return"


GUARDS = {
    "plain": (unless("top >= length"), lambda tile, n: tile * 64 < n),
    "one more": (unless("top > length"), lambda tile, n: tile * 64 <= n),
    "counted": (unless("tile >= tl.cdiv(length, 64)"), lambda tile, n: tile < int((n + 63) / 64)),
    "what is left": (unless("length - top.to(tl.int64) <= 0"), lambda tile, n: tile * 64 < n),
    "negated": (unless("not (top + 63 < length)"), lambda tile, n: tile * 64 + 63 < n),
    "either": (unless("(top >= length) | (length == 64)"), lambda tile, n: tile * 64 < n != 64),
    "one bound for all": (unless("top >= tl.load(Lengths)"), lambda tile, n: tile * 64 < LENGTHS[0]),
    "of the grid": (
        unless("tile + tl.num_programs(AXES[0]) >= length // 16"),
        lambda tile, n: tile + 8 < int(n / 16),
    ),
    "after another": (
        unless("length <= 0") + "\n" + unless("top >= length + tl.load(Nothing + (length <= 0) * 10**6)"),
        lambda tile, n: tile * 64 < n,
    ),
    "wrapping": (
        unless("2**31 - 200 + top >= length"),
        lambda tile, n: wrapped(2**31 - 200 + tile * 64) < n,
    ),
}


def run(device, guard, is_live, axes, columns):
    a, b = (torch.randint(-2, 3, shape, device=device).half() for shape in ((512, 64), (64, 80)))
    c = torch.zeros(len(LENGTHS), 512, 80, device=device)
    lengths, nothing = (torch.tensor(values, dtype=torch.int32, device=device) for values in (LENGTHS, [0]))
    sizes = dict(zip(axes, (8, columns, len(LENGTHS)), strict=True))
    kernel = define(KERNEL.format(guard=guard), "grouped", AXES=axes)
    compiled = kernel[sizes[0], sizes[1], sizes[2]](a, b, c, lengths, nothing, 64)

    # Each program adds its product, so one that ran twice shows as well as one that did not run.
    live = torch.tensor([[is_live(tile, n) for tile in range(8)] for n in LENGTHS], device=device)
    expected = live.repeat_interleave(64, 1)[:, :, None] * (a.float() @ b.float())
    expected[:, :, columns * 16 :] = 0
    assert torch.equal(c, expected)
    return compiled


def skips_idle_programs(device, *case, **grid):
    compiled = run(device, *case, **grid)
    return device.name != "sim90" or "in_step" in compiled.asm["prepared"]


@pytest.mark.parametrize("name", GUARDS)
def test_guard(device, name):
    assert skips_idle_programs(device, *GUARDS[name], axes=(1, 0, 2), columns=4)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (0, 2, 1)])
@pytest.mark.parametrize("columns", [1, 2, 4, 5])
def test_axes_in_any_order_and_small_groups(device, axes, columns):
    assert skips_idle_programs(device, *GUARDS["plain"], axes, columns)


@pytest.mark.parametrize(
    ("condition", "is_live"),
    [
        ("top < length", lambda tile, n: tile * 64 >= n),
        ("tile * tile * 16 >= length", lambda tile, n: tile * tile * 16 < n),
        ("(top >= length) & (tile < 5)", lambda tile, n: tile * 64 < n or tile >= 5),
        ("top.to(tl.int8) >= length", lambda tile, n: (tile * 64 + 128) % 256 - 128 < n),
    ],
)
def test_guards_that_are_no_cutoff(device, condition, is_live):
    run(device, unless(condition), is_live, axes=(1, 0, 2), columns=4)


def test_programs_that_branches_skip_at_random_are_still_looped_over(device):
    guard = unless("(tile * 5 + tl.abs(length)) % 3 == 0")
    compiled = run(device, guard, lambda tile, n: (tile * 5 + abs(n)) % 3 != 0, axes=(1, 0, 2), columns=5)
    assert device.name != "sim90" or "over_programs" in compiled.asm["prepared"]


@pytest.mark.parametrize("batches", [1, 3, 11])
def test_a_block_with_no_partner_reads_nothing_for_one(device, batches):
    text = """\
def picked(A, B, C, Picks, depth):
    A += tl.load(Picks + tl.program_id(2)) * 4096
    i, k = tl.arange(0, 64), tl.arange(0, 32)
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 32):
        acc += tl.dot(tl.load(A + i[:, None] * 64 + start + k), tl.load(B + (start + k)[:, None] * 64 + i))
    tl.store(C + tl.program_id(2) * 4096 + i[:, None] * 64 + i, acc)
"""
    a, b = (torch.randint(-2, 3, shape, device=device).half() for shape in ((batches, 64, 64), (64, 64)))
    c, picks = torch.empty(batches, 64, 64, device=device), torch.randperm(batches, device=device)
    define(text, "picked")[1, 1, batches](a, b, c, picks, 64)
    assert torch.equal(c, a[picks].float() @ b.float())
