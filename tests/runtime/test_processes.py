"""Despina in a process that lives long, forks, is interrupted, and ends."""

import gc
import sys
import weakref

import numpy as np
import pytest

import despina
import despina.language as tl

ENDING = """
import atexit, pickle, sys, numpy, despina, despina.language as tl

@despina.jit
def fill(X):
    tl.store(X, VALUE)

class State:
    def __del__(self):
        print("finalized")

VALUE, state, log = 1, State(), open("log.txt", "w")
fill[(1,)](numpy.zeros(1))
log.write("result")
atexit.register(lambda: print(len(pickle.dumps(state)), sys.argv, sys.path[0]))
print([(name, repr(globals()[name])[:24]) for name in sorted(globals()) if name.startswith("__")])
"""


@pytest.mark.parametrize(
    ("program", "end", "status"),
    [
        (["script.py"], "", 0),
        (["script.py"], "sys.exit(3)", 3),
        (["script.py"], "raise KeyboardInterrupt", -2),
        (["-m", "script"], "1 / 0", 1),
        (["-c", ENDING], "", 0),
        (["."], "", 0),
    ],
    ids=["script", "exit", "interrupt", "module", "code", "folder"],
)
def test_a_program_ends_as_under_python(project, program, end, status):
    for name in ("script.py", "__main__.py"):
        project.write(name, ENDING + end)
    outputs = []
    for runner in ([], ["-m", "despina"]):
        outputs.append(project.run(sys.executable, *runner, *program, "-x", status=status).stdout)
        assert (project.folder / "log.txt").read_text() == "result"
    assert outputs[0] == outputs[1] and "finalized" in outputs[0]


def test_ctrl_c_reaches_a_program_on_another_thread(project):
    script = """
        import os, signal, threading, numpy, triton, triton.language as tl

        @triton.jit
        def spin(Flags):
            while tl.load(Flags + tl.program_id(0), volatile=True) == 0:
                pass

        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.alarm(60)
        spin[(2,)](numpy.ones(2))
        flags = numpy.zeros(2)
        for first in (0, 1):  # one of the two is the calling thread's
            flags[:] = 0
            threading.Timer(0.1, flags.put, (first, 1)).start()
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                spin[(2,)](flags)
            except KeyboardInterrupt:
                print("interrupted")
    """
    assert project.script(script, OMP_NUM_THREADS="2").stdout == "interrupted\n" * 2


def test_a_fork_while_another_thread_compiles_and_tunes(project):
    script = """
        import os, signal, threading, time, numpy, triton, triton.language as tl
        parent, started, forked = os.getpid(), threading.Event(), threading.Event()

        def pause():
            started.set()
            if os.getpid() == parent:
                forked.wait()
            return 1

        @triton.autotune([triton.Config({"BLOCK": b}) for b in (8, 16)], [], rep=0.1)
        @triton.jit
        def bump(X, BLOCK: tl.constexpr):
            for j in tl.static_range(20):
                tl.store(X + j + tl.arange(0, BLOCK) * 20, tl.load(X + j) + pause())

        threading.Thread(target=lambda: bump[(1,)](numpy.zeros(400))).start()
        started.wait()
        for _ in range(3):  # first within the front end, then wherever the thread has got to
            if os.fork() == 0:
                signal.alarm(60)
                x = numpy.zeros(400)
                bump[(1,)](x)
                os._exit(int(x[0]))
            forked.set()
            time.sleep(0.03)
        print([os.waitstatus_to_exitcode(os.wait()[1]) for _ in range(3)])
    """
    assert project.script(script).stdout == "[1, 1, 1]\n"


SILENT_PROC = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
FILE* fopen(const char* path, const char* mode) {
  static char zeros[] = "1 (python) R 0 0 0 0 0 0 0 0";
  if (strcmp(path, "/proc/self/stat") == 0) return fmemopen(zeros, sizeof zeros, "r");
  return ((FILE* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
"""


@pytest.mark.parametrize("first", ["import despina._native", ""], ids=["loaded before", "loaded after"])
def test_a_fork_after_openmp_where_proc_tells_nothing(project, first):
    project.run("cc", "-shared", "-fPIC", project.write("silent.c", SILENT_PROC), "-o", "silent.so")
    script = f"""
        import ctypes, os, signal, numpy, despina
        {first}
        openmp = ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)
        openmp.GOMP_parallel(openmp.omp_get_thread_num, None, 0, 0)
        if os.fork() == 0:
            signal.alarm(30)
            despina.install()
            from kernels import add
            x = numpy.ones(64)
            add[(8,)](x, x, x, 64, 8)
            os._exit(int(x.sum()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    done = project.run(
        sys.executable, project.write("script.py", script), LD_PRELOAD="./silent.so", OMP_NUM_THREADS="2"
    )
    assert done.stdout == "128\n"


def define():
    @despina.jit
    def helper(x):
        return x + step

    @despina.autotune([despina.Config({"BLOCK": size}) for size in (1, 2)], [], rep=0.1)
    @despina.jit
    def kernel(X, FN: tl.constexpr, BLOCK: tl.constexpr, DEFAULT: tl.constexpr = helper):
        tl.store(X, DEFAULT(FN(helper(tl.load(X)))))

    step = 1
    helper.user = kernel
    return kernel, helper


def test_a_kernel_that_nobody_holds_is_freed():
    (kernel, helper), x = define(), np.zeros(1)
    compiled, watch = kernel[(1,)](x, helper), weakref.ref(kernel.fn)
    del kernel, helper
    gc.collect()
    compiled[(1,)](x)
    assert x[0] == 6 and "llvm" in compiled.asm
    del compiled
    gc.collect()
    assert watch() is None


def test_a_kernel_that_is_defined_again_is_loaded_on_a_gpu_once(project):
    script = """
        import triton
        from kernels import add
        x = ones()
        for _ in range(3):
            triton.jit(add.fn)[(1,)](x, x, x, 8, 8)
        print(log().count("load"), x.host[0])
    """
    assert project.simulate(script).stdout == "1 8.0\n"


@pytest.mark.parametrize("setup", ["", "import faulthandler; faulthandler.enable()"])
@pytest.mark.parametrize(
    ("crash", "is_named"), [("add[(64,)](x, x, x, 2**30, 2**14)", True), ("ctypes.string_at(8)", False)]
)
def test_a_crash_names_the_kernel_only_if_it_is_in_one(project, setup, crash, is_named):
    script = f"""
        import ctypes, mmap, numpy
        from kernels import add
        {setup}
        pages = mmap.mmap(-1, 2**24)
        x = numpy.frombuffer(pages, "float32")
        add[(1,)](x, x, x, 8, 8)
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(x.ctypes.data), ctypes.c_size_t(2**24), 0)
        {crash}
    """
    report = project.script(script, status=-11).stderr
    assert ("the kernel add() touched memory that is not there" in report) == is_named
    assert ("Fatal Python error" in report) == bool(setup)
