"""Which grids an export translates. One that only happens to match the arguments must become a parameter."""

import runpy
import textwrap

import pytest

from despina import _native
from despina._export.functions import functions_of
from despina._export.recorder import Recorder

HEAD = """
import functools, math, numpy, despina as triton, despina.language as tl
TILE = 32

@triton.jit
def kernel(X, m, n, B: tl.constexpr):
    pass

def blocks(size, block):
    return -(-size // block)

def main(x, m, n, spare):
"""


def grid_of(tmp_path, body):
    """A Python expression in `m` and `n`, or why there is none."""
    path = tmp_path / "program.py"
    path.write_text(HEAD + textwrap.indent(body, "    ") + "\nmain(numpy.ones((100, 70)), 100, 70, 100)\n")
    recorder = Recorder([])
    _native.record_launches(recorder)
    try:
        runpy.run_path(str(path))
    finally:
        _native.record_launches(None)
    (function,) = functions_of(recorder.records, "test")
    return function.why_no_formula or ", ".join(axis.in_c({"m": "m", "n": "n"}) for axis in function.records[0].grid)


@pytest.mark.parametrize(
    "body",
    [
        "kernel[(triton.cdiv(m, 32), n)](x, m, n, 32)",
        "kernel[triton.cdiv(m, TILE), n](x, n=n, m=m, B=1)",
        "kernel[lambda meta: (blocks(m, meta['B']), meta['n'])](x, m, n, B=32)",
        "def grid(meta):\n    return math.ceil(m / meta['B']), n\nkernel[grid](x, m, n, B=32)",
        "rows = (m + 31) // 32\ngrid = (rows, n)\nfor _ in range(2):\n    kernel[grid](x, m, n, B=32)",
        "rows = triton.cdiv(m, 32)\nkernel[lambda _: (rows, n)](x, m, n, B=32)",
        "kernel[(triton.cdiv(x.shape[0], 32), n)](x, x.shape[0], n, 32)",
        "c = {'B': 32}\nkernel[(triton.cdiv(m, c['B']), n)](*[x], m, n, **c)",
        "kernel.run(x, m, n, 32, grid=(triton.cdiv(m, 32), n), warmup=False)",
        "run = kernel.run\nkernel.run = lambda *a, **k: run(*a, **k)\nkernel[(triton.cdiv(m, 32), n)](x, m, n, 32)",
        "m, n = n, m\nkernel[(triton.cdiv(n, 32), m)](x, n, m, 32)",
        "kernel[(min(triton.cdiv(m, 32), triton.next_power_of_2(m)), n if n > 0 else 0)](x, m, n, 32)",
    ],
)
def test_a_formula_holds_for_other_arguments(tmp_path, body):
    scope = {
        f"despina_{name}": getattr(int, f"__{name}__") for name in ("add", "sub", "floordiv", "lshift", "lt", "gt")
    }
    scope |= {"despina_select": lambda holds, a, b: a if holds else b, "despina_bit_length": int.bit_length}
    assert eval(grid_of(tmp_path, body), scope | {"m": 1000, "n": 3}) == (32, 3, 1)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("kernel[(4,)](x, m, n, 32)", "does not come from the arguments"),
        ("kernel[(m, 2)](x, m, n, 32)", "does not come from the arguments"),
        ("kernel[(spare,)](x, m, n, 32)", "`spare`"),
        ("kernel[(x.shape[0],)](x, m, n, 32)", "`x.shape[0]`"),
        ("heads = 3\nkernel[(m * heads,)](x, m, n, 32)", "`heads`"),
        ("kernel[(m,)](x, m, m, 32)", "passed as both `m` and `n`"),
        ("kernel[(m * triton.cdiv(70, 32),)](x, m, 70, 32)", "70 may stand for an argument"),
        ("grid = (m,)\nm = spare\nkernel[grid](x, m, n, 32)", "`m`"),
        ("grid = (m,)\nif spare > 1:\n    grid = (spare,)\nkernel[grid](x, m, n, 32)", "`grid`"),
        ("grid = (m,)\nfor _ in range(1):\n    kernel[grid](x, m, n, 32)\n    m += 1", "`m`"),
        ("kernel[lambda meta, k=spare: (k,)](x, m, n, 32)", "`k`"),
        ("kernel[functools.partial(lambda k, meta: (k,), m)](x, m, n, 32)", "not a plain function"),
        ("kernel[(int(math.sqrt(m)),)](x, m, n, 32)", "plain arithmetic"),
        ("kernel[(m,)](x, m, n, 32)\nkernel[(n,)](x, m, n, 32)", "different ways"),
        ("launch = kernel[(m,)]\nlaunch(x, m, n, 32)", "source of the launch is not known"),
    ],
)
def test_any_other_becomes_a_parameter(tmp_path, body, reason):
    assert reason in grid_of(tmp_path, body)


def test_what_gave_a_size_is_not_done_again(tmp_path):
    log = tmp_path / "log"
    body = f"def count():\n    return open({str(log)!r}, 'a').write('x')\nk = count()\nkernel[(m * k,)](x, m, n, 32)"
    assert "`k`" in grid_of(tmp_path, body) and log.read_text() == "x"
