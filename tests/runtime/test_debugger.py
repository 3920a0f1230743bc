"""`print` and `breakpoint()` under TRITON_INTERPRET."""

import re

SCRIPT = """
import pdb
import numpy as np
import triton
import triton.language as tl

@triton.jit
def double(X, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + i, mask=i < n, other=-1)
    pair = (x.to(tl.bfloat16), i[:, None] < n)
    print("first", tl.sum(x))
    {stop}
    tl.store(X + i, 2 * x, mask=i < n)

x = np.arange(6, dtype="f4")
double[(2,)](x, 6, BLOCK=4)
print("result", x.tolist())
"""
COMMANDS = ["p x.tolist(), int(n), BLOCK", "c", "p pair[0].tolist(), pair[1].shape, pair[1].dtype.name", "c"]


def debug(project, stop, commands, **options):
    typing = f"import io, sys; sys.stdin = io.StringIO({chr(10).join(commands)!r})"
    return project.script(typing + SCRIPT.format(stop=stop), **options)


def test_a_breakpoint_shows_each_programs_variables(project):
    shown = debug(project, "breakpoint()", COMMANDS, TRITON_INTERPRET="1").stdout
    assert len(re.findall(r"script\.py\(13\)kernel\(\)\n-> breakpoint\(\)", shown)) == 2
    assert "([0.0, 1.0, 2.0, 3.0], 6, 4)" in shown
    assert "([4.0, 5.0, -1.0, -1.0], (4, 1), 'bool')" in shown
    assert "pid (1, 0, 0) idx () first: 7.000000" in shown
    assert "result [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]" in shown


def test_quitting_pdb_ends_the_launch(project):
    done = debug(project, "pdb.set_trace()", ["q", "y"], TRITON_INTERPRET="1", status=1)
    assert "-> pdb.set_trace()" in done.stdout
    assert "pid (1, 0, 0)" not in done.stdout


def test_the_command_line_turns_checking_on(project):
    project.write("script.py", SCRIPT.format(stop="tl.store(X + i, x)"))
    assert "script.py:13:5: out of bounds" in project.despina("--check", "script.py", status=1).stderr
