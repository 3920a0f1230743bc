"""Each function runs as a kernel and as plain Python, on the same arguments."""

import itertools

import pytest
import torch

import despina
import despina.language as tl


def ranges(a, b):
    total = 0
    for i in range(a, b):
        total = total * 3 + i
    for i in range(b, a, -2):
        total += i * 7
    for i in range(a, 5, b * 2 - 1):
        total -= i
    return total


def branches(a, b):
    pair = (a, 1)
    if a > b:
        pair = (b, a)
    elif a == b:
        return -1
    else:
        only_here = a * b
        pair = (only_here, pair[1] if a > 0 else 9)
    return pair[0] * 100 + pair[1]


def nested_exits(a, b):
    total = 0
    for i in range(6):
        if i == a:
            continue
        for j in range(i):
            if j > b:
                break
            if i + j == a + b + 4:
                return -total
            total += j + 1
        if total > 20:
            break
        total += 2
    return total


def partial_returns(a, b):
    if a > 0:
        if b > 0:
            return 1
        step = 2
    else:
        step = 3
    if b == a:
        return step
    return step * 10


def no_final_return(a, b):
    if a > b:
        return a
    elif a <= b:
        return b


def endless_loop(a, b):
    while True:
        a += 3
        if a % 2 == 0:
            continue
        if a > b + 9:
            return a


def loop_over_a_tuple(a, b):
    total = 0
    for i in (1, 2, 3, 4):
        if i == a:
            continue
        if i == b:
            break
        total = total * 10 + i
    return total


def swapping_loop(a, b):
    count = 0
    while count < 5 and a != b:
        a, b = b, a + count
        count += 1
    return a * 100 + b


def number_that_becomes_variable(a, b, total=5):
    for _ in range(a):
        total += b
    return total


def name_reused_with_another_type(a, b):
    scratch = 0.5
    for i in range(3):
        scratch = i * b
        a += scratch
    return a


@despina.jit
def apply_to_pairs(Pairs, Out, function: tl.constexpr):
    i = tl.program_id(0)
    tl.store(Out + i, function(tl.load(Pairs + 2 * i), tl.load(Pairs + 2 * i + 1)))


@pytest.mark.parametrize(
    "function",
    [
        ranges,
        branches,
        nested_exits,
        partial_returns,
        no_final_return,
        endless_loop,
        loop_over_a_tuple,
        swapping_loop,
        number_that_becomes_variable,
        name_reused_with_another_type,
    ],
)
def test_agrees_with_python(device, function):
    pairs = list(itertools.product((-3, 0, 1, 2, 4), repeat=2))
    out = torch.empty(len(pairs), dtype=torch.int32, device=device)
    apply_to_pairs[(len(pairs),)](torch.tensor(pairs, dtype=torch.int32, device=device), out, despina.jit(function))
    assert out.tolist() == [function(*pair) for pair in pairs]


@despina.jit
def count_steps(Out, start, stop, step):
    count = 0
    for _ in tl.range(start, stop, step):
        count += 1
    tl.store(Out, count)


@pytest.mark.parametrize(
    "bounds", [(-(2**31), 2**31 - 1, 2**30), (2**31 - 3, 2**31 - 1, 7), (2**31 - 1, -5, 1), (0, 2**40, 2**38)]
)
def test_ranges_near_the_ends_of_their_type(device, bounds):
    out = torch.empty(1, dtype=torch.int32, device=device)
    count_steps[(1,)](out, *bounds)
    assert out.item() == len(range(*bounds))


@despina.jit
def take_tickets(Counter, limit):
    while tl.atomic_add(Counter, 1) < 100:
        if tl.load(Counter) >= limit:
            break


def test_a_condition_is_not_evaluated_after_break(device):
    counter = torch.zeros(1, dtype=torch.int32, device=device)
    take_tickets[(1,)](counter, 3)
    assert counter.item() == 3
