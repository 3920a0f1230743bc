"""The `device` fixture, which runs a test on every back end.

    def test_add(device):
        x = torch.randn(100, device=device)
        add[(1,)](x, x, 100, BLOCK=128)

    eval          the reference evaluator
    cpu           native code
    sim80, sim90  PTX on the simulator, and through ptxas too; the tensors are the CPU's
    cuda, cuda80  a real GPU, with its own code and with that for sm_80
    sim75, sim86, sim89, sim100, sim120, and cuda75 and so on
                  the same for other chips; by default, only in tests that name them
    sim942        AMD's code on its simulator
    hip           a real GPU of AMD's, with PyTorch for ROCm

`--device cpu,sim90` chooses among them, and `@pytest.mark.devices("eval", "cpu")` limits one test. There, "gpu" stands
for any of the simulated and real ones.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.setdefault("DESPINA_BUILD_DIR", str(ROOT / "build/dev"))).resolve()
SIMULATOR = BUILD / "libdespina_simulator.so"
AMD_SIMULATOR = BUILD / "libdespina_amd_simulator.so"

sys.path.insert(0, str(BUILD / "python"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(BUILD / "python"), os.environ.get("PYTHONPATH")]))
os.environ["DESPINA_UNPROVEN_INSTRUCTIONS"] = "always"  # or a fault in them would only make a test use others

import despina.errors  # noqa: E402
from despina import _native  # noqa: E402

CHIPS = [80, 90, 75, 86, 89, 100, 120]  # in the order of the simulator's devices
SIMULATED = {f"sim{chip}": ordinal for ordinal, chip in enumerate(CHIPS)} | {"sim942": 0}
FORCED = {f"cuda{chip}": chip for chip in CHIPS}
REAL = ["cuda", *FORCED, "hip"]
AMD = ["sim942", "hip"]


class Device(str):
    """Where to make tensors: "cpu" or "cuda". `name` is the back end's, such as "sim90"."""

    def __new__(cls, name):
        device = super().__new__(cls, "cuda" if name in REAL else "cpu")
        device.name = name
        device.is_gpu = name in REAL or name in SIMULATED
        device.is_amd = name in AMD
        device.storages = set()
        if name == "sim942":
            amd_simulator()
        return device

    @property
    def processors(self):
        """How many multiprocessors it has; 1 unless it is a GPU."""
        if not self.is_gpu:
            return 1
        return _native.device_properties(SIMULATED.get(self.name, 0), self.is_amd)["multiprocessor_count"]

    @property
    def chip(self):
        """The architecture whose code it runs, such as 90, or 942 for AMD's; None unless it is a GPU."""
        if self.is_amd:
            return 942
        if self.name == "cuda":
            return _native.device_properties(0)["architecture"]
        return int(re.search(r"\d+", self.name)[0]) if self.is_gpu else None

    @property
    def driver(self):
        """The simulator, for its functions that only tests call."""
        return amd_simulator() if self.is_amd else simulator()

    def expose(self, *tensors):
        """Lets the simulator reach tensors that are no kernel's arguments, as when a table holds their addresses."""
        for tensor in tensors if self.name in SIMULATED else ():
            self.register(tensor.untyped_storage().data_ptr(), tensor.untyped_storage().nbytes())

    def register(self, address, size):
        self.storages.add(address)
        self.driver.simulatorRegisterMemory(ctypes.c_void_p(address), ctypes.c_size_t(size))

    @contextlib.contextmanager
    def taking_launches(self):
        gpu = SIMULATED.get(self.name)
        _native.redirect(self.name == "eval", FORCED.get(self.name, 0), gpu, self.register, self.is_amd)
        try:
            yield self
        finally:
            _native.redirect()
            for address in self.storages:
                self.driver.simulatorForgetMemory(ctypes.c_void_p(address))


@functools.cache
def simulator():
    """A process has one driver, so from here on the simulator is Despina's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESPINA_CUDA_DRIVER", str(SIMULATOR))
        assert _native.device_properties(0)["name"].startswith("Simulated")
    return ctypes.CDLL(SIMULATOR)


@functools.cache
def amd_simulator():
    """The same for HIP."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DESPINA_HIP_RUNTIME", str(AMD_SIMULATOR))
        assert _native.device_properties(0, is_hip=True)["name"].startswith("Simulated")
    return ctypes.CDLL(AMD_SIMULATOR)


@pytest.fixture(scope="session")
def ptxas():
    bundled = [str(folder) for path in sys.path for folder in Path(path).glob("nvidia/*/bin")]
    found = shutil.which("ptxas", path=os.pathsep.join([*bundled, os.environ["PATH"]]))
    assert found, "the tests need NVIDIA's ptxas: pip install nvidia-cuda-nvcc"
    return found


def assemble(ptxas, path, is_tuned):
    """Fails on PTX that NVIDIA's assembler refuses, in which it has to serialise wgmma, or that is tuned yet spills."""
    ptx = path.read_text()
    passed = BUILD / "assembled" / hashlib.sha1(f"{is_tuned}{ptx}".encode()).hexdigest()
    if passed.exists():
        return
    target = re.search(r"\.target\s+(\w+)", ptx)[1]
    result = subprocess.run(
        [ptxas, "-v", f"-arch={target}", path, "-o", path.with_suffix(".o")],
        capture_output=True,
        text=True,
        check=False,
    )
    output = result.stdout + result.stderr
    assert result.returncode == 0 and not re.search("C7510|C7514|serialized", output), f"ptxas on {path}:\n{output}"
    assert not is_tuned or " 0 bytes spill stores" in output, f"ptxas on {path}:\n{output}"
    passed.parent.mkdir(exist_ok=True)
    passed.touch()


def pytest_addoption(parser):
    parser.addoption("--device", help="back ends, with commas: eval, cpu, and sim80, sim90... or cuda, cuda80..., hip")
    parser.addoption("--no-ptxas", action="store_true", help="do not assemble the PTX that is simulated")


def chosen_devices(config, named=()):
    if not config.getoption("device"):
        usual, others = ["sim80", "sim90", "sim942"], SIMULATED
        if torch.cuda.is_available():
            usual, others = (["hip"], ["hip"]) if torch.version.hip else (["cuda", "cuda80"], ["cuda", *FORCED])
        return ["eval", "cpu", *(name for name in others if name in usual or name in named)]
    names = config.getoption("device").split(",")
    if unknown := set(names) - {"eval", "cpu", *SIMULATED, *REAL}:
        raise pytest.UsageError(f"--device: there is no {', '.join(unknown)}")
    if set(names) & set(SIMULATED) and set(names) & set(REAL):
        raise pytest.UsageError("--device: one process cannot use both the simulator and a GPU")
    return names


def pytest_configure(config):
    config.addinivalue_line("markers", "devices(*names): the only back ends on which the test runs")
    config.addinivalue_line("markers", "not_on_turing: the test is about instructions that came with sm_80")
    config.addinivalue_line("markers", "reads_ptx: the test is about NVIDIA's code")
    config.addinivalue_line("markers", "tuned: the kernels must not spill on sm_90")
    cache = tempfile.TemporaryDirectory(prefix="despina-tests-")
    config.add_cleanup(cache.cleanup)
    os.environ["DESPINA_CACHE_DIR"] = cache.name
    if set(chosen_devices(config)) & (set(SIMULATED) - set(AMD)):
        simulator()


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        limit = metafunc.definition.get_closest_marker("devices")
        named = limit.args if limit else ()
        allowed = {*named, *SIMULATED, *REAL} if "gpu" in named else named
        names = [name for name in chosen_devices(metafunc.config, named) if limit is None or name in allowed]
        metafunc.parametrize("device", names, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """Tests that do not name a small chip were written for the shared memory of an A100."""
    try:
        return (yield)
    except despina.errors.OutOfResources as error:
        name, limit = getattr(item.funcargs.get("device"), "name", ""), item.get_closest_marker("devices")
        is_small = re.search("75|86|89|120", name) or name in AMD
        if is_small and "of shared memory" in str(error) and not (limit and name in limit.args):
            pytest.skip("its tiles are too large for this chip")
        raise


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture
def device(request, monkeypatch):
    device = Device(request.param)
    if device.chip == 75 and request.node.get_closest_marker("not_on_turing"):
        pytest.skip("sm_75 lacks its instructions")
    if device.is_amd and request.node.get_closest_marker("reads_ptx"):
        pytest.skip("AMD's code is not PTX")
    gpu = SIMULATED.get(device.name)
    if gpu is not None:  # dumping also verifies the IR after each pass
        dump = request.getfixturevalue("tmp_path") / "dump"
        monkeypatch.setenv("DESPINA_DUMP", str(dump))
        monkeypatch.setenv("TRITON_PTXAS_PATH", "false")  # the simulator has no use for a cubin
    has_ptx = gpu is not None and not device.is_amd
    ptxas = has_ptx and not request.config.getoption("no_ptxas") and request.getfixturevalue("ptxas")
    with device.taking_launches():
        yield device
    if device == "cuda":
        torch.cuda.synchronize()
    if ptxas:
        for path in dump.glob("*/*.ptx"):
            assemble(ptxas, path, device.name == "sim90" and bool(request.node.get_closest_marker("tuned")))


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)
