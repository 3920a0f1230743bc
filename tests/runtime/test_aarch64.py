"""The code for AArch64, from any host. tools/test_aarch64.sh tests a whole build for it."""

import platform
import re
from pathlib import Path

import pytest
from exported import STRICT

KERNELS = Path(__file__).with_name("aarch64_kernels.py")


@pytest.fixture
def assembly(project, build):
    def of(file, signature, processor, *options):
        return project.run(
            build / "bin/despina", "compile", file, "-s", signature, "-t", f"cpu:{processor}", *options
        ).stdout

    return of


@pytest.fixture
def instructions(project, assembly):
    """Those of a kernel with this body that touch the kernel's tensors or order them, in the order of the text."""

    def of(body, processor="aarch64-v8.2", dtype="i32"):
        head = "import triton, triton.language as tl\n@triton.jit\ndef kernel(Flag, X):\n    "
        text = assembly(project.write("ordered.py", head + body), f"*{dtype}, *i16", processor)
        names = re.findall(r"^\t(dmb\tish\w*|(?:ldadd|stadd|swp|cas|lda?x|stl?x)\w*|ldrh|strh|ldr(?=\tw))", text, re.M)
        return " ".join(names).replace("\t", ".")

    return of


# An emulator keeps its host's order of memory accesses, so only the text can show that a fence is missing.


@pytest.mark.parametrize(
    ("sem", "acquire", "release"), [("relaxed", "", ""), ("acquire", "a", ""), ("release", "", "l"), (None, "a", "l")]
)
def test_an_atomic_has_its_ordering(instructions, sem, acquire, release):
    for call, name in (("add(Flag, 1", "ldadd"), ("xchg(Flag, 1", "swp"), ("cas(Flag, 0, 1", "cas")):
        body = f"tl.store(X, 1); tl.atomic_{call}, sem={sem!r}); tl.store(X + 2, tl.load(X + 1))"
        assert instructions(body) == f"strh {name}{acquire}{release} ldrh strh"
        assert f"ld{acquire}xr st{release}xr" in instructions(body, "aarch64")
    assert instructions(f"tl.atomic_add(Flag, 1, sem={sem!r})", dtype="fp32") == f"ldr cas{acquire}{release}"


def test_a_volatile_load_acquires(instructions):
    body = "flag = tl.load(Flag, volatile=True); tl.store(X + 1, tl.load(X) + flag)"
    assert instructions(body) == "ldr dmb.ishld ldrh strh"


def test_a_barrier_orders_what_is_on_either_side(instructions):
    body = "tl.store(X, 1); tl.debug_barrier(); tl.store(X + 1, 1)"
    assert instructions(body) == "strh dmb.ish strh"


@pytest.mark.parametrize(
    ("operands", "sums", "processor", "instruction"),
    [
        ("float32", "fp32", "aarch64", "fmla"),
        ("float64", "fp64", "aarch64", "fmla"),
        ("int8", "i32", "aarch64", "mla"),
        ("int8", "i32", "aarch64-v8.2", "sdot"),
        ("uint8", "i32", "aarch64-v8.2", "udot"),
        ("bfloat16", "fp32", "aarch64-v8.2", "fmla"),
        ("bfloat16", "fp32", "aarch64-v8.6", "bfdot"),
    ],
)
def test_the_micro_kernel_multiplies_by_lane_and_does_not_spill(assembly, operands, sums, processor, instruction):
    text = assembly(KERNELS, f"*i32, *i32, *{sums}, i32, i32, i32, 128, tl.{operands}", processor, "-k", "product")
    by_lane = re.compile(rf"\t{instruction}\t.*\[\d\]$", re.M)
    hottest = max(re.split(r"^\.LBB|\tb\.", text, flags=re.M), key=lambda block: len(by_lane.findall(block)))
    assert len(by_lane.findall(hottest)) == 5 * 4 * 4  # rows, vectors and steps
    assert "[sp" not in hottest


@pytest.mark.skipif(platform.machine() == "aarch64", reason="here every test runs such code")
class TestFromAnotherHost:
    def test_an_export_gives_the_evaluators_results_under_qemu(self, project):
        targets = ("--target", "cpu:aarch64", "--target", "cpu:aarch64-v8.6")
        project.despina("--export", "out", *targets, KERNELS, TRITON_INTERPRET="1")
        sources = ("-Wa,-Iout", "out/replay.c", "out/out_kernels.c")
        project.run("aarch64-linux-gnu-gcc", *STRICT, "-static", *sources, "-lm", "-o", "replay")
        for processor in ("cortex-a53", "neoverse-n1", "max"):  # only the last can run the second target's code
            assert "5 passed, 0 failed" in project.run("qemu-aarch64", "-cpu", processor, "replay").stdout

    def test_a_launch_refuses_the_code(self, project):
        result = project.despina(KERNELS, DESPINA_CPU="aarch64", status=1)
        assert "DESPINA_CPU is 'aarch64', whose code this machine cannot run" in result.stderr
