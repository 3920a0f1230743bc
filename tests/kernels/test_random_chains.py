"""Seeded random kernels in which several sums pass from dot to dot, through loops and branches, and serve as operands.

The same lines run in PyTorch. All values are small whole numbers, so the answers are exact. DESPINA_TEST_SEEDS asks for
more kernels, from DESPINA_TEST_FIRST_SEED on.
"""

import os
import random
import textwrap

import pytest
import torch
from snippets import define

FIRST = int(os.environ.get("DESPINA_TEST_FIRST_SEED", "0"))
SUMS = ["x", "y", "z"]
KERNEL = """\
import despina

@despina.jit
def tile(P, number, ROWS: tl.constexpr, COLUMNS: tl.constexpr, FLIPPED: tl.constexpr):
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    return tl.load(P + number * 65536 + (i + j * 256 if FLIPPED else i * 256 + j))

@despina.jit
def small(sums, P):
    return ((sums.to(tl.int32) & 3) - 1).to(tl.float32).to(P.dtype.element_ty)

@despina.jit
def row_max(sums):
    return tl.max(sums, 1, keep_dims=True)

@despina.jit
def dot(a, b, sums=None):
    return tl.dot(a, b, sums)

def chain(A, F, Out, none, two, five):
    p = tl.program_id(0)
    x, y, z = tl.zeros((M, N), tl.float32), tl.zeros((M, N), tl.float32), tile(F, p, M, N, False)
{body}
    out = Out + p * 3 * M * N + tl.arange(0, M)[:, None] * N + tl.arange(0, N)
    tl.store(out, x)
    tl.store(out + M * N, y)
    tl.store(out + 2 * M * N, z)
"""
MODEL = {
    "tile": lambda p, number, rows, columns, flipped: (p[number].T if flipped else p[number])[:rows, :columns].double(),
    "small": lambda sums, _: ((sums.long() & 3) - 1).double(),
    "row_max": lambda sums: sums.amax(1, keepdim=True),
    "dot": lambda a, b, sums=0: a @ b + sums,
}


def statements(rng, counters, count):
    def tile(rows, columns):
        return f"tile(A, {rng.choice([*counters, *counters, 'p'])}, {rows}, {columns}, {rng.random() < 0.4})"

    lines = []
    for _ in range(count):
        a, b, c = rng.sample(SUMS, 3)
        loaded = f"{tile('M', 'K')}, {tile('K', 'N')}"
        if len(counters) < 3 and rng.random() < 0.8 / len(counters) ** 2:
            counter = f"i{len(counters)}"
            loop = f"for {counter} in range({rng.choice(['none', 'two', 'five', 'five'])}):"
            head, inner = rng.choice([(loop, counter)] * 3 + [(f"if {counters[-1]} % 2 == 0:", "p")])
            lines += [head, *("    " + line for line in statements(rng, [*counters, inner], rng.randint(1, 3)))]
            continue
        simple = [f"{a} = dot({loaded}, {a})"] * 4 + [
            f"{a} = dot({loaded})",
            f"{a} = dot({loaded}, {b})",
            f"{a} = dot({loaded}, -{a})",
            f"{a} = dot(small({b}, A), {tile('N', 'N')}, {a})",
            f"{a} = dot(small(dot({loaded}), A), {tile('N', 'N')}, {a} - row_max(small({b}, F)))",
            f"{a} = dot({tile('M', 'M')}, small({a}, A), {rng.choice(SUMS)})",
            f"{a}, {b} = {b}, dot({loaded}, {a})",
            f"{a}, {b}, {c} = dot({loaded}, {a}), {b} + small({a}, F), {rng.choice([a, c])}",
        ]
        lines.append(rng.choice(simple))
    return lines


@pytest.mark.devices("sim100", "cuda100")
@pytest.mark.parametrize("seed", range(FIRST, FIRST + int(os.environ.get("DESPINA_TEST_SEEDS", "4"))))
def test_random_chain(device, seed):
    rng = random.Random(seed)
    torch.manual_seed(seed)
    dtype = rng.choice([torch.float16, torch.float16, torch.bfloat16, torch.float32, torch.float8_e4m3fn])
    m, n = rng.choice([(64, 16), (64, 32), (64, 64), (64, 128), (128, 32), (128, 64), (32, 64), (16, 128)])
    sizes = {"M": m, "N": n, "K": rng.choice([32, 32, 64])}
    options = {"num_warps": rng.choice([4, 4, 8, 8, 16]), "num_stages": rng.randint(1, 4)}
    body = "\n".join(statements(rng, ["p"], rng.randint(1, 3)))

    a, first = torch.randint(-2, 3, (5, 256, 256)).to(dtype), torch.randint(-2, 3, (2, 256, 256)).float()
    counts, expected = {"none": 0, "two": 2, "five": 5}, []
    for p in range(2):
        names = MODEL | sizes | counts | {"A": a, "F": first, "p": p, "z": first[p, :m, :n].double()}
        names["x"] = names["y"] = torch.zeros(m, n, dtype=torch.float64)
        exec(body, names)
        expected += [names[name] for name in SUMS]

    out = torch.empty(6, m, n, device=device)
    print(dtype, sizes, options, body, sep="\n")
    kernel = define(KERNEL.format(body=textwrap.indent(body, "    ")), "chain", **sizes)
    kernel[(2,)](a.to(device), first.to(device), out, **counts, **options)
    assert torch.equal(out.cpu().double(), torch.stack(expected))
