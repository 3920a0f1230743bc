"""What DESPINA_CHECK reports, and what it lets pass."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import despina

PRELUDE = "import numpy as np\nimport triton\nimport triton.language as tl\n"


@pytest.fixture
def check(tmp_path):
    """Runs `body` as a kernel of two programs, on X = 0 .. 9 and Y = ten zeros. Gives what it reports."""

    def run(body):
        kernel = "@triton.jit\ndef kernel(X, Y):\n    pid, i = tl.program_id(0), tl.arange(0, 8)\n"
        launch = "x, y = np.arange(10, dtype='i4'), np.zeros(10, dtype='i4')\nkernel[(2,)](x, y)\n"
        script = tmp_path / "script.py"
        script.write_text(PRELUDE + kernel + textwrap.indent(textwrap.dedent(body), "    ") + "\n" + launch)
        environment = {**os.environ, "PYTHONPATH": str(Path(despina.__file__).parents[1])}
        command = [sys.executable, "-m", "despina", "--check", script]
        done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert (done.returncode == 0) == (done.stderr == "")
        return done.stderr

    return run


@pytest.mark.parametrize(
    ("body", "report"),
    [
        (
            "tl.store(Y + pid * 8 + i, 1)",
            "script.py:7:5: out of bounds: lane (2) of program (1, 0, 0) writes Y[10], but its storage holds 10 elements",
        ),
        ("tl.store(Y + pid, tl.load(X - 1))", "out of bounds: program (0, 0, 0) reads X[-1]"),
        ("tl.atomic_add(tl.where(pid == 0, X, Y) + 9 + pid, 1)", "program (1, 0, 0) updates Y[10]"),
        ("tl.store(Y, pid)", "data race: program (1, 0, 0) writes Y[0], which program (0, 0, 0) sets to another value"),
        ("tl.store(Y, tl.load(Y) + 1)", "program (1, 0, 0) reads Y[0], which program (0, 0, 0) writes"),
        ("tl.store(X + pid, tl.load(X + 1) + 5)", "program (1, 0, 0) writes X[1], which program (0, 0, 0) reads"),
        ("tl.assume(pid < 1)", "the assumption is false in program (1, 0, 0)"),
        ("tl.store(Y + tl.multiple_of(pid * 2, 4), 1)", "tl.multiple_of promises 4, but program (1, 0, 0) holds 2"),
        ("tl.store(Y + tl.max_contiguous(i % 6, 8), 1)", "tl.max_contiguous promises 8, but lane (6)"),
        ("tl.store(Y + i, 6 // tl.load(X + i) + 1)", "integer division by zero"),
    ],
)
def test_reports(check, body, report):
    assert report in check(body)


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(Y + pid * 8 + i, tl.load(X + 1000 + i - 1000), mask=pid * 8 + i < 10)",
        "tl.store(Y + i, 7)",
        "tl.store(Y + i, 6 // tl.load(X + i), mask=i > 0)",
        "tl.store(Y + i, tl.where(i > 0, 6 % tl.load(X + i), 0))",
        "tl.store(Y + tl.max_contiguous(tl.multiple_of(i, 8), 8), 1)",
        """
        while tl.atomic_cas(Y, 0, 1) == 1:
            pass
        tl.store(X, tl.load(X) + 1)
        tl.atomic_xchg(Y, 0)
        """,
    ],
)
def test_lets_pass(check, body):
    assert check(body) == ""
