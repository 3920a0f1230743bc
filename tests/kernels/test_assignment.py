"""Assigning to part of a tile, `:=`, branches that widen, and loops on single elements."""

import itertools
import math

import pytest
import torch
from snippets import check, compute, i32, integers

import despina


@pytest.mark.parametrize(
    "statement",
    [
        "x[1] = v",
        "x[-1, 2] = 7",
        "x[:, i] = v[:4]",
        "x[..., 1:7:2] = v[:3]",
        "x[1:3] += v",
        "x[2:2] = 1",
        "x[i - 4, 5:] = x[0, :3]",
        "for r in range(3):\n    x[r + 1] = x[r] + v",
    ],
)
def test_assigning_to_part_of_a_tile(device, statement):
    inputs = {"x": integers(4, 8), "v": integers(8), "i": i32(3)}
    scope = {name: value.clone() for name, value in inputs.items()}
    exec(statement, scope)
    check(device, f"{statement}\nx", scope["x"], **inputs)


def test_assigning_to_a_reversed_slice(device):
    x, v = integers(8), integers(3)
    check(device, "x[6:1:-2] = v\nx", x.index_put((torch.tensor([6, 4, 2]),), v), x=x, v=v)


@despina.jit
def clear_first(tile):
    tile[0] = 0


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("y = x\nx[0] = 1", "another name"),
        ("y = x\ny[0] = 1", "another name"),
        ("a = b = x + 1\na[0] = 1", "another name"),
        ("clear_first(x)", "another name"),
        ("t = (1, 2)\nt[0] = 1", "only a tile"),
        ("x[0, 0] = 1", "too many"),
        ("x[8] = 1", "out of range"),
        ("m = (x > 0) and (y := x > 1)", "may skip"),
        ("t = [(y := k) for k in range(2)]", "outside the statements"),
        ("if tl.sum(x) > 0:\n    x = x.to(tl.float64)", "one side"),
    ],
)
def test_what_python_would_do_otherwise_is_refused(code, message):
    with pytest.raises(despina.CompilationError, match=message):
        compute("cpu", f"{code}\nx", integers(8), x=integers(8), clear_first=clear_first)


def test_named_expressions(device):
    code = """
        steps = 0
        while (n := n // 2) > 0:
            if (odd := n % 2) == 1:
                continue
            steps += 10 + odd
        for _ in range(3):
            total = (steps := steps + 1) * 2
        steps + n
    """
    check(device, code, i32(33), n=i32(40))


@pytest.mark.parametrize("wanted", [0, 1])
def test_a_branch_widens(device, wanted):
    x, big = integers(8, dtype=torch.float16), torch.tensor(1 << 40)
    check(device, "if c:\n    x *= f\nx", x.float() * (0.1 if wanted else 1), x=x, c=i32(wanted), f=torch.tensor(0.1))
    check(device, "n if c else big", torch.tensor(-5) if wanted else big, n=i32(-5), c=i32(wanted), big=big)


def euclid(p, q):
    while q != 0:
        p, q = q, p % q
    return p


def guarded(p, q):
    steps = 0
    if p > 0:  # without which the loop would never end
        while p != 1:
            p = p // 2
            steps += 1
    return steps


def nested(p, q):
    total = 0
    found = False
    for i in range(q, p, 3):
        if i % 2 == 0:
            continue
        for j in range(i):
            if j > 4:
                found = True
                break
            total += j
    return total + found


@pytest.mark.parametrize("function", [euclid, guarded, nested])
def test_a_loop_on_single_elements(device, function):
    p, q = integers(4, 8, low=0, high=20), integers(4, 8, low=0, high=9)
    p[0, 0] = q[0, 1] = 0
    expected = i32(list(map(function, p.flatten().tolist(), q.flatten().tolist()))).view(4, 8)
    check(device, "tl.map_elementwise(f, p, q)", expected, p=p, q=q, f=despina.jit(function))


def divisor_and_first(p, first, q, later):
    while q != 0:
        p, q = q, p % q
    return p, first


@pytest.mark.parametrize("size", [1, 6, 16])
def test_a_loop_in_a_combining_function(device, size):
    x = 6 * integers(3, size, low=0, high=9)
    divisors = i32([list(itertools.accumulate(row, math.gcd)) for row in x.tolist()])
    functions = {"f": despina.jit(euclid), "g": despina.jit(divisor_and_first)}
    check(device, "tl.reduce(x, 1, f)", divisors[:, -1], x=x, **functions)
    check(device, "tl.reduce(x, None, f)", i32(math.gcd(*x.flatten().tolist())), x=x, **functions)
    check(device, "tl.associative_scan(x, 0, f, reverse=True)", divisors.flip(1).T, x=x.flip(1).T, **functions)
    check(device, "d, first = tl.associative_scan((x, x), 1, g)\nd + first", divisors + x[:, :1], x=x, **functions)
