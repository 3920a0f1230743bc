"""The errors that come from outside the front end, whose own are in tests/unit/frontend/diagnostics."""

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
    tl.store(X, libdevice.erfinv(tl.load(X)))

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
        (["-k", "says", "-t", "sm_70"], "the target is 'sm_70', but a GPU is named as sm_80, sm_90 or later"),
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
        (PLAIN, {"TRITON_OVERRIDE_ARCH": "gfx942"}, "bad-target TRITON_OVERRIDE_ARCH is 'gfx942', but a GPU is named"),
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
