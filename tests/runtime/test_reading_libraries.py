"""The file reader on what libraries write. test_random_preambles.py compares it with Python at large."""

import importlib.util
import textwrap
from pathlib import Path

import pytest

import despina._stand_in

HEAD = "import triton\nimport triton.language as tl\n"
KERNEL = "\n@triton.jit\ndef k(X):\n    tl.store(X, N)\n"


@pytest.fixture
def read(project, build):
    def run(text, *options, file="kernel.py", status=0):
        project.write(file, HEAD + textwrap.dedent(text))
        done = project.run(build / "bin/despina", "compile", file, "-s", "*fp32", "-e", "ir", *options, status=status)
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    "text",
    [
        f"N = 77 if triton.__version__ == {despina._release.RELEASES[0]!r} else 0",
        "from triton import __version__\nN = 77 if tuple(map(int, __version__.split('.')[:2])) >= (3, 2) else 0",
        "major, minor = (int(part) for part in triton.__version__.split('.')[:2])\nN = 74 + major",
        "from packaging import version\nif version.parse(triton.__version__) < version.parse('3.10'):\n    N = 77",
        "from packaging.version import Version\nN = 77 if Version('3.6') == Version('3.6.0') else 0",
        "import packaging.version\nN = 74 + packaging.version.Version(triton.__version__).major",
        "def pairs():\n    return zip((7, 0), (11, 5))\nN = sum(a * b for a, b in pairs())",
        "def count(items):\n    return 77 if (1, 2) in items else 0\nN = count(enumerate((0, 2)))",
        "N = 77 if zip((), ()) else 0",
    ],
)
def test_a_value_is_that_of_python(read, text):
    assert "77" in read(text + KERNEL).split("store")[0].split("{", 1)[1]


@pytest.mark.parametrize(
    "text",
    [
        "def pairs():\n    return zip((1, 2), (3, 4))\nP = pairs()\nFIRST = list(P)\nN = len(list(P))",
        "def twice(items):\n    return len(list(items)) + len(list(items))\nN = twice(reversed((1, 2)))",
        "def ones():\n    return (1 for _ in range(3))\ndef f():\n    g = ones()\n    return sum(g) + sum(g)\nN = f()",
        "BOTH = (enumerate('ab'), 0)\nFIRST = list(BOTH[0])\nN = len(list(BOTH[0]))",
        "make = zip\nP = make((1,), (2,))\nFOUND = (1, 2) in P\nN = len(list(P))",
        "from packaging import version\nN = 1 if version.parse('3.6.0rc1') < version.parse('3.6') else 2",
    ],
)
def test_a_used_iterator_and_an_unusual_version_are_refused(read, text):
    assert "the value of `N` depends on running line" in read(text + KERNEL, status=1)


CHOSEN = """
    from elsewhere import is_recent
    {before}
    if is_recent("triton"):
        try:
            from triton.language.extra.libdevice import {first} as f
        except ModuleNotFoundError:
            from triton.language.extra.cuda.libdevice import {first} as f
    {otherwise}
    @triton.jit
    def k(X):
        tl.store(X, f(tl.load(X)))
"""


@pytest.mark.parametrize(
    ("before", "first", "otherwise", "status"),
    [
        ("", "atan", "else:\n        from triton.language.math import atan as f", 0),
        ("", "rsqrt", "else:\n        from triton.language.math import rsqrt as f", 0),
        ("", "atan", "else:\n        from triton.language.math import exp as f", 1),
        ("", "atan", "else:\n        from elsewhere import f", 1),
        ("from elsewhere import f", "atan", "", 1),
    ],
)
def test_imports_under_an_unknown_condition_must_agree(read, before, first, otherwise, status):
    output = read(CHOSEN.format(before=before, first=first, otherwise=otherwise), status=status)
    assert ("depends on running line" in output) == bool(status)


@pytest.mark.parametrize(
    "statement",
    [
        "k = triton.jit(work)",
        "k = triton.jit(work, debug=True)",
        "k = triton.jit(do_not_specialize=[0])(work)",
        "k = triton.autotune([triton.Config({})], key=[])(triton.jit(work))",
    ],
)
def test_jit_as_a_call(read, statement):
    helper = "def value(x=70):\n    return x\nN = value()\nvalue = triton.jit(value)\n"
    assert "77" in read(f"{helper}def work(X):\n    tl.store(X, value(N + 7))\n{statement}\n", "-k", "k")


def test_helpers_from_the_same_package(project, read):
    (project.folder / "library/ops").mkdir(parents=True)
    project.write("library/__init__.py", "from library.ops.kernel import k\nglobals()['k2'] = k\n")
    project.write("library/sizes.py", "SIZE = 70\n")
    project.write("library/ops/common.py", HEAD + "@triton.jit\ndef more(x):\n    return x + 7\n")
    text = "from library.ops.common import more\nfrom ..sizes import SIZE\n" + KERNEL.replace("N", "more(SIZE)")
    assert "77" in read(text, file="library/ops/kernel.py")


@pytest.mark.skipif(not importlib.util.find_spec("liger_kernel"), reason="liger-kernel is not installed")
def test_a_file_of_liger(project, build):
    file = Path(importlib.util.find_spec("liger_kernel").submodule_search_locations[0], "ops/geglu.py")
    options = ("-k", "_geglu_tanh_forward_kernel", "-s", "*fp32, *fp32, *fp32, i32, 100, 128", "-t", "sm_90")
    assert ".entry" in project.run(build / "bin/despina", "compile", file, *options).stdout


def test_builtins_are_found_in_the_modules_that_triton_defines_them_in(project, read):
    text = """
        from triton.language.extra.cuda.gdc import gdc_wait
        from triton.language.extra.cuda.utils import num_warps
        from triton.language.extra.hip.utils import num_threads
        @triton.jit
        def k(X):
            gdc_wait()
            tl.extra.cuda.gdc.gdc_launch_dependents()
            tl.static_assert(num_warps() == tl.extra.hip.num_warps() == 4 and num_threads() == 128)
            tl.store(X, 77.0)
    """
    assert "77" in read(text)
    project.script("import kernel, numpy\nx = numpy.zeros(1, 'float32')\nkernel.k[(1,)](x)\nassert x == 77")
