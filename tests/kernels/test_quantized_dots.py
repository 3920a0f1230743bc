"""Dots whose sums are scaled in each step, by a scale for each group of columns."""

import pytest
import torch
from snippets import define

SCALED = """\
def scaled(A, B, Scales, C, shift, width, group, depth):
    i, k = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    j = tl.program_id(1) * 64 + tl.arange(0, 64)
    scales = Scales + (64 + {columns} // group) * 8
    acc = tl.zeros((64, 64), tl.float32)
    for start in range(0, depth, 32):
        a, b = tl.load(A + i[:, None] * 256 + start + k), tl.load(B + j * 256 + start + k[:, None])
        acc += tl.dot(a, b) * tl.load(scales + start // 32)[None, :]
    tl.store(C + i[:, None] * 192 + j, acc)
"""


@pytest.mark.parametrize("columns", ["(j + shift)", "((j + shift) % width)"])
@pytest.mark.parametrize(
    ("shift", "width", "group"),
    [
        (0, 192, 64),
        (0, 192, 128),
        (0, 192, 16),
        (32, 256, 128),
        (0, 160, 64),
        (-128, 192, 128),
        (0, 192, -64),
        (2**31 - 96, 2**31 - 1, 2**30),
    ],
    ids=["as wide", "wider", "narrower", "straddled", "wrapped", "negative", "negative group", "overflowing"],
)
def test_each_column_gets_the_scale_of_its_group(device, columns, shift, width, group):
    a, b = (torch.randint(-2, 3, (rows, 256), device=device).half() for rows in (64, 192))
    scales, c = torch.randint(-9, 10, (128, 8), device=device).float(), torch.empty(64, 192, device=device)
    compiled = define(SCALED.format(columns=columns), "scaled")[(1, 3)](a, b, scales, c, shift, width, group, 256)

    j = torch.arange(192, dtype=torch.int32, device=device) + shift
    groups = (j.fmod(width) if "%" in columns else j).div(group, rounding_mode="trunc")
    products = torch.einsum("isk,jsk->ijs", a.float().view(64, 8, 32), b.float().view(192, 8, 32))
    assert torch.equal(c, (products * scales[64 + groups]).sum(2))
    assert not device.is_gpu or " = if " in compiled.asm["share-scales"]
