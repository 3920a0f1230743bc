"""What Despina asks of `ptxas` and `cuobjdump`, none of which needs a GPU."""

import importlib.util
import re
import subprocess
from pathlib import Path

import pytest

import despina as triton
import despina.language as tl
from despina.backends.compiler import GPUTarget
from despina.backends.nvidia.compiler import get_ptxas
from despina.tools import disasm


@pytest.fixture(autouse=True)
def _tools(monkeypatch, ptxas):
    bundled = Path(importlib.util.find_spec("triton").origin).parent / "backends/nvidia/bin"
    monkeypatch.setenv("TRITON_PTXAS_PATH", ptxas)
    monkeypatch.setenv("TRITON_CUOBJDUMP_PATH", str(bundled / "cuobjdump"))


@triton.jit
def assembled(X, TEXT: tl.constexpr):
    i = tl.arange(0, 128)
    operands = [tl.load(X + i), tl.load(X + 128 + i), tl.load(X + 256 + i)]
    tl.store(X + i, tl.inline_asm_elementwise(TEXT, "=r,r,r,r", operands, tl.int32, True, 1))


def compile_for(architecture, text):
    source = triton.compiler.ASTSource(assembled, {"X": "*i32"}, {"TEXT": text})
    return triton.compile(source, GPUTarget("cuda", architecture, 32))


def test_the_machine_code_is_listed_on_demand():
    kernel = compile_for(90, "prmt.b32 $0, $1, $2, $3;")
    assert "sass" not in kernel.asm
    assert "PRMT" in kernel.asm["sass"] and "PRMT" in disasm.get_sass(kernel.asm["cubin"], kernel.metadata.name)
    with pytest.raises(RuntimeError, match="cuobjdump failed"):
        disasm.get_sass(b"not a cubin")


def test_a_setting_that_names_no_program_is_an_error(monkeypatch):
    monkeypatch.setenv("TRITON_CUOBJDUMP_PATH", "/no/such/program")
    with pytest.raises(Exception, match="TRITON_CUOBJDUMP_PATH is '/no/such/program'"):
        disasm.get_sass(b"")


def test_libraries_can_ask_for_the_assemblers_release(ptxas):
    tool = get_ptxas(100)
    assert tool.path == ptxas and re.fullmatch(r"\d+\.\d+", tool.version)
    assert f"V{tool.version}." in subprocess.check_output([ptxas, "--version"], text=True)


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        ("cvt.rs.f16x2.f32 $0, $1, $2, $3;", r"F2FP\S*\.RS"),
        ("max.f32 $0, $1, $2, $3;", "FMNMX3"),
        ("cvt.rs.f16x2.f32 $0, $1, $2, $3; max.f32 $0, $0, $2, $3;", "FMNMX3"),
    ],
)
def test_inline_ptx_may_be_newer_than_its_chip(text, instruction):
    assert re.search(instruction, compile_for(100, text).asm["sass"])
