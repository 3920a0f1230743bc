"""Kernels under `--emulate sm_90`. test_emulation.py runs this."""

import pytest
import torch
import triton
import triton.language as tl


@triton.jit
def product(A, B, Out, N: tl.constexpr, PRECISION: tl.constexpr = None):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)
    tl.store(Out + at, tl.dot(tl.load(A + at), tl.load(B + at), input_precision=PRECISION))


@triton.jit
def fill(Out, value, BLOCK: tl.constexpr = 1):
    tl.store(Out + tl.arange(0, BLOCK), value)


def test_the_code_and_the_resources_are_the_gpus():
    a = torch.ones(64, 64, device="cuda", dtype=torch.half)
    kernel = product[(1,)](a, a, out := torch.empty_like(a), 64)
    assert (out == 64).all()
    assert "wgmma" in kernel.asm["ptx"] and kernel.asm["cubin"].startswith(b"\x7fELF")
    assert kernel.n_regs > 32 and kernel.n_spills == 0 and kernel.metadata.shared >= 8192
    assert kernel.metadata.target == triton.runtime.driver.active.get_current_target() == ("cuda", 90, 32)


@pytest.mark.parametrize(("size", "precision", "is_cut"), [(16, None, True), (16, "ieee", False), (4, None, False)])
def test_tensor_cores_read_ten_bits_of_a_float32(size, precision, is_cut):
    a = torch.full((size, size), 1 + 2**-10 + 2**-11, device="cuda")
    product[(1,)](a, torch.eye(size, device="cuda"), out := torch.empty_like(a), size, precision)
    assert (out == (1 + 2**-10 if is_cut else a)).all()


def test_a_float16_product_rounds_as_pytorchs_does():
    a, b = torch.randn(2, 128, 128, device="cuda", dtype=torch.half)
    product[(1,)](a, b, out := torch.empty_like(a), 128)
    assert torch.equal(out, a @ b)


def test_a_kernel_is_told_of_the_gpu():
    @triton.jit
    def tell(Out):
        tl.store(Out, tl.target_info.is_cuda() + 2 * tl.target_info.cuda_capability_geq(9))

    tell[(1,)](out := torch.zeros(1, device="cuda"))
    assert out.item() == 3


def test_what_the_gpu_would_refuse():
    @triton.jit
    def assembly(Out, TEXT: tl.constexpr):
        tl.store(Out, tl.inline_asm_elementwise(TEXT, "=r", (), tl.int32, is_pure=True, pack=1))

    out = torch.zeros(1, device="cuda")
    with pytest.raises(ValueError, match="at most 65535"):
        fill[(1, 1 << 16)](out, 1)
    with pytest.raises(triton.OutOfResources, match="fit at once"):
        fill[(10_000,)](out, 1, launch_cooperative_grid=True)
    with pytest.raises(ValueError, match="'B' of product.. is on cpu, but 'A' is on cuda:0"):
        product[(1,)](out, out.cpu(), out, 1)
    with pytest.raises(triton.runtime.errors.PTXASError):
        assembly[(1,)](out, "mov.u32 $0, 1, 2;")
    with pytest.raises(triton.CompilationError, match="only run on"):
        assembly[(1,)](out, "mov.u32 $0, %smid;")


def test_programs_that_the_gpu_holds_at_once_may_wait_for_each_other():
    @triton.jit
    def meet(Count):
        tl.atomic_add(Count, 1)
        while tl.atomic_add(Count, 0) < tl.num_programs(0):
            pass

    meet[(132,)](count := torch.zeros(1, dtype=torch.int32, device="cuda"))
    assert count.item() == 132


def test_more_programs_take_a_lock_than_the_cpu_has_threads_for():
    @triton.jit
    def count(Lock, Count):
        while tl.atomic_cas(Lock, 0, 1) == 1:
            pass
        tl.store(Count, tl.load(Count) + 1)
        tl.atomic_xchg(Lock, 0)

    lock, total = (torch.zeros(1, dtype=torch.int32, device="cuda") for _ in range(2))
    count[(4200,)](lock, total, num_warps=1)
    assert total.item() == 4200


def test_autotuning_takes_the_first_configuration_that_fits():
    tuned = triton.autotune([triton.Config({"N": n}) for n in (1024, 32, 16)], key=[])(product)
    a = torch.ones(32, 32, device="cuda")
    tuned[(1,)](a, a, out := torch.empty_like(a))
    assert tuned.best_config.kwargs == {"N": 32} and (out == 32).all()


def test_compiling_for_a_signature():
    source = triton.compiler.ASTSource(fill, {"Out": "*fp32", "value": "fp32"}, {"BLOCK": 4})
    kernel, out = triton.compile(source), torch.zeros(4, device="cuda")
    kernel[(1, 1, 1)](out, 2.0)
    assert ".target sm_90" in kernel.asm["ptx"] and kernel.n_regs > 1 and (out == 2).all()


def test_timings_say_whose_they_are():
    out = torch.zeros(1, device="cuda")
    for bench in triton.testing.do_bench, triton.testing.do_bench_cudagraph:
        with pytest.warns(RuntimeWarning, match="the CPU's"):
            assert bench(lambda: fill[(1,)](out, 1), rep=1) > 0
