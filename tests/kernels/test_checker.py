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
    "deadlock": {
        "while tl.atomic_add(Y + 1 - pid, 0) == 0:\n    pass": "3:5: deadlock: program (0, 0, 0) can never leave",
        "while tl.atomic_cas(Y, 0, 1) == 1:\n    pass": "program (1, 0, 0) can never leave this loop: no other is left",
        "k = 0\nwhile k < 5:\n    k += tl.load(Y)": "4:5: deadlock",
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


@pytest.mark.parametrize("tries", ["", "tries += 1"])
def test_programs_that_wait_for_each_other_run_to_the_end(tries):
    """In each round, each program takes its neighbour's number, with a barrier before and after."""
    body = f"""
        mine, tries = pid, 0
        for round in range(3):
            tl.store(Y + pid, mine)
            for half in range(2):
                if pid >= 0:
                    tl.atomic_add(X, 1)
                    while tl.load(X, volatile=True) < 5 * (2 * round + half + 1):
                        {tries or "pass"}
                if half == 0:
                    mine = tl.load(Y + (pid + 1) % 5)
        tl.store(Y + pid, mine + (tries < 0))
    """
    x, y = np.zeros(1, "i4"), np.zeros(5, "i4")
    kernel_of(body)[(5,)](x, y)
    assert y.tolist() == [3, 4, 0, 1, 2]


def test_more_programs_wait_than_a_gpu_holds():
    body = "tl.atomic_add(X, 1)\nwhile tl.atomic_add(X, 0) < tl.num_programs(0):\n    pass"
    with pytest.raises(RuntimeError, match="no GPU would start more"):
        kernel_of(body, "X")[(10_000,)](np.zeros(1, "i4"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("view", "inside", "outside"),
    [
        (torch.zeros(4, 20)[:, :6], "i % 6 + 20 * (i % 4)", "i"),
        (torch.zeros(20, 4)[:6].T, "i * 3", "i * 4"),
        (torch.zeros(30)[10:18], "i", "i - 1"),
        (np.zeros(30, "f4")[20::-2], "-2 * i", "-i"),
        (torch.zeros(30)[:3].expand(5, 3), "i % 3", "i % 4"),
    ],
)
def test_warns_of_an_access_that_leaves_its_view(view, inside, outside):
    kernel_of(f"tl.load(X + {inside})", "X")[(1,)](view)
    with pytest.warns(RuntimeWarning, match=r"(?s)3:5: warning: lane .* reads X\[.*none of its elements.*strides"):
        kernel_of(f"tl.load(X + {outside})", "X")[(1,)](view)


UNSET = "x = tl.load(X + i, i < 5)\nm, ones = x[:, None].to(tl.float32), tl.full((1, 8), 1, tl.float32)\n"


@pytest.mark.parametrize(
    "use",
    [
        "tl.store(Y + i, x + 1)",
        "tl.store(Y, tl.sum(x))",
        "tl.store(Y + i, tl.cumsum(x, reverse=True), i < 5)",
        "tl.load(Y + x)",
        "s = i\nfor _ in range(2):\n    s += x\ntl.atomic_add(Y + i, s)",
        "tl.store(Y, tl.dot(ones, m).item())",
    ],
)
def test_warns_of_an_unset_lane_that_reaches_memory(use):
    with pytest.warns(RuntimeWarning, match=r"(?s)3:9: warning: a lane that this load masks off.*other=0") as warnings:
        run(UNSET + use)
    assert len(warnings) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "use",
    [
        "tl.store(Y + i, x + 1, i < 5)",
        "tl.store(Y, tl.sum(tl.where(i < 5, x, 0)))",
        "tl.store(Y + i, tl.cumsum(x), i < 5)",
        "tl.store(Y + i, tl.sum(tl.dot(m, ones), 1), i < 5)",
        "tl.store(Y, tl.dot(tl.where(i < 5, ones, 0), m).item())",
        "tl.store(Y + i, tl.load(X + i, i < 5, 0))",
    ],
)
def test_lets_an_unset_lane_pass_that_does_not(use):
    run(UNSET + use)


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
