"""`despina selftest`, and the guard on instructions that only the simulator has run."""

import re
import shutil
from pathlib import Path

import pytest

# Tensor cores take these scales only by an unproven instruction.
PRODUCT = """
    import triton, triton.language as tl

    @triton.jit
    def product(A, Scales, Out):
        rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
        a, scales = tl.load(A + rows * 64 + columns), tl.load(Scales + rows * 2 + tl.arange(0, 2))
        tl.store(Out + rows * 64 + columns, tl.dot_scaled(a, scales, "e4m3", a, scales, "e4m3"))
"""
LAUNCHES = f"""{PRODUCT}
    a, scales = (GpuArray(np.full(4096, one, "uint8")) for one in (0x38, 127))
    for warps in (4, 8):
        out = GpuArray(np.zeros(4096, "float32"))
        code = product[(1,)](a, scales, out, num_warps=warps)
        assert (out.host == 64).all()
    print("block_scale" in code.asm["ptx"])
"""


@pytest.fixture(scope="module")
def faulty_driver(module_project, build):
    library, source = module_project.folder / "faulty.so", Path(__file__).with_name("faulty_driver.c")
    simulator = ("-Wl,--no-as-needed", build / "libdespina_simulator.so", f"-Wl,-rpath,{build}")
    module_project.run("cc", "-shared", "-fPIC", source, *simulator, "-o", library)
    return library


@pytest.fixture
def gpu(faulty_driver):
    """Settings for a machine with one GPU, which is guarded as a user's would be."""
    return {
        "DESPINA_CUDA_DRIVER": str(faulty_driver),
        "DESPINA_UNPROVEN_INSTRUCTIONS": "",
        "SIMULATOR_CHIPS": "120",
        "TRITON_PTXAS_PATH": "false",
        "FAULT": "none",
    }


def launch(project, settings, **changes):
    """Whether the code had the unproven instruction, and the warnings."""
    done = project.simulate(LAUNCHES, **settings | changes)
    return done.stdout == "True\n", done.stderr


def test_the_table_for_a_cpu(project, build):
    table = project.run(build / "bin/despina", "selftest", "--device", "cpu", "--seed", "7").stdout
    assert "seed 7" in table and len(re.findall(r"\d (GB|GFLOP)/s \| agrees \|", table)) == 16
    refusal = project.run(build / "bin/despina", "selftest", "--device", "gpu", status=2).stderr
    assert "this machine has no gpu" in refusal


def test_a_pass_is_remembered_for_one_driver(project, gpu, faulty_driver):
    assert launch(project, gpu) == (True, "")
    assert launch(project, gpu, FAULT="is taken") == (True, ""), "it was tested again"
    newer = shutil.copy(faulty_driver, project.folder / "faulty.so.2")
    assert not launch(project, gpu, FAULT="is taken", DESPINA_CUDA_DRIVER=str(newer))[0]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ("is wrong", r"in matmul .*, element 0 is .*, not "),
        ("traps", r"in matmul .*, CUDA failed while launching .*715"),
        ("crashes", r"matmul .* was stopped: Segmentation fault"),
        ("hangs", r".* had not ended after 3 s"),
    ],
)
def test_a_failure_is_told_once_and_remembered(project, gpu, fault, problem):
    limit = {"DESPINA_SELFTEST_SECONDS": "3"} if fault == "hangs" else {}
    is_used, warning = launch(project, gpu, FAULT=fault, **limit)
    assert not is_used and warning.count("\n") == 1
    assert re.search(f"on Simulated sm_120, .* failed their self-test, so kernels use mma.sync.*: {problem}", warning)
    assert launch(project, gpu) == (False, "")


@pytest.mark.parametrize("fault", ["is taken", "is interrupted"])
def test_a_test_that_could_not_be_made_is_not_remembered(project, gpu, fault):
    for _ in range(2):
        is_used, warning = launch(project, gpu, FAULT=fault)
        assert not is_used and "could not be tested" in warning


def test_the_command_tests_again_and_shows_what_launches_get(project, build, gpu):
    command = (build / "bin/despina", "selftest", "--quick", "--device", "cuda:0")
    table = project.run(*command, **gpu | {"FAULT": "is wrong"}).stdout
    assert "failed their self-test" in table and "block_scale" not in table and table.count("agrees") == 16
    table = project.run(*command, **gpu).stdout
    assert "passed their self-test" in table and "block_scale" in table and table.count("agrees") == 16
    forced = gpu | {"FAULT": "is wrong", "DESPINA_UNPROVEN_INSTRUCTIONS": "always"}
    assert "FAILS: element 0" in project.run(*command, **forced, status=1).stdout


def test_the_user_may_decide(project, gpu):
    assert launch(project, gpu, FAULT="is taken", DESPINA_UNPROVEN_INSTRUCTIONS="always") == (True, "")
    assert launch(project, gpu, FAULT="crashes", DESPINA_UNPROVEN_INSTRUCTIONS="never") == (False, "")
    mistake = project.simulate(LAUNCHES, **gpu | {"DESPINA_UNPROVEN_INSTRUCTIONS": "1"}, status=1).stderr
    assert "must be tested, always or never" in mistake


def test_code_for_another_machine(project, build, gpu):
    """With no such GPU here to test, a reader gets the instructions and a C program does not."""
    command = (build / "bin/despina", "compile", project.write("product.py", PRODUCT), "-s", "*u8, *u8, *fp32")

    def is_used(form, **changes):
        return "block_scale" in project.run(*command, "-t", "sm_120", "-e", form, **gpu | changes).stdout

    assert is_used("ptx", SIMULATOR_CHIPS="90") and not is_used("c", SIMULATOR_CHIPS="90")
    assert is_used("c", SIMULATOR_CHIPS="90", DESPINA_UNPROVEN_INSTRUCTIONS="always")
    assert not is_used("ptx", FAULT="is wrong")
