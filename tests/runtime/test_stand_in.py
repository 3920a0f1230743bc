"""`python -m despina` and `despina.install()`."""

import importlib.util
import sys

import pytest

import despina

IS_DESPINA = "import triton; print(triton.jit.__module__.split('.')[0])"


def test_a_script_runs_as_python_would_run_it(project):
    project.write(
        "script.py", "import sys, kernels\nprint(__name__, sys.argv[1:], type(kernels.add).__module__)\nsys.exit(3)"
    )
    for program in (["script.py"], ["-m", "script"]):
        assert (
            project.despina(*program, "-x", "--help", status=3).stdout
            == "__main__ ['-x', '--help'] despina.runtime.jit\n"
        )


def test_a_traceback_starts_in_the_users_program(project):
    result = project.script("raise KeyError('mine')", status=1)
    assert result.stderr.count("File ") == 1 and result.stderr.endswith("KeyError: 'mine'\n")


@pytest.mark.parametrize(
    ("arguments", "message"), [([], "no program"), (["gone.py"], "cannot find gone.py"), (["--fast"], "unknown option")]
)
def test_a_bad_command_line(project, arguments, message):
    assert message in project.despina(*arguments, status=2).stderr


def test_triton_is_despina_module_for_module(project):
    project.script(f"""
        import importlib.metadata, importlib.util
        import despina, triton, triton.language.extra.cuda.libdevice
        from triton.runtime.driver import driver
        from triton.runtime.jit import JITFunction
        from triton.tools.tensor_descriptor import TensorDescriptor
        assert JITFunction is triton.JITFunction is despina.JITFunction and triton.language is despina.language
        assert triton.runtime.driver is driver
        assert triton.__version__ == importlib.metadata.version("triton") == "3.6.0"
        assert despina.__version__ == {despina.__version__!r} and despina.language.__name__ == "despina.language"
        try:
            import triton.profiler
        except ModuleNotFoundError as error:
            assert "Despina stands in" in str(error)
        else:
            raise AssertionError("a real Triton leaked in")
    """)


def test_looking_for_a_missing_module_finds_none(project):
    project.script("""
        from importlib.util import find_spec
        for name in ("profiler", "backends.ascend", "language.extra.tlx", "experimental.gluon"):
            assert find_spec(f"triton.{name}") is None
        assert find_spec("triton.tools.mxfp") and find_spec("triton.language.extra.cuda.gdc")
    """)


def test_gluon_is_absent_to_all_but_an_import_with_no_fallback(project):
    project.write(
        "everywhere.py",
        """
        import importlib.util
        if importlib.util.find_spec("triton"):
            from triton.experimental import gluon
            from triton.experimental.gluon import language as gl
        """,
    )
    project.write("layouts.py", "from everywhere import gl\nROWS = gl.BlockedLayout([1], [32], [4], [0])")
    project.write("defining.py", "from triton.experimental import gluon\n@gluon.jit\ndef kernel(): pass")
    project.script("""
        import importlib, importlib.util, sys

        def check_absence():
            assert importlib.util.find_spec("triton.experimental.gluon") is None
            assert not [name for name in sys.modules if "gluon" in name]
            try:
                from triton.experimental import gluon
            except ModuleNotFoundError:
                pass
            else:
                raise AssertionError("a test for Gluon passed")

        check_absence()
        import everywhere
        check_absence()
        for name in ("layouts", "defining", "triton.experimental.gluon.language.nvidia"):
            try:
                importlib.import_module(name)
            except ModuleNotFoundError as error:
                assert "Despina stands in" in str(error) and error.name == "triton.experimental.gluon"
            else:
                raise AssertionError(name)
            check_absence()
    """)


@pytest.mark.parametrize(
    ("installed", "chosen", "expected"),
    [
        ("3.5.1", "", "3.6.0 fp32"),
        ("3.10.0+git1", "", "3.7.1 fp16"),
        ("3.6.0", "3.7", "3.7.1 fp16"),
        ("3.9.0", "3.6.0", "3.6.0 fp32"),
    ],
)
def test_the_version_that_is_reported_is_the_one_that_is_followed(project, installed, chosen, expected):
    (project.folder / "triton").mkdir()
    project.write("triton/__init__.py", f"__version__ = '{installed}'\nraise ImportError")
    script = """
        import importlib.metadata, numpy, triton, triton.language as tl

        @triton.jit
        def scale(is_large):
            if is_large:
                return 2.0
            return 0.5

        @triton.jit
        def kernel(X):
            tl.static_print(triton.__version__, (tl.load(X) * scale(True)).dtype)
            tl.store(X, scale(tl.load(X) > 3))

        kernel[(1,)](x := numpy.ones(1, "float16"))
        assert x == 0.5 and importlib.metadata.version("triton") == triton.__version__
    """
    assert project.script(script, DESPINA_TRITON_VERSION=chosen).stdout.strip() == expected


def test_a_version_that_is_not_implemented_is_refused(project):
    done = project.despina("-c", "import triton", DESPINA_TRITON_VERSION="3.9", status=1)
    assert "DESPINA_TRITON_VERSION is '3.9', but must be 3.6.0 or 3.7.1" in done.stderr


def test_a_kernel_given_on_the_command_line(project):
    text = (
        project.folder / "kernels.py"
    ).read_text() + "import numpy\nx = numpy.ones(4)\nadd[(1,)](x, x, x, 4, 4)\nprint(x)"
    assert project.despina("-c", text).stdout == "[2. 2. 2. 2.]\n"


def test_child_processes_get_despina_and_their_own_sitecustomize(project):
    project.write("sitecustomize.py", "print('customised')")
    script = f"""
        import os, subprocess, sys
        os.environ["PYTHONPATH"] += os.pathsep + os.getcwd()
        subprocess.run([sys.executable, "-c", {IS_DESPINA!r}])
    """
    assert project.script(script).stdout == "customised\ndespina\n"


def test_only_install_takes_over_the_name(project):
    assert project.run(sys.executable, "-c", f"import despina; despina.install(); {IS_DESPINA}").stdout == "despina\n"
    if importlib.util.find_spec("triton"):
        assert project.run(sys.executable, "-c", f"import despina; {IS_DESPINA}").stdout == "triton\n"


def test_importing_loads_nothing_heavy(project):
    code = "import sys, despina; print({'torch', 'numpy', 'concurrent.futures'} & sys.modules.keys())"
    assert project.run(sys.executable, "-c", code).stdout == "set()\n"


def test_a_pool_of_threads_is_not_imported_until_a_search_needs_it(project):
    code = "import sys, despina; despina.jit; print('concurrent.futures' in sys.modules)"
    assert project.run(sys.executable, "-c", code).stdout == "False\n"


def test_settings_are_read_when_a_kernel_is_defined(project):
    script = """
        import os, numpy, triton
        os.environ["TRITON_INTERPRET"] = "1"
        from kernels import add
        x = numpy.ones(4)
        print(sorted(add[(1,)](x, x, x, 4, 4).asm), x, triton.knobs.runtime.interpret)
    """
    assert project.script(script).stdout == "['ir'] [2. 2. 2. 2.] True\n"
    assert "TRITON_OVERRIDE_ARCH is 'fast'" in project.script(script, status=1, TRITON_OVERRIDE_ARCH="fast").stderr


@pytest.mark.parametrize("delay", [0.005, 0.3], ids=["compiling", "running"])
def test_a_program_can_exit_while_daemon_threads_launch(project, delay):
    script = f"""
        import threading, time, numpy
        from kernels import add

        def work(programs):
            x = numpy.zeros(1024)
            while True:
                add[(programs,)](x, x, x, 1024, 1024)

        for programs in (1, 64, 2**31 - 1):
            threading.Thread(target=work, args=[programs], daemon=True).start()
        time.sleep({delay})
    """
    assert project.script(script).stderr == ""


def test_a_program_can_exit_while_a_daemon_thread_tunes(project):
    script = """
        import threading, numpy, triton
        from kernels import add
        started, x = threading.Event(), numpy.zeros(8)
        configs = [triton.Config({"BLOCK": size}) for size in (8, 16)]

        def work():
            while True:
                triton.autotune(configs, [], pre_hook=lambda *_, **__: started.set())(add)[(1,)](x, x, x, 8)

        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    assert project.script(script, TRITON_CACHE_AUTOTUNING="0").stderr == ""


def test_pytorch_still_works(project, tmp_path):
    script = """
        import torch
        from kernels import add

        def doubled(x):
            out = torch.empty_like(x)
            add[(x.numel() // 1024,)](x, x, out, x.numel(), 1024)
            return out

        class Double(torch.autograd.Function):
            forward = backward = staticmethod(lambda context, x: doubled(x.contiguous()))

        class Data(torch.utils.data.Dataset):
            __len__ = lambda self: 2
            __getitem__ = lambda self, i: doubled(torch.full((1 << 20,), float(i))).mean()

        if __name__ == "__main__":
            weight = torch.nn.Parameter(torch.ones(1 << 20))
            Double.apply(weight).sum().backward()
            torch.optim.SGD([weight], lr=0.25).step()
            print(weight.mean().item())
            for method in ("fork", "spawn"):
                loader = torch.utils.data.DataLoader(Data(), num_workers=1, multiprocessing_context=method)
                print([x.item() for x in loader])
            print(torch.compile(lambda x: doubled(x + 1) * 3)(torch.ones(1024)).mean().item())
    """
    assert (
        project.script(script, TORCHINDUCTOR_CACHE_DIR=str(tmp_path / "inductor")).stdout
        == "0.5\n[0.0, 2.0]\n[0.0, 2.0]\n12.0\n"
    )


def test_two_ranks_under_torchrun_share_a_cache(project):
    script = project.write(
        "ranks.py",
        """
        import torch, torch.distributed as distributed
        from kernels import add
        distributed.init_process_group("gloo")
        x = torch.full((8,), distributed.get_rank() + 1.0)
        add[(1,)](x, x, x, 8, 8)
        distributed.all_reduce(x)
        assert x.tolist() == [6] * 8
        distributed.destroy_process_group()
        """,
    )
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    project.despina("-m", "torch.distributed.run", "--nproc-per-node=2", *local, script, GLOO_SOCKET_IFNAME="lo")
    assert len(project.entries()) == 1
