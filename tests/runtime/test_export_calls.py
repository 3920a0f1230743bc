"""Exported functions, called with arguments that the program never passed: the right result, or an error."""

import ctypes
import math
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from exported import ASSERTION_FAILED, DEVICES, DTYPES, Device, Library, Tensor, tensor

pytestmark = pytest.mark.devices("cpu", "sim80", "sim90", "cuda")
PROGRAM = Path(__file__).with_name("exported_kernels.py")
ONE = (1, 1, 1)


@pytest.fixture(scope="module")
def library(module_project):
    module_project.despina("--export", "lib", "--target", "sm_80,sm_90", PROGRAM, TRITON_PTXAS_PATH="false")
    return Library(module_project, "lib")


@pytest.fixture(autouse=True)
def _driver(device, build, monkeypatch):
    if device.name.startswith("sim"):
        monkeypatch.setenv("DESPINA_CUDA_DRIVER", str(build / "libdespina_simulator.so"))


@pytest.mark.parametrize(
    ("n", "stride", "shift", "offset"),
    [
        (256, 1, 32, 0),
        (255, 1, 32, 0),
        (256, 1, 32, 1),
        (256, 3, 32, 0),
        (256, 1, -48, 0),
        (256, 1, 7, 0),
        (1, 0, 1, 3),
    ],
)
def test_odd_sizes_addresses_strides_and_signs(library, device, n, stride, shift, offset):
    x, out = torch.randn(1024, device=device)[offset:], torch.zeros(300, device=device)[offset:]
    library.run(device, "gather", x, out, n, stride, shift, 128)
    i, shift = torch.arange(n, device=device), torch.tensor(shift)
    expected = x[i * stride] + torch.div(i + shift, 16, rounding_mode="trunc") + torch.fmod(shift, 16)
    assert torch.equal(out[:n], expected) and not out[n:].any()


@pytest.mark.parametrize("size", [None, 0], ids=["with sizes", "without"])
def test_tensors_that_overlap(library, device, size):
    whole = torch.zeros(9, 128, device=device)
    device.expose(whole)
    library.run(device, "relay", tensor(whole[:8], size), tensor(whole[1:], size), 8, grid=ONE)
    assert whole[:, 77].tolist() == list(range(9))


@pytest.mark.devices("cpu")
@pytest.mark.parametrize("is_size_known", [True, False])
def test_a_tensor_past_32_bits(library, device, is_size_known):
    pitch = 1 << 30
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0x4000)
    x, out = torch.frombuffer(mmap.mmap(-1, 16 * pitch, flags), dtype=torch.float32), torch.zeros(4)
    x[::pitch] = torch.tensor([1.0, 2, 3, 4])
    library.run(device, "far", tensor(x, None if is_size_known else 0), out, pitch, grid=ONE)
    assert out.tolist() == [1, 2, 3, 4]


def test_a_value_near_its_limit(library, device):
    out = torch.zeros(16, device=device)
    library.run(device, "window", out, 2**31 - 32, 2**31 - 20, grid=ONE)
    assert out.tolist() == [1] * 12 + [0] * 4


def test_an_integer_gets_the_type_that_python_gives_it(library, device):
    out = torch.zeros(1, dtype=torch.int64, device=device)
    library.run(device, "square", out, 2**16 + 1, grid=ONE)
    assert out.item() == 2**17 + 1
    assert "only for these as 'x': i32" in library.refusal(device, "square", out, 2**31, grid=ONE)


def test_types_constants_and_none_choose_a_variant(library, device):
    x, out = torch.arange(-4.0, 4, device=device), torch.zeros(8, device=device)
    single, half = DTYPES[torch.float32], DTYPES[torch.float16]
    library.run(device, "finish", x, None, out, None, 3, -1, "relu", single, grid=ONE)
    assert torch.equal(out, (3 * x - 1).relu())
    library.run(device, "finish", x, x, out, 2.5, 1, 0, None, half, grid=ONE)
    assert torch.equal(out, (2 * x).clamp(max=2.5))
    for arguments, complaint in [
        ((x.double(), None, out, None, 3, 1, "relu", single), "finish: it was exported only for these as 'X': *fp32"),
        ((x, None, out, None, 3, 1, "gelu", single), "as 'ACT': None, \"relu\""),
        ((x, x, out, None, 3, 1, "relu", single), "not exported for this combination"),
        ((Tensor(x.data_ptr() + 2, 8, single), None, out, None, 3, 1, "relu", single), "'X' is not aligned to 4"),
    ]:
        assert complaint in library.refusal(device, "finish", *arguments, grid=ONE)


@pytest.mark.parametrize("n", [32, 37])
def test_a_heuristic_that_the_program_never_made_false(library, device, n):
    out = torch.zeros(64, device=device)
    library.run(device, "fill", out, n, 16, grid=ONE)
    assert out.tolist() == [1] * n + [0] * (64 - n)


def test_heuristics_are_tested_or_left_to_the_caller(library, device):
    x, out = torch.ones(200, device=device), torch.zeros(1, device=device)
    assert "`width` is a parameter, since it needs `X.shape[0]`" in library.functions["total"]["notes"][1]
    library.run(device, "total", x, out, 65, 1000, grid=ONE)
    assert out.item() == 1065
    assert "another value of 'BLOCK'" in library.refusal(device, "total", x, out, 129, 0, grid=ONE)


@pytest.mark.parametrize(("n", "winner"), [(32, 16), (1000, 64), (51, 16), (777, 64)])
def test_the_winner_of_the_nearest_key(library, device, n, winner):
    out = torch.zeros(1024, device=device)
    library.run(device, "tuned", out, n)
    assert out.tolist() == [winner] * n + [0] * (1024 - n)


def test_no_winner_where_pruning_would_drop_it(library, device):
    out = torch.zeros(256, device=device)
    library.run(device, "pruned", out, 192)
    assert out.tolist() == [64] * 192 + [0] * 64
    assert "pruning" in library.refusal(device, "pruned", out, 48)


def test_a_grid_that_needs_the_configuration_is_a_callback(library, device):
    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p)
    def grid(choice, sizes, user):
        sizes[0] = user // choice[0]

    out = torch.zeros(256, device=device)
    library.run(device, "whole", out, grid=(grid, 128))
    assert out.tolist() == [64] * 128 + [0] * 128


@pytest.mark.parametrize(("a", "b"), [(9, 4), (-9, 4), (9, -4), (2, 3), (3, 2)])
def test_a_grid_has_the_arithmetic_of_python(library, device, a, b):
    (source,) = [text for text in PROGRAM.read_text().split("\n\n\n") if text.startswith("def odd_grid")]
    scope, out = {"math": math}, torch.zeros(3, dtype=torch.int32, device=device)
    exec(source, scope)
    library.run(device, "sizes_of_grid", out, a, b)
    assert tuple(out.tolist()) == scope["odd_grid"](a, b)
    assert "the grid is" in library.refusal(device, "sizes_of_grid", out, a, 0)


def test_a_tensor_descriptor(library, device):
    axes = ctypes.c_int64 * 5

    class Descriptor(ctypes.Structure):
        _fields_ = (("base", Tensor), ("rank", ctypes.c_int), *((name, axes) for name in "abc"), ("nan", ctypes.c_bool))

    x, out = torch.randint(9, (21, 20), device=device).float(), torch.zeros(21, device=device)
    device.expose(x)
    library.run(device, "described", Descriptor(tensor(x), 2, axes(21, 11), axes(20, 1)), out, 21)
    assert torch.equal(out, x[:, :11].sum(1))
    for strides, complaint in ((axes(19, 1), "a multiple of 4"), (axes(20, 2), "is not 1")):
        assert complaint in library.refusal(device, "described", Descriptor(tensor(x), 2, axes(9, 9), strides), out, 9)


@pytest.mark.devices("cpu")
def test_an_assertion_and_its_text(library, device):
    assert library.call(device, "insist", -torch.ones(1), grid=ONE) == ASSERTION_FAILED
    assert 'a "negative" */ value??/' in library.error()


def test_empty_grids_and_those_that_do_not_fit(library, device):
    count = torch.zeros(1, dtype=torch.int32, device=device)
    for grid in ((0, 1, 1), (2, 1, 1), (5, 0, 5)):
        library.run(device, "together", count, grid=grid)
    assert "2^31 - 1" in library.refusal(device, "together", count, grid=(2**31, 1, 1))
    if device.is_gpu:
        assert "a cooperative launch has 60000 programs" in library.refusal(
            device, "together", count, grid=(1, 60000, 1)
        )
        assert "at most 65535" in library.refusal(device, "together", count, grid=(1, 1, 65536))
    assert count.item() == 2


def test_many_threads_at_once(library, device):
    x, outs = torch.randn(200, device=device), torch.zeros(8, 200, device=device)
    device.expose(x, outs)

    def work(index):
        for _ in range(5):
            library.run(DEVICES[device.name], "gather", x, outs[index], 200, 1, 16 * index, 128)
            assert f"{index}, 1)" in library.refusal(DEVICES[device.name], "far", x, x, 1, grid=(-1, index, 1))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert torch.equal(outs[:, 0], x[0] + torch.arange(8, device=device))


@pytest.mark.devices("sim80")
def test_a_new_context_at_an_old_address(library, device):
    driver, context = ctypes.CDLL(os.environ["DESPINA_CUDA_DRIVER"]), ctypes.c_void_p()
    driver.simulatorTakeLog.restype = ctypes.c_char_p
    out = torch.zeros(1, dtype=torch.int64)
    device.expose(out)
    driver.simulatorCreateContext(ctypes.byref(context), 0, 2)
    driver.cuCtxSetCurrent(context)
    try:
        driver.simulatorTakeLog()
        for renews in (False, True, False):
            library.run(Device(True, 0, 7), "square", out, 3, grid=ONE)
            if renews:
                driver.simulatorRenewContext(context)
        launch = "launch 1 blocks on 2 multiprocessors in stream 7"
        assert driver.simulatorTakeLog().decode().splitlines() == ["load", launch, launch, "load", launch]
    finally:
        driver.cuCtxSetCurrent(None)
    assert library.call(Device(True, 9), "square", out, 3, grid=ONE) > 0 and "no such device" in library.error()
