"""The errors that come from outside the front end, whose own are in tests/unit/frontend/diagnostics."""

import os
import re
import sys

import pytest

KERNELS = """
import triton, triton.language as tl
from triton.language.extra import libdevice

@triton.jit
def says(X):
    print("x", tl.load(X))

@triton.jit
def inverts(X):
    tl.store(X, libdevice.erfinv(tl.load(X).to(tl.float64)))

@triton.jit
def inline(X, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    tl.store(X, tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(X)], tl.float32, True, 1))
"""


def inline(text, constraints):
    return ["-k", "inline", "-t", "sm_90", "-e", "cubin", "-o", "out", "-s", f"*fp32, '{text}', '{constraints}'"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "name one of the file's kernels: says, inverts, inline"),
        (["-k", "says", "-t", "sm_70"], "the target is 'sm_70', but a GPU is named as sm_75, sm_90 or later"),
        (["-k", "says", "-t", "cpu:z80"], "cannot compile for the processor 'z80'"),
        (["-k", "says", "-e", "ptx"], "for a CPU, what can be emitted is ir, optimized, llvm, asm, c, h; not 'ptx'"),
        (["-k", "says", "-e", "c"], "a kernel that prints needs Despina to run on a CPU"),
        (["-k", "inverts", "-e", "c"], "C's own library has no erfinv"),
        (inline("mov.b32 $0, $2;", "=r,r"), "kernels.py:15:17: the text uses $2, but there are only 2 registers"),
        (inline("mov.b32 $0, $1;", "=r"), "the constraints name fewer registers than the results and arguments fill"),
        (inline("frobnicate $0, $1;", "=r,r"), "ptxas refused inline:"),
    ],
)
def test_compiling(project, build, ptxas, options, message):
    project.write("kernels.py", KERNELS)
    signature = [] if "-s" in options else ["-s", "*fp32"]
    command = [build / "bin/despina", "compile", "kernels.py", *signature, *options]
    assert message in project.run(*command, status=1, TRITON_PTXAS_PATH=ptxas).stderr


def test_a_source_file_that_is_too_large(project, build):
    project.write("kernels.py", KERNELS + "#" * 2**23)
    done = project.run(build / "bin/despina", "compile", "kernels.py", "-k", "says", "-s", "*fp32", status=1)
    assert "kernels.py is larger than the limit of 8 MiB" in done.stderr


def invert_on_a_gpu(project, build, **settings):
    project.write("kernels.py", KERNELS)
    command = [build / "bin/despina", "compile", "kernels.py", "-k", "inverts", "-s", "*fp32", "-t", "sm_90"]
    return project.run(*command, "-e", "cubin", "-o", "out", status=1, **settings).stderr


def test_libdevice_without_nvrtc(project, build):
    for version in (12, 13):  # the loader stops at a broken file, which hides any real one
        project.write(f"libnvrtc.so.{version}", "")
    message = invert_on_a_gpu(project, build, CUDA_HOME="nowhere", LD_LIBRARY_PATH=str(project.folder))
    assert "libdevice.erfinv comes from NVRTC, which is not installed: pip install nvidia-cuda-nvrtc" in message


def test_libdevice_with_an_nvrtc_that_fails(project, build):
    project.run("cc", "-shared", "-x", "c", os.devnull, "-o", "libnvrtc.so.13")
    message = invert_on_a_gpu(project, build, LD_LIBRARY_PATH=str(project.folder))
    assert "NVRTC cannot supply a function of libdevice" in message


def test_no_memory_for_tiles(project):
    script = """
        import resource, numpy, triton, triton.language as tl

        @triton.jit
        def centre(X):
            i = tl.arange(0, 2**20)
            x = tl.exp(tl.load(X + i))
            tl.store(X + i, x - tl.sum(x))

        x = numpy.zeros(2**20)
        compiled = centre.warmup(x, grid=(1,))
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**21, -1))
        try:
            centre[(1,)](x)
        except Exception as error:
            print(error.diagnostic, error)
    """
    assert re.match(r"out-of-memory no memory for the kernel's \d+ bytes of tiles", project.script(script).stdout)


LAUNCH = """
import despina, numpy
despina.install()
try:
    from kernels import add
    x = numpy.ones(1)
    {}
except Exception as error:
    print(error.diagnostic, error)
"""
PLAIN = "add[(1,)](x, x, x, 1, 1)"


@pytest.mark.parametrize(
    ("line", "settings", "report"),
    [
        ("add[(1,)](x)", {}, "bad-argument add() is missing its argument 'Y'"),
        ("add[(2**31,)](x, x, x, 1, 1)", {}, "bad-launch add() needs a grid of one to three integers from 0 to 2^31"),
        ("add[(2**31 - 1,) * 3](x, x, x, 1, 1)", {}, "bad-grid the grid has more than 2^62 programs"),
        (PLAIN, {"TRITON_F32_DEFAULT": "fast"}, "bad-setting TRITON_F32_DEFAULT is 'fast', but must be ieee, tf32"),
        (PLAIN, {"TRITON_OVERRIDE_ARCH": "gfx942"}, "bad-target TRITON_OVERRIDE_ARCH is 'gfx942', but must be one"),
        (PLAIN, {"DESPINA_CPU": "z80"}, "unknown-processor cannot compile for the processor 'z80'"),
        (
            "despina._native.device_properties(0)",
            {"DESPINA_CUDA_DRIVER": "missing.so"},
            "no-cuda cannot open NVIDIA's driver: missing.so",
        ),
    ],
)
def test_launching(project, line, settings, report):
    assert project.run(sys.executable, "-c", LAUNCH.format(line), **settings).stdout.startswith(report)
