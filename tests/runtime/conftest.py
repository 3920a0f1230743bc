import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ADD = """
import triton
import triton.language as tl

@triton.jit
def add(X, Y, Out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Out + i, tl.load(X + i, mask=i < n) + tl.load(Y + i, mask=i < n), mask=i < n)
"""


class Project:
    """A user's folder, with a cache of its own and the kernel `add` in kernels.py."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache"
        self.write("kernels.py", ADD)

    def write(self, name, text):
        path = self.folder / name
        path.write_text(textwrap.dedent(text))
        return path

    def start(self, *command, **variables):
        environment = os.environ | {"DESPINA_CACHE_DIR": str(self.cache)} | variables
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, env=environment, **streams)

    def run(self, *command, status=0, **variables):
        with self.start(*command, **variables) as process:
            try:
                stdout, stderr = process.communicate(timeout=900)
            finally:
                process.kill()
        assert process.returncode == status, stdout + stderr
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def despina(self, *arguments, **options):
        return self.run(sys.executable, "-m", "despina", *arguments, **options)

    def script(self, text, options=(), **settings):
        return self.despina(*options, self.write("script.py", text), **settings)

    def simulate(self, text, **options):
        """Runs a script whose GPUs are the simulator's. It starts with all of simulated.py."""
        head = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from simulated import *\n"
        driver = Path(os.environ["DESPINA_BUILD_DIR"]).resolve() / "libdespina_simulator.so"
        options = {"DESPINA_CUDA_DRIVER": str(driver), "TRITON_PTXAS_PATH": "false"} | options
        return self.script(head + textwrap.dedent(text), **options)

    def simulate_amd(self, text, **options):
        """The same for a machine with one gfx942, and simulated_amd.py."""
        head = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); from simulated_amd import *\n"
        runtime = Path(os.environ["DESPINA_BUILD_DIR"]).resolve() / "libdespina_amd_simulator.so"
        options = {"DESPINA_HIP_RUNTIME": str(runtime), "DESPINA_CUDA_DRIVER": "missing.so"} | options
        return self.script(head + textwrap.dedent(text), **options)

    def entries(self):
        return sorted(self.cache.glob("*.despina"))


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "my project"
    folder.mkdir()
    return Project(folder)


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def build():
    return Path(os.environ["DESPINA_BUILD_DIR"]).resolve()


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).parents[2]
