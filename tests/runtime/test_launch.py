"""Arguments, grids, specialisation, and the launches that are refused."""

import collections
import copy
import enum
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import despina
import despina.language as tl
from despina.tools.tensor_descriptor import TensorDescriptor


@despina.jit
def fill(Out, value, n=8, BLOCK: tl.constexpr = 8):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, value, mask=i < n)


@despina.jit
def duplicate(Source, Target, N: tl.constexpr):
    tl.store(Target + tl.arange(0, N), tl.load(Source + tl.arange(0, N)))


@despina.jit
def count_programs(Out):
    tl.atomic_add(Out + tl.program_id(2) * 6 + tl.program_id(1) * 2 + tl.program_id(0), 1)


@pytest.mark.parametrize("grid", [(2,), [2, 3], (2, 3, 2), (np.int64(2), torch.tensor(3)), lambda meta: (2, 3)])
def test_every_program_runs_once(device, grid):
    out = torch.zeros(2, 3, 2, dtype=torch.int32, device=device)
    count_programs[grid](out)
    x, y, z = (*map(int, grid({}) if callable(grid) else grid), 1, 1)[:3]
    assert out.sum() == x * y * z
    assert (out[:z, :y, :x] == 1).all()


def test_a_grid_function_sees_arguments_and_defaults(device):
    out, seen = torch.zeros(20, device=device), {}
    fill[lambda meta: seen.update(meta) or (despina.cdiv(meta["n"], meta["BLOCK"]),)](out, n=20, value=2.5)
    assert seen == {"Out": out, "value": 2.5, "n": 20, "BLOCK": 8}
    assert (out == 2.5).all()


def test_an_empty_grid_does_nothing(device):
    out = torch.zeros(8, device=device)
    fill[(4, 0)](out, 1)
    fill[(0,)](out[:0], 1)
    assert not out.any()


@despina.jit
def report_type(Out, value):
    tl.store(Out, value)
    tl.store(Out + 1, value.dtype.primitive_bitwidth)
    tl.store(Out + 2, value.dtype.is_int_signed())


@pytest.mark.parametrize(
    ("value", "bits", "signed"),
    [(1, 32, 1), (-(2**31), 32, 1), (2**31, 64, 1), (2**63, 64, 0), (True, 1, 0), (0.5, 32, 0), (np.int16(-7), 32, 1)],
)
def test_a_number_takes_the_type_that_holds_it(device, value, bits, signed):
    out = torch.zeros(3, dtype=torch.float64, device=device)
    report_type[(1,)](out, value)
    assert out.tolist() == [value, bits, signed]


@despina.jit
def annotated(Out, byte: tl.int8, wide: "tl.int64", exact: tl.float64, half: tl.float16, real: float):
    tl.static_assert(byte.dtype == tl.int8 and wide.dtype == tl.int64 and real.dtype == tl.float32)
    tl.store(Out + tl.arange(0, 1), byte + (wide << 40))
    tl.store(Out + 1, exact)
    tl.store(Out + 2, half)


def test_annotations_convert_numbers(device):
    out = torch.zeros(3, dtype=torch.float64, device=device)
    annotated[(1,)](out, -3, 1, 0.1, 0.1, 2)
    assert out.tolist() == [2**40 - 3, 0.1, float(np.float16(0.1))]
    with pytest.raises(TypeError, match="'byte' of annotated.. is 300, which its type i8 cannot hold"):
        annotated[(1,)](out, 300, 1, 0.1, 0.1, 2)


Span = collections.namedtuple("Span", "start step")
Mode = enum.Enum("Mode", "UP DOWN")


@despina.jit
def double(x):
    return 2 * x


@despina.jit
def structured(buffers, span, bias, NAME: tl.constexpr, TYPE: tl.constexpr, FN: tl.constexpr, MODE: tl.constexpr):
    x = FN(span.start + span.step * tl.arange(0, 4)).to(TYPE)
    if bias is not None:
        x += bias
    tl.store(buffers[0 if NAME == "first" else 1] + tl.arange(0, 4), x if MODE == Mode.UP else -x)


def test_tuples_none_strings_types_functions_and_enums(device):
    a, b = torch.zeros(2, 4, device=device)
    structured[(1,)]((a, b), Span(0.75, 1), None, "first", tl.int32, double, Mode.UP)
    structured[(1,)]([a, b], Span(0.75, 1), 10, "second", tl.float32, double, Mode.DOWN)
    assert (a.tolist(), b.tolist()) == ([1, 3, 5, 7], [-11.5, -13.5, -15.5, -17.5])


@despina.jit
def move_block(source, target):
    target.store([0, 0], source.load([4, 8]))


def test_descriptors_made_on_the_host(device):
    x, out = torch.randn(10, 20, device=device), torch.ones(8, 16, device=device)
    move_block[(1,)](TensorDescriptor.from_tensor(x, [8, 16]), TensorDescriptor.from_tensor(out, [8, 16]))
    assert torch.equal(out, torch.nn.functional.pad(x[4:, 8:], (0, 4, 0, 2)))
    with pytest.raises(ValueError, match="'source' of move_block.. is a tensor descriptor whose base is not aligned"):
        move_block[(1,)](TensorDescriptor.from_tensor(x[:, 1:], [8, 16]), TensorDescriptor.from_tensor(out, [8, 16]))


@pytest.mark.parametrize("offset", [0, 1, 2, 4, 8])
def test_views_at_any_alignment(device, offset):
    x, out = torch.randn(2, 1100, dtype=torch.float16, device=device)
    duplicate[(1,)](x[offset:], out[8 - offset :], 1024)
    assert torch.equal(out[8 - offset :][:1024], x[offset:][:1024])


def test_new_sizes_rarely_compile(device):
    out = torch.zeros(8, device=device)
    assert len({fill[(1,)](out, 0.5 * n, n) for n in range(2, 200)}) <= 4
    unspecialised = despina.jit(fill.fn, do_not_specialize=["n"])
    assert len({unspecialised[(1,)](out, 0.5, n) for n in range(-3, 20)}) == 1


@despina.jit
def shift(Source, Target, n):
    for i in range(n):
        tl.store(Target + 16 * i + tl.arange(0, 16), tl.load(Source + 16 * i + tl.arange(0, 16)) + 1)


def test_views_of_one_tensor_may_overlap_beyond_their_own_ends(device):
    x = torch.zeros(9, 16, device=device)
    shift[(1,)](x.clone(), x.clone(), 8)
    shift[(1,)](x[0], x[1], 8)
    assert x[:, 0].tolist() == list(range(9))


def test_warmup_compiles_what_the_launch_then_uses(device):
    out = torch.zeros(8, device=device)
    compiled = fill.warmup(out, 3, grid=(1,), num_warps=2)
    assert not out.any()
    assert fill[(1,)](out, 3, num_warps=2) is compiled
    assert compiled.metadata.num_warps == 2 and compiled.n_regs > 0 and compiled.n_spills == 0
    assert "kernel fill" in compiled.asm["ir"]
    is_nvidia = device.is_gpu and not device.is_amd
    assert (".entry fill" in compiled.asm.get("ptx", "")) == is_nvidia == ("cubin" in compiled.asm)
    assert (".amdhsa_kernel fill" in compiled.asm.get("amdgcn", "")) == device.is_amd == ("hsaco" in compiled.asm)
    compiled[(1, 1, 1)](out[1:], 5, 3)
    assert out.tolist() == [3, 5, 5, 5, 3, 3, 3, 3]


def test_a_dtype_stands_for_a_tensor_in_warmup(device):
    assert fill.warmup(torch.float16, 3, grid=(1,)).hash == fill[(1,)](torch.zeros(8, device=device).half(), 3).hash


def test_numpy_and_dlpack():
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

    for dtype in (np.bool_, np.int8, np.uint16, np.int64, np.float16, np.float64):
        x, out = np.arange(20).astype(dtype), np.zeros(16, dtype)
        duplicate[(1,)](x[3:], out, 16)
        assert (out == x[3:19]).all()
    x, out = torch.randn(16, dtype=torch.bfloat16), torch.zeros(16)
    duplicate[(1,)](Foreign(x), Foreign(out), 16)
    assert torch.equal(out, x.float())


def test_parameters_subclasses_and_reinterpretation(device):
    class Tagged(torch.Tensor):
        pass

    x, out = torch.nn.Parameter(torch.randn(16, device=device)), torch.zeros(16, dtype=torch.int32, device=device)
    duplicate[(1,)](despina.reinterpret(x, tl.int32), out.as_subclass(Tagged), 16)
    assert torch.equal(out, x.view(torch.int32))


def test_a_read_only_array_is_never_written():
    frozen, out = np.frombuffer(bytes(range(16)), np.uint8), np.zeros(16, np.uint8)
    duplicate[(1,)](frozen, out, 16)
    assert out.tolist() == list(range(16))
    with pytest.raises(despina.CompilationError, match="read-only|const"):
        duplicate[(1,)](out, frozen, 16)


class OnGpu:
    dtype, device = torch.float32, torch.device("cuda:0")

    def data_ptr(self):
        return 1 << 40


X = torch.zeros(8)


@pytest.mark.parametrize(
    ("grid", "arguments", "keywords", "error", "message"),
    [
        ((1,), [X], {}, TypeError, "fill.. is missing its argument 'value'"),
        ((1,), [X, 1, 2, 8, 9], {}, TypeError, "takes 4 arguments, but got 5"),
        ((1,), [X, 1], {"value": 2}, TypeError, "two values for argument 'value'"),
        ((1,), [X, 1], {"BLOK": 2}, TypeError, "no parameter or option 'BLOK'"),
        ((1,), [X, {}], {}, TypeError, "'value' of fill.. is of type dict"),
        ((1,), [X, 2**64], {}, TypeError, "'value' .* does not fit in 64 bits"),
        ((1,), [X, 1], {"BLOCK": X}, TypeError, "'BLOCK' of fill.. is a tl.constexpr"),
        ((1,), [X.cfloat(), 1], {}, TypeError, "'Out' of fill.. has elements of type complex64"),
        ((1,), [np.zeros(8, ">f4"), 1], {}, TypeError, "'Out' of fill.. has elements of type >f4"),
        ((1,), [X.to("meta"), 1], {}, TypeError, "'Out' of fill.. is on meta"),
        ((1,), [X.to_sparse(), 1], {}, TypeError, "'Out' of fill.. is a tensor with no plain memory"),
        ((1,), [X, OnGpu()], {}, ValueError, "'Out' of fill.. is on cpu, but 'value' is on cuda:0"),
        ((1,), [X, 1], {"num_warps": 3}, ValueError, "num_warps must be a power of 2"),
        ((1,), [X, 1], {"num_stages": "2"}, TypeError, "an integer for 'num_stages'"),
        *[
            (grid, [X, 1], {}, ValueError, "needs a grid")
            for grid in (4, (), (1, 1, 1, 2), (-1,), (2.0,), (2**31,), None)
        ],
    ],
)
def test_a_bad_launch_names_the_cause(grid, arguments, keywords, error, message):
    with pytest.raises(error, match=message):
        fill[grid](*arguments, **keywords)


@pytest.mark.devices("sim90", "cuda")
def test_a_gpu_limits_its_outer_grid_sizes(device):
    with pytest.raises(ValueError, match="at most 65535"):
        fill[(1, 65536)](torch.zeros(8, device=device), 1)


def test_a_jit_function_is_no_python_function():
    with pytest.raises(RuntimeError, match=r"launch it as fill\[grid\]"):
        fill(X, 1)
    assert copy.deepcopy(fill) is fill


def test_closures_and_generated_source():
    def make(step):
        @despina.jit
        def kernel(Out):
            tl.store(Out, step)

        return kernel

    out = torch.zeros(4)
    for i in range(2):
        make(i + 1)[(1,)](out[i:])
    texts = [f"@despina.jit\ndef generated(Out):\n    tl.store(Out, {value})\n" for value in (3, 4)]
    for i, text in enumerate(texts):
        scope = {"despina": despina, "tl": tl}
        exec(text, scope)
        scope["generated"][(1,)](out[2 + i :])
    assert out.tolist() == [1, 2, 3, 4]


def test_an_overridden_run_is_honoured():
    class Logged(despina.JITFunction):
        def run(self, *args, **kwargs):
            log.append((kwargs["grid"], kwargs["warmup"]))
            return super().run(*args, **kwargs)

    log, out = [], torch.zeros(8)
    kernel = despina.heuristics({"n": lambda arguments: 3})(Logged(fill.fn))
    kernel.fn.add_pre_run_hook(lambda *args, **kwargs: log.append(kwargs))
    kernel[(1,)](out, 1)
    assert log == [((1,), False), {"n": 3}]
    assert out.sum() == 3


def test_a_launch_runs_no_python_but_the_users():
    def grid(meta):
        return (1,)

    def choose_n(arguments):
        return 8

    configs = [despina.Config({"BLOCK": 8}), despina.Config({"BLOCK": 16})]
    kernel = despina.autotune(configs, key=["value"])(despina.heuristics({"n": choose_n})(fill))
    out, calls = torch.zeros(8), []
    kernel[grid](out, 1)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    kernel[grid](out, 1)
    sys.setprofile(None)
    assert calls == ["choose_n", "grid"]


def test_a_million_launches_keep_memory_flat():
    def resident_pages():
        with open("/proc/self/statm") as statistics:
            return int(statistics.read().split()[1])

    kernel = despina.autotune([despina.Config({"BLOCK": 8}), despina.Config({"BLOCK": 16})], key=["n"])(fill)
    out = torch.zeros(8)
    kernel[(1,)](out, 0.5, 8)
    before, references = resident_pages(), sys.getrefcount(out)
    for i in range(1_000_000):
        kernel[lambda meta: (1,)](out, float(i), 8)
    assert resident_pages() - before < 256
    assert sys.getrefcount(out) == references and out[0] == 999_999


def test_threads_that_miss_together_share_one_compilation():
    kernel, together = despina.jit(fill.fn), threading.Barrier(8)
    outs = torch.zeros(8, 8)

    def launch(i):
        together.wait()
        return kernel[(1,)](outs[i], float(i))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(launch, range(8)))) == 1
    assert outs[:, 7].tolist() == list(range(8))


@despina.jit
def spin(Flag):
    while tl.load(Flag, volatile=True) == 0:
        pass


@pytest.mark.devices("eval", "cpu")
def test_a_running_kernel_lets_threads_run_and_signals_stop_it(device):
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    flag = torch.ones(1, dtype=torch.int32)
    spin[(1,)](flag)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        spin[(1,)](flag.zero_())
    signal.signal(signal.SIGINT, before)


@pytest.mark.devices("sim90", "cuda")
def test_the_evaluator_runs_on_copies_of_gpu_tensors(device):
    x = torch.zeros(9, 16, device=device)
    despina._native.redirect(True, 0, None if device == "cuda" else 1, device.register)
    assert "ptx" not in shift[(1,)](x[0], x[1], 8).asm
    assert x[:, 0].tolist() == list(range(9))


@pytest.mark.devices("cuda")
def test_launches_follow_the_current_stream_into_a_graph(device):
    out, graph = torch.zeros(8, device=device), torch.cuda.CUDAGraph()
    fill[(1,)](out, 0.5)
    with torch.cuda.graph(graph):
        fill[(1,)](out, 2.5)
    assert (out == 0.5).all()
    graph.replay()
    assert (out == 2.5).all()


@pytest.mark.devices("cuda")
def test_pinned_memory_may_join_gpu_tensors(device):
    x, out = torch.randn(16).pin_memory(), torch.zeros(16, device=device)
    duplicate[(1,)](x, out, 16)
    assert torch.equal(out.cpu(), x)
