"""`compile`, `CompiledKernel.run`, the hooks, and pickling."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import despina as triton
import despina.language as tl
from despina.backends.compiler import GPUTarget
from despina.compiler import ASTSource
from despina.tools.tensor_descriptor import TensorDescriptor

CPU = GPUTarget("cpu", "", 1)
UNUSED = [None] * 5
OFFSET = tl.constexpr(3)


@triton.jit
def square(Out, n, SHIFT: tl.constexpr):
    tl.store(Out, n * n + SHIFT)


def test_arguments_take_the_signatures_types_and_constants():
    out = torch.zeros(1, dtype=torch.int64)
    wide = triton.compile(ASTSource(square, {"Out": "*i64", "n": "i64"}, {"SHIFT": 1}), CPU)
    wide.run(1, 1, 1, 0, *UNUSED, out, 1 << 20, "ignored")
    assert out.item() == (1 << 40) + 1
    wide[(1,)](out.data_ptr() if not torch.cuda.is_available() else out, 3)
    assert out.item() == 10
    narrow = triton.compile(ASTSource(square, {"Out": "*i64", "n": "i32"}, {(2,): 0}), CPU)
    with pytest.raises(TypeError, match="cannot hold"):
        narrow[(1,)](out, 1 << 40)


@triton.jit
def nested(pair, Out):
    block, factor = pair
    tl.store(Out + tl.arange(0, 8), block.load([0]) * factor)


def test_tuples_and_descriptors_in_a_signature():
    x, out = torch.arange(8.0), torch.zeros(8)
    kernel = triton.compile(ASTSource(nested, {"pair": ("tensordesc<fp32[8]>", "fp32"), "Out": "*fp32"}), CPU)
    kernel[(1,)]((TensorDescriptor.from_tensor(x, [8]), 2.0), out)
    assert torch.equal(out, 2 * x)


@pytest.mark.parametrize(
    ("signature", "target", "error", "message"),
    [
        ({"Out": "*i64", "n": "i32"}, CPU, ValueError, "neither a type nor a value for 'SHIFT'"),
        ({"Oot": "*i64"}, CPU, ValueError, "no parameter 'Oot'"),
        ({"Out": "*int"}, CPU, ValueError, "no type 'int'"),
        ({}, GPUTarget("xpu", "pvc", 16), RuntimeError, "not for 'xpu'"),
    ],
)
def test_a_bad_request(signature, target, error, message):
    with pytest.raises(error, match=message):
        triton.compile(ASTSource(square, signature), target)


def test_code_made_with_no_driver_is_only_loaded_by_another_process(project, ptxas):
    project.script(
        """
        import pickle, triton
        from kernels import add
        signature = dict(X="*fp32", Y="*fp32", Out="*fp32", n="i32")
        aligned = {(i,): [["tt.divisibility", 16]] for i in range(4)}
        source = triton.compiler.ASTSource(add, signature, {"BLOCK": 64}, aligned)
        kernel = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 80, 32), {"num_warps": 2})
        assert kernel.metadata.num_warps == 2 and ".target sm_80" in kernel.asm["ptx"]
        try:
            kernel.asm["cubin"]
        except KeyError as error:
            assert "no `ptxas`" in str(error)
            open("kernel.pickle", "wb").write(pickle.dumps(kernel))
        """,
        DESPINA_CUDA_DRIVER="/no/driver",
        DESPINA_CACHE_DIR=str(project.folder / "worker"),
        TRITON_PTXAS_PATH="true",
    )
    project.simulate("""
        import pickle, despina
        kernel = pickle.load(open("kernel.pickle", "rb"))
        kernel._artifact = kernel._artifact[0], kernel._artifact[1].replace(b"add.f32", b"sub.f32")
        x, y, out = ones(64), ones(64), ones(64)
        kernel.run(1, 1, 1, 0x50, *[None] * 5, x, y, out, 64, 64)
        assert not out.host.any(), "it was compiled again"
        kernel[(1,)](x, x, out, 63)
        assert out.host.tolist() == [2] * 63 + [0]
    """)


def test_hooks_see_each_launch_and_each_compilation():
    seen, runtime, out = [], triton.knobs.runtime, torch.zeros(1)
    kernel = triton.jit(square.fn, launch_metadata=lambda grid, metadata, args: {"work": grid[0] * args["n"]})

    def note(launch):
        seen.append((launch.get()["name"], launch.get()["work"], out.item()))

    with runtime.scope():
        runtime.jit_post_compile_hook = lambda fn, is_manual_warmup, **_: seen.append((fn.name, is_manual_warmup))
        runtime.launch_exit_hook = note
        runtime.launch_enter_hook.add(note)
        try:
            compiled = kernel.warmup(out, 3, 0, grid=(1,))
            kernel[(2,)](out, 3, 0)
            compiled.run(1, 1, 1, 0, *UNUSED, out, 5, 0)
        finally:
            runtime.launch_enter_hook.remove(note)
    kernel[(1,)](out, 3, 1)
    assert seen == [("square", True), ("square", 6, 0), ("square", 6, 9), ("square", 5, 9), ("square", 5, 25)]


@triton.constexpr_function
def doubled(n):
    return 2 * n


@triton.jit
def shifted(x):
    return x + doubled(OFFSET)


@triton.autotune([triton.Config({"BLOCK": size}) for size in (2, 4)], key=[])
@triton.jit
def tuned(Out, BLOCK: tl.constexpr):
    kind: tl.constexpr = tl.int32
    tl.store(Out + tl.arange(0, BLOCK), shifted(tl.zeros([BLOCK], kind)))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda kernel: pickle.loads(pickle.dumps(kernel))])
def test_kernels_are_copied_and_pickled(duplicate):
    assert duplicate(square) is square
    tuned[(1,)](torch.zeros(4))
    again, out = duplicate(tuned), torch.zeros(4)
    again[(1,)](out)
    assert out[0] == 6 and again.cache == tuned.cache and again.cache is not tuned.cache


def test_a_local_kernel_is_pickled_with_what_it_captures():
    @triton.jit
    def helper():
        return OFFSET

    @triton.jit(repr=lambda specialization: f"local_{specialization.signature['Out']}_{len(UNUSED)}")
    def local(Out):
        tl.store(Out, helper())

    out = torch.zeros(1)
    assert pickle.loads(pickle.dumps(local))[(1,)](out).name == "local_*fp32_5" and out.item() == 3


def test_a_parameter_may_have_the_name_of_an_option():
    @triton.jit
    def kernel(Out, stream, arch):
        tl.store(Out, stream + arch)

    out = torch.zeros(1)
    kernel[(1, 1, 1, 1)](out, stream=1.5, arch=2, warp_size=32, ir_override=None)
    assert out.item() == 3.5
    with pytest.raises(ValueError, match="grid"):
        kernel[(1, 1, 1, 2)](out, 0, 0)


def test_warming_up_on_other_threads():
    out = torch.zeros(1)
    with ThreadPoolExecutor(2) as pool, triton.AsyncCompileMode(pool):
        futures = [square.warmup(out, 2, shift, grid=(1,)) for shift in (10, 11)]
    assert futures[1].result() is square[(1,)](out, 2, 11) and futures[0].hash != futures[1].hash
    with pytest.raises(triton.CompilationError), ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        square.warmup(out, 2, "text", grid=(1,))


def test_a_tuner_compiles_ahead_with_tritons_binder(project):
    project.script(
        """
        import numpy, triton
        from kernels import add
        x, y, out = (numpy.ones(64, "float32") for _ in range(3))
        _, _, target, backend, bind = add.device_caches[0]
        arguments, specialization, options = bind(x, y, out, 1, BLOCK=64, num_warps=2)
        signature = {name: kind for name, (kind, _) in zip(arguments, specialization)}
        source = add.ASTSource(add, signature, {"BLOCK": 64}, {(3,): backend.parse_attr(specialization[3][1])})
        ahead = add.compile(source, target, vars(backend.parse_options(options)))
        assert ahead.hash == add[(1,)](x, y, out, 1, BLOCK=64, num_warps=2).hash

        parsed, *described = add._pack_args(backend, {"num_warps": 2}, arguments, specialization, options)
        assert add.compile(add.ASTSource(add, *described), target, vars(parsed)).hash == ahead.hash
    """,
        TRITON_CPU_BACKEND="1",
    )


def test_a_library_warms_up_each_specialisation_once(project):
    project.script(
        """
        import types, torch, triton
        from kernels import add
        _, keys, _, _, bind = add.create_binder()

        def like(address, dtype=torch.float32):
            return types.SimpleNamespace(dtype=dtype, data_ptr=lambda: address)

        def key(x, block=64, **options):
            return triton.runtime.jit.compute_cache_key(keys, *bind(x, x, x, 100, BLOCK=block, **options)[1:])

        aligned, unaligned = like(0), like(1)
        assert key(aligned) == key(like(256))
        others = key(unaligned), key(like(0, torch.half)), key(aligned, 32), key(aligned, num_warps=1)
        assert len({key(aligned), *others}) == 5

        tensors = [torch.ones(101)[1:] for _ in range(3)]
        assert add.warmup(*[unaligned] * 3, 100, BLOCK=128, grid=(1,)) is add[(1,)](*tensors, 100, BLOCK=128)
        try:
            add[(1,)](*[unaligned] * 3, 100, BLOCK=128)
        except ValueError as error:
            assert "not aligned" in str(error)
        else:
            raise AssertionError("it launched")
    """,
        TRITON_CPU_BACKEND="1",
    )


@pytest.mark.devices("cpu", "sim90", "cuda")
def test_repr_names_the_code(device):
    kernel = triton.jit(square.fn, repr=lambda given: f"square<{given.signature['n']}>{given.constants['SHIFT']}")
    out = torch.zeros(1, device=device)
    for n, name in [(3, "square_i32_2"), (1, "square_constexpr_2")]:
        assert name in kernel[(1,)](out, n, 2).asm["ptx" if device.is_gpu else "ir"] and out.item() == n * n + 2
