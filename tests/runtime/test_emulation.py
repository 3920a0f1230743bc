"""`--emulate`, which changes a whole process, so each test starts one."""

from pathlib import Path

import pytest

ADD_ON_THE_GPU = """
import torch
from kernels import add

x = torch.ones(100, device="cuda")
kernel = add[(1,)](x, x, x, N, 128)
print(torch.cuda.get_device_capability(), kernel.metadata.target.arch, x.is_cuda, x.sum().item())
"""


def test_the_suites_that_run_under_it(project):
    suites = sorted(Path(__file__).parent.glob("emulated_*.py"))
    done = project.despina("--emulate", "sm_90", "-m", "pytest", "--noconftest", "-p", "no:cacheprovider", *suites)
    assert " passed" in done.stdout


def test_a_call_does_the_same_after_the_imports_and_reaches_child_processes(project):
    project.write("child.py", ADD_ON_THE_GPU.replace("N", "100"))
    script = """
        import subprocess, sys, torch, despina, kernels
        assert not torch.overrides.has_torch_function((torch.ones(1),))
        assert torch.cuda.is_available.__code__.co_filename == torch.cuda.__file__
        despina.emulate("sm_121")
        import child
        subprocess.run([sys.executable, "child.py"], check=True)
    """
    assert project.script(script).stdout == "(12, 1) 121 True 200.0\n" * 2


def test_with_the_checker(project):
    script = project.write("script.py", ADD_ON_THE_GPU.replace("N", "101"))
    assert "out of bounds" in project.despina("--check", "--emulate", "sm_80", script, status=1).stderr


def test_an_explanation_is_of_the_gpus_code_and_needs_no_pytorch(project):
    code = "import sys, numpy, kernels; x = numpy.ones(99); kernels.add[(1,)](x, x, x, 99, 128)"
    code += "; assert 'torch' not in sys.modules"
    text = project.despina("--emulate", "sm_86", "--explain", "-", "-c", code).stdout
    assert "sm_86" in text and "registers" in text and "grid" not in text


@pytest.mark.parametrize(("target", "complaint"), [("h100", "sm_75, sm_90 or later"), ("script.py", "needs the name")])
def test_a_bad_target(project, target, complaint):
    assert complaint in project.despina("--emulate", target, "-c", "", status=2).stderr


def test_pytest_cannot_get_in_front_when_it_takes_every_file_for_a_test(project):
    project.write("test_it.py", "import triton\n\n\ndef test_it():\n    assert 'despina' in triton.__file__")
    project.despina("-m", "pytest", "-o", "python_files=*.py", "test_it.py")
