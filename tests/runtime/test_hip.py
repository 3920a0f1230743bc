"""AMD's GPUs: the target gfx942, and the HIP runtime over the simulator."""

import importlib.util
import pickle
import re
from pathlib import Path

import pytest
import torch

import despina
import despina.language as tl
from despina.backends.compiler import GPUTarget

SIGNATURE = "*fp32:16, *fp32:16, *fp32:16, i32, 1024"
ADDS = """
    from kernels import add
    x = ones()
    add[(1,)](x, x, x, 8, 8)
    print(x.host.sum())
"""


@despina.jit
def number(Out):
    tl.store(Out + tl.program_id(0), tl.program_id(0))


def test_the_declarations_agree_with_hips_headers(project, checkout):
    headers = Path(importlib.util.find_spec("triton").origin).parent / "backends/amd/include"
    source = Path(__file__).with_name("hip_declarations.cpp")
    project.run("c++", "-std=c++20", "-fsyntax-only", "-isystem", headers, "-I", checkout / "src", source)


def test_the_command_line(project, build):
    def run(command, *options, target="gfx942", **settings):
        return project.run(
            build / "bin/despina", command, "kernels.py", "-s", SIGNATURE, "-t", target, *options, **settings
        )

    assert "amdgpu_kernel" in run("compile", "-e", "llvm").stdout
    assert "s_endpgm" in run("compile").stdout
    run("compile", "-e", "hsaco", "-o", "add.hsaco")
    assert re.search(r"Type: +DYN", project.run("readelf", "-h", "add.hsaco").stdout)
    assert re.search(r"gfx942(?s:.*)\d+ registers", run("explain").stdout)
    assert "llvm, asm, hsaco; not 'ptx'" in run("compile", "-e", "ptx", status=1).stderr
    assert "cannot be exported to C for gfx942" in run("compile", "-e", "c", status=1).stderr
    assert "supports only gfx942" in run("compile", target="gfx90a", status=1).stderr


def test_compiling_with_no_device():
    source = despina.compiler.ASTSource(number, {"Out": "*i32"})
    compiled = despina.compile(source, GPUTarget("hip", "gfx942", 64), {"num_warps": 2, "waves_per_eu": 2})
    compiled = pickle.loads(pickle.dumps(compiled))
    assert compiled.metadata.num_warps == 2 and compiled.hash != despina.compile(source, GPUTarget("cuda", 90, 32)).hash
    assert "amdgpu_kernel" in compiled.asm["llir"] and "s_endpgm" in compiled.asm["amdgcn"]
    assert compiled.asm["hsaco"].startswith(b"\x7fELF")
    with pytest.raises(ValueError, match="'gfx1100', but of AMD's GPUs Despina supports only gfx942"):
        despina.compile(source, GPUTarget("hip", "gfx1100", 32))


@pytest.mark.devices("sim942", "hip")
def test_a_launch_and_its_limits(device):
    out = torch.zeros(3, dtype=torch.int32, device=device)
    options = dict(waves_per_eu=2, matrix_instr_nonkdim=16, kpack=2, schedule_hint="attention", allow_flush_denorm=True)
    compiled = number[(3,)](out, launch_cooperative_grid=True, **options)
    assert out.tolist() == [0, 1, 2] and compiled.metadata.target == GPUTarget("hip", "gfx942", 64)
    assert compiled.n_regs > 1 and compiled.n_spills == 0 and "s_endpgm" in compiled.asm["amdgcn"]
    with pytest.raises(despina.errors.OutOfResources, match="has 100000 programs, but only"):
        number[(100_000,)](out, launch_cooperative_grid=True)
    with pytest.raises(ValueError, match=r"HIP lets its first size be at most \d+"):
        number[(1 << 26,)](out)
    with pytest.raises(ValueError, match="at most 65535"):
        number[(1, 65536)](out)


def test_the_disk_cache_and_the_dump(project):
    assert project.simulate_amd(ADDS, DESPINA_DUMP="dump").stdout == "16.0\n"
    assert {".ll", ".hsaco"} <= {path.suffix for path in project.folder.glob("dump/*/*")}
    (entry,) = project.entries()
    before = entry.stat().st_ino
    assert project.simulate_amd(ADDS).stdout == "16.0\n" and entry.stat().st_ino == before


def test_dlpack_arrays(project):
    script = """
        import triton
        from kernels import add
        x, on_host = ones(), ones(device_type=11)
        print(add[(1,)](x, x, x, 8, 8).metadata.target.backend, x.stream, x.host.sum())
        print(add[(1,)](on_host, on_host, on_host, 8, 8).metadata.target.backend, on_host.stream)
        print(triton.runtime.driver.active.get_current_target().arch, triton.runtime.driver.get_active_gpus())
        try:
            add[(1,)](x, np.ones(8, "float32"), x, 8, 8)
        except ValueError as error:
            print(error)
    """
    assert project.simulate_amd(script).stdout.splitlines() == [
        "hip 0 16.0",
        "cpu None",
        "gfx942 ['amd']",
        "argument 'Y' of add() is on cpu, but 'X' is on hip:0",
    ]


def test_the_evaluator_copies_the_gpus_memory(project):
    assert project.simulate_amd(ADDS, TRITON_INTERPRET="1", DESPINA_UNPROVEN_INSTRUCTIONS="never").stdout == "16.0\n"


def test_pytorch_for_rocm(project):
    script = """
        torch = torch_for_rocm(stream=70)
        import triton, triton.language as tl
        from kernels import add

        class Tagged(torch.Tensor):
            pass

        x, other = ones(), ones()
        tensor = as_tensor(x)
        for first in (tensor, tensor.as_subclass(Tagged)):
            add[(1,)](first, other, first, 8, 8)
        assert x.host.sum() == 24 and other.stream == 70
        assert [line.split()[-1] for line in log() if line.startswith("launch")] == ["70", "70"]

        active = triton.runtime.driver.active
        assert active.get_current_target() == triton.backends.compiler.GPUTarget("hip", "gfx942", 64)
        assert {name for name, kind in triton.backends.backends.items() if kind.driver.is_active()} == {"amd", "cpu"}
        assert isinstance(active, triton.backends.amd.driver.HIPDriver) and active.get_current_stream() == 70
        assert active.get_active_torch_device() == torch.device("cuda", 0) and active.get_device_capability() == (9, 4)
        properties = active.utils.get_device_properties(0)
        assert properties["arch"] == "gfx942:sramecc+:xnack-" and properties["max_shared_mem"] == 65536
        assert properties["warpSize"] == 64 and properties["max_threads_per_sm"] == 2048

        signature = {"X": "*fp32", "Y": "*fp32", "Out": "*fp32", "n": "i32"}
        source = triton.compiler.ASTSource(add, signature, {"BLOCK": 8})
        triton.compile(source)[(1,)](tensor, tensor, tensor, 8)
        assert x.host.sum() == 48
        try:
            triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32)).n_regs
        except RuntimeError as error:
            print(error)
    """
    assert "compiled for sm_90, but there is only another vendor's GPU" in project.simulate_amd(script).stdout


@pytest.mark.parametrize("room", [-1, 0])
def test_autotuning_leaves_no_trace(project, room):
    script = f"""
        import triton
        from kernels import add
        set_conditions(largest_allocation={room})
        tuned = triton.autotune([triton.Config({{"BLOCK": size}}) for size in (64, 128)], key=["n"])(add)
        x = ones(64)
        tuned[(1,)](x, x, x, 64)
        print(x.host.sum(), len(tuned.configs_timings))
    """
    assert project.simulate_amd(script).stdout == "128.0 2\n"


def test_a_launch_is_explained(project):
    script = """
        import despina
        from kernels import add
        x = ones()
        with despina.explain() as report:
            add[(1,)](x, x, x, 8, 8)
        print(report, x.host.sum())
    """
    assert re.search(r"Simulated gfx942(?s:.*)\d+ registers(?s:.*) 16.0", project.simulate_amd(script).stdout)


def test_printing(project):
    script = """
        import triton, triton.language as tl

        @triton.jit
        def talk(N: tl.constexpr):
            tl.device_print("hello")
            tl.device_print("x", (tl.arange(0, N) - 1).to(tl.int8))

        talk[(1,)](2)
        set_conditions(is_capturing=True)
        try:
            talk[(1,)](2)
        except ValueError as error:
            print(error, flush=True)
        set_conditions()
        talk[(256,)](1024)
    """
    done = project.simulate_amd(script)
    lines = done.stdout.splitlines()
    assert sorted(lines[:3]) == ["pid (0, 0, 0) hello", "pid (0, 0, 0) idx (0) x: -1", "pid (0, 0, 0) idx (1) x: 0"]
    assert lines[3] == "talk() prints, so on AMD's GPUs a graph cannot capture it" and len(lines) == 4 + 2**18
    assert f"talk() printed {256 * 1025} lines, and all but {2**18} were dropped" in done.stderr


def test_a_failed_assertion_is_an_error(project):
    script = """
        import triton, triton.language as tl

        @triton.jit(debug=True)
        def insist(n):
            tl.device_print("checking")
            tl.device_assert(n > 5, "too few")

        insist[(1,)](9)
        insist[(1,)](3)
    """
    done = project.simulate_amd(script, status=1)
    assert done.stdout.count("checking") == 2 and re.search("RuntimeError: HIP failed .* insist: .*trap", done.stderr)


def test_what_cannot_be_done(project):
    assert "code for sm_80 is asked for" in project.simulate_amd(ADDS, TRITON_OVERRIDE_ARCH="sm80", status=1).stderr
    exporting = project.simulate_amd(ADDS, options=("--export", "out"), status=1)
    assert "cannot be exported to C for gfx942" in exporting.stderr
    asks = "import despina._native as native; native.device_properties(0, is_hip=True)"
    assert "cannot open AMD's HIP runtime" in project.script(asks, DESPINA_HIP_RUNTIME="missing.so", status=1).stderr
    assert "lacks hipInit: ROCm 6 or later" in project.script(asks, DESPINA_HIP_RUNTIME="libm.so.6", status=1).stderr


@pytest.fixture(scope="module")
def guarded(module_project, build):
    """Settings under which the GPU is guarded as a user's would be."""
    library, source = module_project.folder / "libamdhip64.so", Path(__file__).with_name("faulty_hip.c")
    simulator = ("-Wl,--no-as-needed", build / "libdespina_amd_simulator.so", f"-Wl,-rpath,{build}")
    module_project.run("cc", "-shared", "-fPIC", source, *simulator, "-o", library)
    return {"DESPINA_HIP_RUNTIME": str(library), "DESPINA_UNPROVEN_INSTRUCTIONS": "", "FAULT": "none"}


@pytest.mark.parametrize(
    ("fault", "problem"), [("is wrong", "in gelu, element 0 is .*, not "), ("aborts", "gelu was stopped: Aborted")]
)
def test_a_failed_self_test_refuses_launches(project, guarded, fault, problem):
    for now in (fault, "none"):
        refusal = project.simulate_amd(ADDS, **guarded | {"FAULT": now}, status=1).stderr
        assert re.search(
            f"on Simulated gfx942, .* failed their self-test, so kernels are not launched: {problem}", refusal
        )
        assert "`despina selftest` tries again" in refusal
    assert project.simulate_amd(ADDS, **guarded | {"DESPINA_UNPROVEN_INSTRUCTIONS": "always"}).stdout == "16.0\n"


def test_the_probe_gets_the_runtime_that_the_process_has_loaded(project, guarded):
    unnamed = '\n    del os.environ["DESPINA_HIP_RUNTIME"]' + ADDS
    assert "element 0 is" in project.simulate_amd(unnamed, **guarded | {"FAULT": "is wrong"}, status=1).stderr


def test_launches_are_refused_without_a_self_test(project, guarded):
    assert "is never" in project.simulate_amd(ADDS, DESPINA_UNPROVEN_INSTRUCTIONS="never", status=1).stderr
    refusal = project.simulate_amd(ADDS, **guarded | {"FAULT": "is interrupted"}, status=1).stderr
    assert "could not be tested" in refusal
    assert "failed their self-test" in project.simulate_amd(ADDS, **guarded | {"FAULT": "is wrong"}, status=1).stderr


def test_the_command_renews_the_verdict(project, build, guarded):
    command = (build / "bin/despina", "selftest", "--quick", "--device", "hip:0")
    assert "failed their self-test" in project.run(*command, **guarded | {"FAULT": "is wrong"}, status=1).stdout
    table = project.run(*command, **guarded).stdout
    assert "passed their self-test" in table and table.count("agrees") == 13 and table.count("v_mfma") == 8
    assert project.simulate_amd(ADDS, **guarded).stdout == "16.0\n"
