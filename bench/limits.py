"""Times the refusal of kernels that are past a limit, and how compile time grows with a kernel's length.

python limits.py build/release/bin/despina
"""

import os
import resource
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

HEAD = """\
import triton
import triton.language as tl

def forever(n):
    return forever(n)

@triton.jit
def kernel(X, Y, n):
    i = tl.arange(0, 128)
    x = tl.load(X + i)
"""


def unrolled(count: int, body: str) -> str:
    return f"for j in tl.static_range({count}):\n" + textwrap.indent(body, "    ")


# The body, the target, and the words that name the limit.
PAST_A_LIMIT = {
    "source size": ("# padding\n" * 900_000, "cpu", "8 MiB"),
    "nesting": ("x = " + "(" * 10_000 + "x" + ")" * 10_000, "cpu", "limit of 200"),
    "one expression": ("x = x" + " + x" * 100_000, "cpu", "nest"),
    "recursion": ("forever(n)", "cpu", "limit of 1000"),
    "one unrolled loop": (unrolled(10**12, "pass"), "cpu", "at most 65536 iterations"),
    "operations": (unrolled(60_000, "x = x * x + j"), "cpu", "100000 operations"),
    "steps": (unrolled(60_000, unrolled(60_000, "pass")), "cpu", "3000000 steps"),
    "variables": ("".join(f"v{j} = x\n" for j in range(50_000)), "cpu", "at most 4096 variables"),
    "variables in branches": ("".join(f"v{j} = x\nif n > {j}: x += 1\n" for j in range(4000)), "cpu", "3000000 steps"),
    "accesses": (unrolled(5000, "tl.store(Y + j, 0)"), "cpu", "limit of 4096 accesses"),
    "tile size": ("tl.zeros((2**20, 2**20), tl.int8)", "cpu", "1048576 elements"),
    "tile on a GPU": ("tl.store(Y + tl.arange(0, 2**20), 0)", "sm_90", "too large for 4 warps"),
    "integer size": ("big: tl.constexpr = 9**9**9", "cpu", "250 bits"),
    "string size": ("'a' * 10**11", "cpu", "limit of 65536"),
    "CPU code": (unrolled(3000, "tl.store(Y + j * n + i, x, i < n)"), "cpu", "100000 instructions"),
    "GPU code": (
        "y = tl.load(X + tl.arange(0, 2**17))\n" + unrolled(1000, "y = y * y + j") + "\nx += tl.sum(y)",
        "sm_90",
        "300000 instructions",
    ),
}

# Three of these make about as much as a layer norm or an attention kernel has.
STAGE = """\
y = tl.load(X + j * n + i, mask=i < n, other=0.0)
for k in range(n):
    y += tl.load(X + k * n + i, mask=i < n) * x
e = tl.exp(y - tl.max(y))
x = e / tl.sum(e)
if n > j:
    tl.store(Y + j * n + i, x, mask=i < n)"""


class Outcome(NamedTuple):
    status: int
    message: str
    seconds: float
    megabytes: int


def compile_body(program: str | Path, body: str, target: str) -> Outcome:
    """For a GPU, as far as PTX."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.py")
        path.write_text(HEAD + textwrap.indent(body + "\ntl.store(Y + i, x)\n", "    "))
        form = "c" if target == "cpu" else "ptx"
        command = [program, "compile", path, "-s", "*fp32:16, *fp32:16, i32", "-t", target, "-e", form]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            resource.prlimit(process.pid, resource.RLIMIT_CPU, (60, 60))
            message = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
    return Outcome(os.waitstatus_to_exitcode(status), message, usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10)


def main(program: str) -> None:
    for name, (body, target, words) in PAST_A_LIMIT.items():
        outcome = compile_body(program, body, target)
        assert outcome.status == 1 and words in outcome.message, (name, outcome.message[:300])
        print(f"{name:22} refused in {outcome.seconds:5.2f} s and {outcome.megabytes:4} MB")
    for target in ("sm_90", "cpu"):
        times = [
            min(compile_body(program, unrolled(stages, STAGE), target).seconds for _ in range(3))
            for stages in (0, 3, 30)
        ]
        print(f"{target:6} an empty kernel, a usual one, and ten times that:", *(f"{t * 1e3:.0f} ms" for t in times))


if __name__ == "__main__":
    main(sys.argv[1])
