"""What DESPINA_CHECK reports, and what it lets pass."""

import mmap
import textwrap

import numpy as np
import pytest
import torch
from snippets import define

import despina


@pytest.fixture(autouse=True)
def _checking(monkeypatch):
    monkeypatch.setenv("DESPINA_CHECK", "1")


def kernel_of(body, parameters="X, Y", **names):
    """Its body starts on line 3."""
    start = f"def kernel({parameters}):\n    pid, i = tl.program_id(0), tl.arange(0, 8)\n"
    return define(start + textwrap.indent(textwrap.dedent(body).strip(), "    ") + "\n", "kernel", **names)


def run(body, device="cpu", **names):
    """Two programs, on X = 0 .. 9 and Y = ten zeros."""
    x, y = torch.arange(10, dtype=torch.int32, device=device), torch.zeros(10, dtype=torch.int32, device=device)
    kernel_of(body, **names)[(2,)](x, y)
    return y.tolist()


OVERRUN = "3:5: out of bounds: lane (2) of program (1, 0, 0) writes Y[10], but its storage holds 10 elements"
MISTAKES = {
    "out-of-bounds": {
        "tl.store(Y + pid * 8 + i, 1)": OVERRUN,
        "tl.store(Y + pid, tl.load(X - 1))": "out of bounds: program (0, 0, 0) reads X[-1]",
        "tl.load(X + 10)": "reads X[10]",
        "tl.atomic_add(tl.where(pid == 0, X, Y) + 9 + pid, 1)": "program (1, 0, 0) updates Y[10]",
        "for _ in range(3):\n    tl.store(Y, 0)\n    Y += 5": "writes Y[10]",
        "tl.store(tl.make_block_ptr(Y, [10], [1], [pid * 8], [8]), i)": "writes Y[10]",
    },
    "data-race": {
        "tl.store(Y, pid)": "data race: program (1, 0, 0) writes Y[0], which program (0, 0, 0) sets to another value",
        "tl.store(Y, tl.load(Y) + 1)": "program (1, 0, 0) reads Y[0], which program (0, 0, 0) writes",
        "tl.store(X + pid, tl.load(X + 1) + 5)": "program (1, 0, 0) writes X[1], which program (0, 0, 0) reads",
        "tl.store(Y, 0, pid == 0)\ntl.atomic_add(Y, 1)": "(1, 0, 0) updates Y[0], which program (0, 0, 0) writes",
    },
    "colliding-lanes": {
        "tl.store(Y + i // 2, i)": "lane (1) of program (0, 0, 0) writes Y[0], which lane (0) of program",
        "tl.store(Y + i * 3 % 7, i)": "lane (7) of program (0, 0, 0) writes Y[0], which lane (0)",
    },
    "assertion-failed": {
        "tl.device_assert(i < 7, 'too long')": "too long",
        "assert pid == 0, 'not the first'": "not the first",
    },
    "false-promise": {
        "tl.assume(pid < 1)": "the assumption is false in program (1, 0, 0)",
        "j = pid * 2; tl.max_contiguous(tl.multiple_of(j, 4), 1); tl.store(Y + j, 1)": "tl.multiple_of promises 4",
        "tl.store(Y + tl.multiple_of(pid * 2, 4), 1)": "tl.multiple_of promises 4, but program (1, 0, 0) holds 2",
        "tl.store(Y + tl.max_contiguous(i % 6, 8), 1)": "tl.max_contiguous promises 8, but lane (6)",
        "tl.store(Y + i, tl.max_constancy(i // 2, 4))": "tl.max_constancy promises 4, but lane (2)",
    },
    "division-by-zero": {
        "tl.store(Y + i, 6 // tl.load(X + i) + 1)": "3:21: integer division by zero",
        "s = i\nfor _ in range(2):\n    s += 6 % i\ntl.store(Y + i, s)": "lane (0) of program (0, 0, 0) uses the",
        "if 6 // pid == 1:\n    tl.store(Y, 1)": "integer division by zero",
    },
}


@pytest.mark.parametrize(
    ("name", "body", "report"), [(name, *case) for name, cases in MISTAKES.items() for case in cases.items()]
)
def test_reports(name, body, report):
    with pytest.raises(RuntimeError) as raised:
        run(body)
    assert report in str(raised.value)
    assert raised.value.diagnostic == name


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ("tl.store(Y + pid * 8 + i, tl.load(X + 1000 + i - 1000), mask=pid * 8 + i < 10)", [0, 1, 2]),
        ("tl.store(Y + i, 7)", [7, 7, 7]),
        ("tl.store(Y + i, 6 // tl.load(X + i), mask=i > 0)", [0, 6, 3]),
        ("tl.store(Y + i, tl.where(i > 0, 7 % tl.load(X + i), 9))", [9, 0, 1]),
        ("tl.store(Y + i, 1, (i == 0) | (2 // i == 1))", [1, 0, 1]),
        ("tl.store(Y + tl.max_contiguous(tl.multiple_of(i, 8), 8), 1)", [1, 1, 1]),
        ("tl.atomic_add(Y + i, i)", [0, 2, 4]),
        (
            """
            while tl.atomic_cas(Y, 0, 1) == 1:
                pass
            tl.store(Y + 1, tl.load(Y + 1) + 1)
            tl.atomic_xchg(Y, 0)
            """,
            [0, 2, 0],
        ),
    ],
)
def test_lets_pass(body, start):
    assert run(body)[:3] == start


def test_shows_the_calls_that_led_there():
    helper = define("def put(P):\n    tl.store(P, 1)\n", "put")
    with pytest.raises(RuntimeError, match=r"(?s):2:5: out of bounds.*Y\[12\].*:3:5: note: called from here"):
        run("put(Y + 12)", put=helper)


def test_writes_nothing_of_a_store_that_strays():
    whole = np.zeros(10, "i4")
    with pytest.raises(
        RuntimeError, match=r"writes Y\[6\], but its storage holds 6 elements from there on, and 4 before"
    ):
        kernel_of("tl.store(Y + i, 1)", "Y")[(1,)](whole[4:])
    assert not whole.any()


def test_a_race_through_two_names_for_one_tensor():
    x = np.arange(10, dtype="i4")
    with pytest.raises(RuntimeError, match="data race"):
        kernel_of("tl.store(Y + pid, tl.load(X + pid) + 9)")[(2,)](x, x[1:])


def test_a_store_through_a_read_only_array():
    x = np.zeros(4, "i4")
    x.flags.writeable = False
    with pytest.raises(despina.CompilationError, match="read-only"):
        kernel_of("tl.store(X, 1)", "X")[(1,)](x)
    with pytest.raises(RuntimeError, match=r"writes X\[0\], but that array is read-only") as raised:
        kernel_of("tl.store(X.to(tl.pointer_type(tl.float32)), 1.0)", "X")[(1,)](x)
    assert raised.value.diagnostic == "read-only-memory"
    assert not x.any()


@pytest.mark.filterwarnings("error")
def test_warns_of_an_offset_that_triton_would_wrap():
    pages = mmap.mmap(-1, 2**31 + 8, flags=mmap.MAP_PRIVATE)  # takes no memory until it is touched
    x = torch.frombuffer(pages, dtype=torch.int8)
    with pytest.warns(RuntimeWarning, match=r"(?s)3:18: warning: this offset overflows int32.*writes X\[2147483648\]"):
        kernel_of("tl.store(X + pid * n + i, 1)", "X, n")[(3,)](x, 2**30)
    assert x[-8:].all()
    for harmless in ("pid.to(tl.int64) * n + i, 1", "pid * n + i, 1, pid < 2", "(pid * n + i - pid * n), 1"):
        kernel_of(f"tl.store(X + {harmless})", "X, n")[(3,)](x, 2**30)


@pytest.mark.devices("sim90", "cuda")
def test_tensors_on_a_gpu(device):
    assert run("tl.store(Y + pid * 8 + i, tl.load(X + i), pid * 8 + i < 10)", device) == [*range(8), 0, 1]
    with pytest.raises(RuntimeError) as raised:
        run("tl.store(Y + pid * 8 + i, 1)", device)
    assert OVERRUN in str(raised.value)

    hidden = torch.zeros(1, dtype=torch.int32, device=device)
    with pytest.raises(RuntimeError, match="in none of the arguments") as raised:
        run("tl.store(tl.cast(ADDRESS, tl.pointer_type(tl.int32)), 1)", device, ADDRESS=hidden.data_ptr())
    assert raised.value.diagnostic == "out-of-reach"
