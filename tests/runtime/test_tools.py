"""NVIDIA's assembler and NVRTC."""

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


NVRTC = """
#include <dlfcn.h>
int nvrtcVersion(int* major, int* minor) { return *major = 13, *minor = 99, 0; }
int nvrtcCompileProgram(void) { return !dlopen("libnvrtc-builtins.so.13.99", RTLD_LAZY); }
int nvrtcGetPTXSize(void* program, long* size) { return *size = 25, 0; }
int nvrtcGetPTX(void* program, char* text) { return __builtin_strcpy(text, ".address_size\\n// defined"), 0; }
"""


def test_nvrtc_gets_its_builtins_from_a_folder_that_the_loader_does_not_search(project, build):
    (project.folder / "wheel").mkdir()
    for name in ("libnvrtc.so.13", "libnvrtc-builtins.so.13.99"):
        project.run(
            "cc", "-shared", "-fPIC", project.write("nvrtc.c", NVRTC), f"-Wl,-soname,{name}", "-o", f"wheel/{name}"
        )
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
    assert "// defined" in project.run(*command, LD_PRELOAD="wheel/libnvrtc.so.13").stdout
