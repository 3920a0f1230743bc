"""Code from `compile`, launched as AOTInductor launches it: from its metadata, by a launcher that checks nothing."""

import pytest
import torch
from harness import run_ptx

import despina as triton
import despina.language as tl
from despina._internals import inductor
from despina.backends.compiler import GPUTarget
from despina.compiler import ASTSource

HOPPER = GPUTarget("cuda", 90, 32)
ALIGNED = [["tt.divisibility", 16]]


def launch(kernel, grid, *arguments):
    metadata = kernel.metadata
    assert kernel.asm["cubin"].startswith(b"\x7fELF") and metadata.name.encode() in kernel.asm["cubin"]
    run_ptx(
        kernel.asm["ptx"], metadata.name, arguments, grid=grid, threads=32 * metadata.num_warps, shared=metadata.shared
    )


@triton.jit
def product(A, B, C, K, unit, SIZE: tl.constexpr):
    i, j, k = tl.program_id(0) * SIZE + tl.arange(0, SIZE), tl.arange(0, SIZE), tl.arange(0, 32)
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, K, 32):
        total += tl.dot(tl.load(A + i[:, None] * K + (start + k) * unit), tl.load(B + (start + k)[:, None] * SIZE + j))
    tl.store(C + i[:, None] * SIZE + j, total)


def product_source():
    signature = {"A": "*fp16", "B": "*fp16", "C": "*fp32", "K": "i32"}
    return ASTSource(product, signature, {"unit": 1, "SIZE": 64}, {(position,): ALIGNED for position in range(4)})


def test_a_product_needs_no_tensor_maps_or_resident_blocks():
    a, b, c = torch.randn(128, 160).half(), torch.randn(160, 64).half(), torch.zeros(128, 64)
    kernel = triton.compile(product_source(), HOPPER)
    assert "wgmma" in kernel.asm["ptx"]
    launch(kernel, (2,), a, b, c, 160)
    torch.testing.assert_close(c, a.float() @ b.float(), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("stores_cubin", [False, True])
def test_inductor_gets_standalone_code_only_when_it_takes_the_cubin(stores_cubin, monkeypatch):
    source = product_source()
    monkeypatch.setattr(inductor, "use_workers_assembler", lambda: None)
    monkeypatch.setitem(globals(), "product", type("Autotuner", (), {"inductor_meta": {"store_cubin": stores_cubin}}))
    kernel = triton.compile(source, HOPPER)
    assert ("cubin" in kernel.asm) == stores_cubin != ("cp.async.bulk.tensor" in kernel.asm["ptx"])


@triton.jit(repr=lambda specialization: f"shift {specialization.signature['step']}")
def shift(tensors, Aligned, step):
    i = tl.arange(0, 512)
    tl.store(tensors[1] + i, tl.load(Aligned + i) + (i + step) // 4)
    tl.store(Aligned + i, tl.load(tensors[0] + i))


def test_nothing_is_assumed_that_was_not_promised():
    signature = {"tensors": ("*i32", "*i32"), "Aligned": "*i32", "step": "i32"}
    kernel = triton.compile(ASTSource(shift, signature, attrs={(1,): ALIGNED}), HOPPER)
    assert kernel.metadata.name == "shift_i32"
    twice, aligned = torch.zeros(513, dtype=torch.int32)[1:], torch.zeros(512, dtype=torch.int32)
    launch(kernel, (1,), twice, twice, aligned, -7)
    assert aligned.tolist() == [int((i - 7) / 4) for i in range(512)]


def test_a_descriptor_from_the_host_gives_no_cubin():
    @triton.jit
    def clear(descriptor):
        descriptor.store([0], tl.zeros([8], tl.float32))

    with pytest.raises(KeyError, match="make descriptors in the kernel"):
        triton.compile(ASTSource(clear, {"descriptor": "tensordesc<fp32[8]>"}), HOPPER).asm["cubin"]


def test_a_pointwise_kernel_keeps_the_warps_that_it_asked_for():
    source = ASTSource(shift, {"tensors": ("*i32", "*i32"), "Aligned": "*i32", "step": "i32"})
    assert triton.compile(source, HOPPER, {"num_warps": 8}).metadata.num_warps == 8
    assert triton.compile(source, HOPPER, {"num_warps": 8, "standalone": False}).metadata.num_warps == 4
