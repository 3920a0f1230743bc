"""The `despina` program."""

import ctypes
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

SIGNATURE = "*fp32:16, *fp32:16, *fp32:16, i32, 1024"


@pytest.fixture
def compile_kernel(project, build):
    def run(*options, file="kernels.py", signature=SIGNATURE, **settings):
        return project.run(build / "bin/despina", "compile", file, "--signature", signature, *options, **settings)

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--emit", "ir"], "kernel add(%X: ptr divisor=16"),
        (["--emit", "optimized"], "kernel add("),
        (["--emit", "llvm"], "define "),
        ([], ".text"),
        (["--target", "sm_80", "--num-warps", "8"], ".reqntid 256"),
        (["--target", "sm_90", "--kernel", "add", "--emit", "ptx"], ".target sm_90a"),
    ],
)
def test_each_form(compile_kernel, options, expected):
    assert expected in compile_kernel(*options).stdout


def test_restrict_lets_loads_run_ahead_of_stores(compile_kernel, checkout):
    def ptx(output):
        signature = f"*fp16:16, *fp16:16, {output}, i32:16, i32:16, i32:16, 64, 64"
        file = checkout / "examples/cpp/kernels.py"
        return compile_kernel("-k", "matmul", "-t", "sm_90", file=file, signature=signature).stdout

    assert "cp.async.bulk.tensor" in ptx("*fp16:16:restrict")
    assert "cp.async.bulk.tensor" not in ptx("*fp16:16")


def test_a_cubin_comes_from_ptxas(project, compile_kernel, ptxas):
    options = ("-t", "sm_90", "-e", "cubin", "-o", "add.cubin")
    compile_kernel(*options, TRITON_PTXAS_PATH=ptxas)
    assert (project.folder / "add.cubin").read_bytes().startswith(b"\x7fELF")
    assert "put it on the PATH" in compile_kernel(*options, PATH="", CUDA_HOME="nowhere", status=1).stderr


@pytest.mark.parametrize(
    ("options", "signature", "message"),
    [
        ([], "*fp32, i32", "the signature has 2 items, but add() takes 5: X, Y, Out, n, BLOCK"),
        ([], "*fp32, *fp32, *fp32, i32, i32", "'BLOCK' is a tl.constexpr"),
        ([], "*fp32:3, *fp32, *fp32, i32, 8", "a promise is"),
        ([], "*fp32, *fp32, *fp32, i32:restrict, 8", "only a pointer can be :restrict"),
        ([], "*fp33, *fp32, *fp32, i32, 8", "fp33"),
        ([], "i32, *fp32, *fp32, i32, 8", "kernels.py:8:"),
        (["-k", "sub"], SIGNATURE, "sub"),
        (["-t", "sm_70"], SIGNATURE, "sm_75, sm_90 or later"),
        (["-t", "cpu:abacus"], SIGNATURE, "abacus"),
        (["-e", "ptx"], SIGNATURE, "for a CPU, what can be emitted is"),
        (["-o", "missing/add.s"], SIGNATURE, "cannot write missing/add.s"),
        (["-e", "c", "--name", "a; b"], SIGNATURE, "'a; b' cannot be the name of a C function"),
        (["-e", "c", "--name", "int"], SIGNATURE, "cannot be the name"),
        (["-o", "kernels.py"], SIGNATURE, "would overwrite"),
    ],
)
def test_a_mistake_is_named(compile_kernel, options, signature, message):
    assert message in compile_kernel(*options, signature=signature, status=1).stderr


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda text: text.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(lambda text: text.replace("\n", "\r").encode(), id="carriage-returns"),
        pytest.param(lambda text: text.encode("utf-8-sig"), id="byte-order-mark"),
        pytest.param(lambda text: text.replace("    ", "\t").encode(), id="tabs"),
        pytest.param(lambda text: text.rstrip().encode(), id="no-final-newline"),
        pytest.param(
            lambda text: re.sub(r"\bi\b", "índice", text).replace(":\n", ":  # 加\n").encode(), id="non-ascii"
        ),
        pytest.param(lambda text: ("# -*- coding: latin-1 -*- é" + text).encode("latin-1"), id="coding-line"),
    ],
)
def test_files_as_people_save_them(project, compile_kernel, save):
    (project.folder / "my kernels.py").write_bytes(save((project.folder / "kernels.py").read_text()))
    assert compile_kernel(file="my kernels.py").stdout == compile_kernel().stdout


@pytest.mark.parametrize("compiler", ["gcc -fopenmp", "clang-19"])
def test_a_c_launcher_stands_alone(project, compile_kernel, compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"no {compiler}")
    source = """
        import triton, triton.language as tl
        from triton.language.extra import libdevice

        @triton.jit
        def angles(X, Out, int, bias):
            i = tl.program_id(1) * 64 + tl.program_id(0) * 16 + tl.arange(0, 16)
            assert bias >= 0
            tl.store(Out + i, libdevice.atan2(tl.load(X + i), bias.to(tl.float64)), mask=i < int)
    """
    file = project.write("angles.py", source)
    compile_kernel("--emit", "c", "--debug", "-o", "angles", file=file, signature="*kfp64:16, *fp64, i32:4, fp32")
    assert "const double* X_, double* Out_, int32_t int_, float bias_);" in (project.folder / "angles.h").read_text()
    project.run(
        *compiler.split(),
        "-Wall",
        "-Wextra",
        "-Werror",
        "-O2",
        "-shared",
        "-fPIC",
        "angles.c",
        "-lm",
        "-o",
        "angles.so",
    )
    x, out = np.linspace(-2, 2, 128), np.zeros(128)

    def launch(count, bias):
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in (x, out))
        return ctypes.CDLL(project.folder / "angles.so").launch_angles(4, 2, 1, *pointers, count, ctypes.c_float(bias))

    assert (launch(99, 0.5), launch(100, -1), out.any()) == (-1, -2, False)
    assert launch(100, 0.5) == 0
    np.testing.assert_allclose(out, np.arctan2(x, 0.5) * (np.arange(128) < 100), rtol=1e-15)


def test_named_variants_link_into_one_program(project, compile_kernel):
    for name, element in (("add32", "fp32"), ("add64", "fp64")):
        compile_kernel("-e", "c", "--name", name, "-o", name, signature=f"*{element}, " * 3 + "i32, 8")
    project.run("cc", "-O2", "-flto", "-shared", "-fPIC", "add32.c", "add64.c", "-lm", "-o", "both.so")
    for name, x in (("add32", np.ones(5, "float32")), ("add64", np.ones(5))):
        assert ctypes.CDLL(project.folder / "both.so")[name](1, 1, 1, *[ctypes.c_void_p(x.ctypes.data)] * 3, 4) == 0
        assert x.tolist() == [2, 2, 2, 2, 1]
    assert "needs --emit c" in compile_kernel("--name", "add32", status=2).stderr


def test_a_processor_that_lacks_a_feature_gets_an_error(project, compile_kernel):
    compile_kernel("-e", "c", "-t", "cpu:x86-64-v4", "-o", "add", signature="*fp64, *fp64, *fp64, i32, 64")
    project.run("cc", "-shared", "-fPIC", "add.c", "-lm", "-o", "add.so")
    x = np.ones(64)
    status = ctypes.CDLL(project.folder / "add.so").launch_add(1, 1, 1, *[ctypes.c_void_p(x.ctypes.data)] * 3, 64)
    assert (status, x[0]) == ((0, 2) if " avx512vl" in Path("/proc/cpuinfo").read_text() else (-4, 1))
