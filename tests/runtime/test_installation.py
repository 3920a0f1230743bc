"""What users get: the wheel in a new environment, and the examples built against an installed library."""

import os
import re
import sys

import pytest

import despina

VERDICTS = "softmax: ok\nmatmul: ok\n"
SIMULATED = {"sim80": "sm_80", "sim90": "sm_90"}


def run_examples(project, checkout, package, *options, **settings):
    project.run("cmake", "-G", "Ninja", "-S", checkout / "examples/cpp", "-B", "example", package, *options)
    project.run("cmake", "--build", "example")
    for program in ("just_in_time", "ahead_of_time"):
        assert project.run(project.folder / "example" / program, **settings).stdout == VERDICTS
    assert "libdespina.so" not in project.run("ldd", "example/ahead_of_time").stdout


@pytest.mark.devices("sim80", "sim90", "cuda")
def test_the_examples_on_a_gpu(project, build, checkout, device):
    project.run("cmake", "--install", build, "--prefix", project.folder / "prefix")
    package = f"-DCMAKE_PREFIX_PATH={project.folder / 'prefix'}"
    if device == "cuda":
        architecture = despina.runtime.driver.active.get_current_target().arch
        return run_examples(project, checkout, package, f"-DGPU=sm_{architecture}")
    simulator = str(build / "libdespina_simulator.so")
    options = (f"-DGPU={SIMULATED[device.name]}", f"-DCUDA_DRIVER={simulator}")
    order = {"SIMULATOR_CHIPS": "90 80"} if device.name == "sim90" else {}
    run_examples(project, checkout, package, *options, DESPINA_CUDA_DRIVER=simulator, **order)


def test_the_library_exports_only_its_own_names(project, build):
    symbols = project.run("nm", "-DC", "--defined-only", build / "lib/libdespina.so").stdout.splitlines()
    assert [line for line in symbols if not re.search(r" despina::(cache::|selftest::)?([A-Z]|\w+[(\[=])", line)] == []


def test_one_version_everywhere(project, build, checkout):
    assert f'version = "{despina.__version__}"' in (checkout / "pyproject.toml").read_text()
    assert project.run(build / "bin/despina", "--version").stdout == project.despina("--version").stdout


def test_the_wheel_needs_nothing_else(project, build, checkout):
    # With the options of the build under test, so that ccache has every object already.
    cache = (build / "CMakeCache.txt").read_text()
    kept = (
        "CMAKE_(?:C_COMPILER|CXX_COMPILER|CXX_COMPILER_LAUNCHER|CXX_FLAGS|\\w+_LINKER_FLAGS)|DESPINA_WARNINGS_AS_ERRORS"
    )
    settings = [
        f"cmake.define.{name}={value}" for name, value in re.findall(rf"^({kept}):\w+=(.+)$", cache, re.MULTILINE)
    ]
    settings += [] if "CMAKE_UNITY_BUILD" in cache else ["cmake.define.CMAKE_UNITY_BUILD=OFF"]
    settings += ["cmake.build-type=Dev", "install.strip=true", f"build-dir={build.with_name('wheel-test')}"]
    pip = (sys.executable, "-m", "pip", "--quiet")
    project.run(*pip, "wheel", "--no-build-isolation", "--no-deps", *(f"-C{setting}" for setting in settings), checkout)
    (wheel,) = project.folder.glob("despina-*.whl")
    assert wheel.stat().st_size <= 30e6

    project.run(sys.executable, "-m", "venv", "--without-pip", "fresh")
    python = project.folder / "fresh/bin/python"
    project.run(*pip, "--python", python, "install", wheel, "numpy", PYTHONPATH="")
    bare = {"PATH": str(python.parent), "PYTHONPATH": ""}
    project.write(
        "use.py", "import numpy\nfrom kernels import add\nx = numpy.ones(3)\nadd[(1,)](x, x, x, 3, 4)\nprint(x)"
    )
    assert project.run(python, "-m", "despina", "use.py", **bare).stdout == "[2. 2. 2.]\n"
    assert (
        ".entry add"
        in project.run("despina", "compile", "kernels.py", "-s", "*i8,*i8,*i8,i32,4", "-t", "sm_80", **bare).stdout
    )
    folder = project.run(python, "-m", "despina", "--cmake-dir", **bare).stdout.strip()
    assert os.path.isdir(folder)
    run_examples(project, checkout, f"-Ddespina_DIR={folder}")


def test_the_demonstration_checks_its_results(project):
    assert project.despina("--demo").stdout.count(" ok\n") == 3


@pytest.mark.parametrize(
    "first", ["backends.compiler", "compiler", "errors", "language.extra", "runtime.jit", "testing"]
)
def test_any_module_may_be_imported_first(project, first):
    lazy = "import sys, despina; assert 'despina._native' not in sys.modules"
    project.run(sys.executable, "-c", f"{lazy}; import despina.{first}; from despina import *; assert jit and language")
