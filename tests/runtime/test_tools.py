"""NVIDIA's assembler and NVRTC."""

import sys
from pathlib import Path

import pytest

ADD = """
    from kernels import add
    x = ones()
    add[(1,)](x, x, x, 8, 8)
    print(x.host.sum())
"""


def assembler(project, body):
    """A ptxas that counts its runs. $4 is its input and $6 its output."""
    path = project.write("ptxas", f"#!/bin/sh\necho >> runs\n{body}\n")
    path.chmod(0o755)
    return str(path)


def runs(project):
    return len((project.folder / "runs").read_text())


def test_another_assembler_makes_the_code_again(project):
    first = assembler(project, 'cp "$4" "$6"')
    for _ in range(2):
        assert project.simulate(ADD, TRITON_PTXAS_PATH=first).stdout == "16.0\n"
    assert runs(project) == 1
    project.simulate(ADD, TRITON_PTXAS_PATH=assembler(project, 'cat "$4" > "$6"'))
    assert runs(project) == 2


@pytest.mark.parametrize("name", ["ptxass", "./nowhere/ptxas", "./kernels.py", "/"])
def test_a_mistyped_assembler_is_an_error(project, name):
    message = project.simulate(ADD, TRITON_PTXAS_PATH=name, status=1).stderr
    assert f"ValueError: TRITON_PTXAS_PATH is '{name}', but there is no such program" in message


def test_a_cubin_that_the_driver_refuses_is_not_kept(project):
    too_new = assembler(project, "printf '\\177ELF' > \"$6\"")
    for _ in range(2):
        assert project.simulate(ADD, TRITON_PTXAS_PATH=too_new).stdout == "16.0\n"
    (entry,) = project.entries()
    assert b"\x7fELF" not in entry.read_bytes() and runs(project) == 1


def test_nvrtc_finds_its_builtins_in_a_wheel(project, build):
    wheels = [folder for path in sys.path for folder in Path(path).glob("nvidia/cu13/lib")]
    if not any((folder / "libnvrtc.so.13").exists() for folder in wheels):
        pytest.skip("needs nvidia-cuda-nvrtc")
    (project.folder / "toolkit").mkdir()
    (project.folder / "toolkit/lib64").symlink_to(wheels[0])
    project.write(
        "inverse.py",
        """
        import triton, triton.language as tl
        from triton.language.extra import libdevice

        @triton.jit
        def inverse(X):
            tl.store(X, libdevice.erfinv(tl.load(X)))
        """,
    )
    command = [build / "bin/despina", "compile", "inverse.py", "-s", "*fp32", "-t", "sm_90"]
    assert ".extern .func" not in project.run(*command, CUDA_HOME="toolkit", LD_LIBRARY_PATH="").stdout
