"""Hints tell a GPU what no launch can: the alignment of pointers, strides and offsets that come from memory."""

import pytest
import torch

import despina
import despina.language as tl


@despina.jit
def copy_from(X, Out, Start, HINTED: tl.constexpr):
    i = tl.load(Start) + tl.arange(0, 512)
    if HINTED:
        tl.max_contiguous(tl.multiple_of(i, 16), 16)
    tl.store(Out + tl.arange(0, 512), tl.load(X + i))


@despina.jit
def gram(Table, Out, steps, HINTED: tl.constexpr):
    i = tl.arange(0, 64)
    at = tl.load(Table).to(tl.pointer_type(tl.float16)) + i[:, None] * tl.load(Table + 1) + i[None, :]
    total = tl.zeros((64, 64), tl.float32)
    for _ in range(steps):
        if HINTED:
            tl.multiple_of(at, [16, 16])
        x = tl.load(at)
        total += tl.dot(x, tl.trans(x))
        at += 64
    tl.store(Out + i[:, None] * 64 + i[None, :], total)


@pytest.mark.parametrize(("start", "hinted"), [(32, True), (3, False)])
def test_an_offset_from_memory(device, start, hinted):
    x, out = torch.randn(600, device=device), torch.empty(512, device=device)
    compiled = copy_from[(1,)](x, out, torch.tensor([start], dtype=torch.int32, device=device), hinted)
    assert torch.equal(out, x[start : start + 512])
    if device.is_amd:
        assert ("x i32>, ptr addrspace(1)" in compiled.asm["llir"]) == hinted
    elif device.is_gpu:
        assert ("ld.global.nc.v4" in compiled.asm["ptx"]) == hinted


@pytest.mark.parametrize(("pitch", "hinted"), [(200, True), (193, False)])
def test_a_matrix_from_memory(device, pitch, hinted):
    x, out = torch.randint(-3, 4, (64, pitch), device=device).half(), torch.empty(64, 64, device=device)
    device.expose(x)
    compiled = gram[(1,)](torch.tensor([x.data_ptr(), pitch], device=device), out, 3, hinted)
    assert torch.equal(out, x[:, :192].float() @ x[:, :192].float().T)
    if device.is_gpu and not device.is_amd and device.chip >= 80:
        assert "cp.async.cg" in compiled.asm["ptx"]
        assert ("shf.r.wrap" in compiled.asm["ptx"]) != hinted  # rows that may be unaligned are shifted into place
