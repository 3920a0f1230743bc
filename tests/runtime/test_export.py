"""`python -m despina --export`: the command, and the package that it writes."""

import ctypes
import importlib.util
import json
import os
import platform
import re
import shutil

import pytest
import torch
from exported import DEVICES, NO_CODE, STRICT, Library

BASELINE = "cpu:" + platform.machine().replace("_", "-")
ADD = """
    import numpy
    from kernels import add, triton
    x, n = numpy.arange(100, dtype="float32"), 100
    add[(triton.cdiv(n, 32),)](x, x, numpy.zeros(100, "float32"), n, BLOCK=32)
"""


@pytest.fixture
def bare(tmp_path):
    """Settings under which there is neither Python nor Despina, but only the tools that build C."""
    folder = tmp_path / "tools"
    folder.mkdir()
    for tool in ("cmake", "ctest", "make", "cc", "c++", "as", "ld", "ar", "ranlib", "uname"):
        (folder / tool).symlink_to(shutil.which(tool, path=os.defpath) or shutil.which(tool))
    return {"PATH": str(folder), "PYTHONPATH": "", "CC": "cc", "CXX": "c++", "CFLAGS": " ".join(STRICT)}


def build_and_test(project, settings, name="out", status=0, **more):
    project.run("cmake", "-S", name, "-B", "built", **settings)
    project.run("cmake", "--build", "built", **settings)
    assert not re.search("libdespina|libpython|libcuda", project.run("ldd", "built/replay").stdout)
    return project.run("ctest", "--test-dir", "built", "--verbose", status=status, **settings, **more).stdout


def test_an_autotuned_example(project, checkout, bare):
    project.despina("--export", "out", checkout / "examples/11_autotuning.py", "--small")
    assert "out_column_sums_kernel on cpu: ok" in build_and_test(project, bare) or torch.cuda.is_available()
    manifest = json.loads((project.folder / "out/manifest.json").read_text())
    (function,) = manifest["functions"]
    assert (manifest["format"], function["grid"]) == (1, "formula")
    keys = sorted((key["rows"], key["columns"]) for case in function["cases"] for key in case["keys"])
    assert keys == [(4, 16384), (150, 48), (256, 256), (4096, 16)]


@pytest.mark.skipif(not importlib.util.find_spec("liger_kernel"), reason="liger-kernel is not installed")
def test_liger_on_a_cpu_and_for_a_gpu(project, build, bare):
    script = """
        import torch
        from liger_kernel.ops.geglu import LigerGELUMulFunction
        from liger_kernel.ops.rms_norm import LigerRMSNormFunction

        x, y, gain = (torch.randn(shape, requires_grad=True) for shape in ((5, 300), (5, 300), 300))
        LigerGELUMulFunction.apply(LigerRMSNormFunction.apply(x, gain, 1e-6), y).square().sum().backward()
    """
    project.despina(
        "--export", "out", "--target", "sm_80", project.write("liger.py", script), TRITON_PTXAS_PATH="false"
    )
    output = build_and_test(project, bare, DESPINA_CUDA_DRIVER=str(build / "libdespina_simulator.so"))
    for kernel in ("rms_norm_forward", "rms_norm_backward", "geglu_tanh_forward", "geglu_tanh_backward"):
        for device in ("cpu", "cuda:0", "cuda:1"):
            assert f"out_{kernel}_kernel on {device}: ok" in output


def test_the_test_fails_if_a_result_differs(project, bare):
    project.despina("--export", "out", project.write("script.py", ADD))
    recording = project.folder / "out/replay.bin"
    recording.write_bytes(recording.read_bytes().replace(bytes(ctypes.c_float(198)), bytes(ctypes.c_float(199))))
    assert "element 99 is 198, but was 199" in build_and_test(project, bare, status=8)


def test_two_packages_in_a_cpp_program(project, bare):
    project.write("script.py", ADD)
    project.despina("--export", "first", "--target", BASELINE, "script.py")
    project.despina("--export", "export", "script.py")
    build_and_test(project, bare, "first")
    project.run("cmake", "--install", "built", "--prefix", "prefix", **bare)
    lists = """
        cmake_minimum_required(VERSION 3.21)
        project(user LANGUAGES CXX)
        find_package(first_kernels REQUIRED)
        add_subdirectory(export)
        add_executable(user user.cpp)
        target_compile_options(user PRIVATE -std=c++17 -Wall -Wextra -Wpedantic -Werror)
        target_link_libraries(user PRIVATE first_kernels::first_kernels export_kernels::export_kernels)
    """
    program = """
        #include <export_kernels.hpp>
        #include <first_kernels.hpp>
        #include <iostream>
        #include <vector>

        int main() try {
          const std::vector<float> x(77, 2);
          std::vector<float> out(77);
          first_kernels::add(despina_cpu(), x, x, out, x.size(), 32);
          export_kernels::add(despina_cpu(), out, x.data(), out, x.size(), 32);
          std::cout << out.back() << '\\n';
          first_kernels::add(despina_cpu(), x, x, out, x.size(), 64);
        } catch (const first_kernels::Error& error) {
          std::cout << error.code << ' ' << error.what() << '\\n';
        }
    """
    project.write("CMakeLists.txt", lists)
    project.write("user.cpp", program)
    project.run("cmake", "-B", "user", f"-DCMAKE_PREFIX_PATH={project.folder / 'prefix'}", **bare)
    project.run("cmake", "--build", "user", **bare)
    assert project.run("user/user").stdout == "6\n-1 add: it was exported only for these as 'BLOCK': 32\n"


def test_names_and_strings_stay_text(project, bare):
    script = r"""
        import numpy, triton, triton.language as tl

        @triton.jit
        def delete(größe, int, _int, linux, device, TEXT: tl.constexpr):
            tl.store(größe, int + _int + linux + device + len(TEXT))

        @triton.jit
        def 加(errno):
            tl.store(errno, 1)

        @triton.jit
        def error(X):
            tl.store(X, 2)

        x = numpy.zeros(1, "int32")
        for text in ('*/ " \\', "%s%n ??/\n#error @library ${HOME};é"):
            delete[(1,)](x, 2, 3, 4, 5, text)
        加[(1,)](x)
        error[(1,)](x)
    """
    name = "2 kernels) é"
    project.despina("--export", name, project.write('a "b" *.py', script))
    assert "4 passed, 0 failed" in build_and_test(project, bare, name)
    (header,) = (project.folder / name).glob("*.hpp")
    project.run("c++", "-fsyntax-only", "-x", "c++", "-include", "cerrno", "-include", header, *STRICT, os.devnull)


def test_launches_that_c_could_not_tell_apart_get_two_functions(project):
    script = """
        import numpy, triton, triton.language as tl

        @triton.jit
        def mark(Out, value):
            tl.store(Out, value * SCALE)

        out, SCALE = numpy.zeros(1, "float32"), 2
        mark[(1,)](out, 5)
        SCALE = 3
        mark[(1,)](out, 5)
        mark[(1,)](out, 0.5)
    """
    project.despina("--export", "lib", project.write("script.py", script))
    library, out = Library(project, "lib", ["clang-19" if shutil.which("clang-19") else "cc"]), torch.zeros(1)
    for name, value, expected in (("mark", 7, 14), ("mark_2", 7, 21), ("mark_3", 1.5, 4.5)):
        library.run(DEVICES["cpu"], name, out, value, grid=(1, 1, 1))
        assert out.item() == expected
    assert library.call(DEVICES["cuda"], "mark", out, 7, grid=(1, 1, 1)) == NO_CODE


def test_a_kernel_that_was_compiled_for_a_signature(project, bare):
    script = """
        import numpy, triton
        from kernels import add
        signature = {"X": "*fp64", "Y": "*fp64", "Out": "*fp64", "n": "i64", "BLOCK": "constexpr"}
        x = numpy.ones(3)
        triton.compile(triton.compiler.ASTSource(add, signature, {"BLOCK": 4}))[(1,)](x, x, x, 3)
    """
    project.despina("--export", "out", project.write("script.py", script), TRITON_CPU_BACKEND="1")
    assert "1 passed, 0 failed" in build_and_test(project, bare)


@pytest.mark.devices("sim90")
def test_the_launch_recipe_is_that_of_python(project, build, checkout, device, monkeypatch):
    """A persistent matmul, with tensor maps and clusters, which is recorded on the GPU."""
    script = f"""
        sys.path[0] = {str(checkout / "bench/yardstick")!r}
        from kernels import matmul
        m, n, k = 512, 256, 128
        a, b, out = (GpuArray(np.random.randint(3, size=size).astype("float16")) for size in ((m, k), (k, n), (m, n)))
        enter_new_context(1, 2)
        matmul[(8,)](a, b, out, m, n, k, k, 1, n, 1, n, 1, BM=128, BN=128, BK=64, WRAP=False, RELU=False, num_warps=8)
        print(log()[-1])
    """
    launch = project.simulate(script, options=("--export", "lib")).stdout.strip()
    assert launch.startswith("launch 2 blocks in clusters")
    library = Library(project, "lib")
    assert library.functions["matmul"]["replayed"] == 1

    monkeypatch.setenv("DESPINA_CUDA_DRIVER", str(build / "libdespina_simulator.so"))
    driver, context = ctypes.CDLL(build / "libdespina_simulator.so"), ctypes.c_void_p()
    driver.simulatorTakeLog.restype = ctypes.c_char_p
    driver.simulatorCreateContext(ctypes.byref(context), 1, 2)
    a, b, out = (torch.randint(3, size).half() for size in ((512, 128), (128, 256), (512, 256)))
    given = dict(A=a, B=b, C=out, M=512, N=256, K=128, BM=128, BN=128, BK=64, WRAP=False, RELU=False)
    strides = iter((128, 1, 256, 1, 256, 1))
    arguments = [given[name] if name in given else next(strides) for name in library.functions["matmul"]["parameters"]]
    driver.cuCtxSetCurrent(context)
    try:
        library.run(device, "matmul", *arguments[:3], 501, *arguments[4:], grid=(8, 1, 1))
        assert driver.simulatorTakeLog().decode().splitlines()[-1] == launch, "another size keeps the fast code"
        library.run(device, "matmul", *arguments, grid=(8, 1, 1))
    finally:
        driver.cuCtxSetCurrent(None)
    assert driver.simulatorTakeLog().decode().splitlines()[-1] == launch
    assert torch.equal(out.float(), a.float() @ b.float())
    assert library.call(DEVICES["sim80"], "matmul", *arguments, grid=(8, 1, 1)) == NO_CODE


@pytest.mark.parametrize(
    ("dtype", "target", "place"), [("float16", "sm_90", "cuda:1"), ("float32", BASELINE, "cpu")], ids=["gpu", "cpu"]
)
def test_fused_programs_are_exported_and_replayed(project, build, bare, dtype, target, place):
    """The grid is large for an H100, but most of it is masked off. Its last groups are not full."""
    script = f"""
        import numpy as np, triton, triton.language as tl

        @triton.jit
        def matmul(A, B, C, M, N, K):
            rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
            columns = tl.program_id(1) * 64 + tl.arange(0, 64)[None, :]
            sums = tl.zeros((64, 64), tl.float32)
            for start in range(0, K, 32):
                k = start + tl.arange(0, 32)
                a = tl.load(A + rows * K + k[None, :], mask=rows < M)
                sums += tl.dot(a, tl.load(B + k[:, None] * N + columns, mask=columns < N))
            tl.store(C + rows * N + columns, sums, mask=(rows < M) & (columns < N))

        m, n, k = 304, 144, 32
        a, b, out = (np.random.randint(3, size=size).astype("{dtype}") for size in ((m, k), (k, n), (m, n)))
        matmul[(5, 255)](a, b, out, m, n, k)
    """
    project.script(script, options=("--export", "lib", "--target", target), TRITON_PTXAS_PATH="false")
    variants = (project.folder / "lib/variants.inc").read_text()
    fused = re.findall(r"despina_(gpu|cpu)_code \w+ = [^;]*programs_per_block = \{(?!1, 1, 1)", variants)
    assert ("cpu" if place == "cpu" else "gpu") in fused
    output = build_and_test(project, bare, "lib", DESPINA_CUDA_DRIVER=str(build / "libdespina_simulator.so"))
    assert f"lib_matmul on {place}: ok" in output


def test_what_c_cannot_do_is_left_out_and_named(project):
    script = """
        import numpy, triton, triton.language as tl

        @triton.autotune([triton.Config({}, pre_hook=lambda arguments: out.fill(0))], key=[])
        @triton.jit
        def accumulate(Out):
            tl.atomic_add(Out, 1.0)

        @triton.jit
        def chatter(Out):
            tl.device_print("hello")

        accumulate[(2,)](out := numpy.ones(1))
        chatter[(1,)](numpy.ones(1))
    """
    complaints = project.despina("--export", "lib", project.write("script.py", script), status=1).stderr
    assert "accumulate() is not exported in full: C cannot run its configuration's `pre_hook`" in complaints
    assert "a kernel that prints needs Despina" in complaints
    library = Library(project, "lib")
    assert library.call(DEVICES["cpu"], "chatter", torch.ones(1).double(), grid=(1, 1, 1)) == NO_CODE


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--export", "script.py"], 2, "--export needs the name of a folder"),
        (["--target", "sm_90", "script.py"], 2, "--target needs --export"),
        (["--export", "out", "--target", "sm_7", "script.py"], 2, "sm_7"),
        (["--export", "out", "--target", "cpu:abacus", "script.py"], 2, "abacus"),
        (["--export", ".", "script.py"], 2, "it is not empty"),
        (["--export", "kernels.py/out", "script.py"], 2, "is not a folder"),
        (["--export", "out", "-c", "pass"], 1, "launched no kernel"),
        (["--export", "out", "-c", "import script; 1 / 0"], 1, "ZeroDivisionError"),
        (["--export", "out", "-c", "import script; exit(3)"], 3, ""),
    ],
)
def test_a_mistake_writes_nothing(project, options, status, message):
    project.write("script.py", ADD)
    assert message in project.despina(*options, status=status).stderr
    assert not list(project.folder.rglob("manifest.json"))


def test_an_export_replaces_only_an_earlier_one(project):
    project.write("script.py", ADD + "    import os\n    os.chdir('/')\n    exit()\n")
    project.despina("--export", "old", "script.py")
    (project.folder / "old").rename(project.folder / "new")
    notes = project.write("new/notes.txt", "mine")
    project.despina("--export", "new", "script.py")
    assert notes.read_text() == "mine" and not list(project.folder.glob("new/old*"))
    manifest = project.folder / "new/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    assert "no export that this version can replace" in project.despina("--export", "new", "script.py", status=2).stderr
