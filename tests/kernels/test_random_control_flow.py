"""Seeded random nests of branches, loops and exits, run as kernels and as plain Python."""

import itertools
import linecache
import os
import random
import types

import pytest
import torch

import despina
import despina.language as tl

PROGRAMS = int(os.environ.get("PROGRAMS", "12"))


class Writer:
    """Keeps every value within 0..1008, where Python's integers and a kernel's agree."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.fresh = (f"t{number}" for number in itertools.count())

    def value(self, names):
        terms = [self.random.choice([*names, "pair[0]", "pair[1]", "3"]) for _ in range(2)]
        return f"({terms[0]} * {self.random.randint(1, 9)} + {terms[1]} + {self.random.randint(0, 9)}) % 1009"

    def condition(self, names):
        return self.random.choice(["True", "False", *[f"{self.value(names)} % 3 == 0"] * 6])

    def block(self, names, depth, in_loop):
        names, lines = list(names), []
        for _ in range(self.random.randint(1, 3)):
            lines += self.statement(names, depth, in_loop)
        if self.random.random() < 0.3:
            lines.append(self.random.choice([f"return {self.value(names)}, a", *["break", "continue"] * 2 * in_loop]))
        return ["    " + line for line in lines]

    def statement(self, names, depth, in_loop):
        kind = self.random.choice(
            ["set", "pair", "define", *["if", "if", "else", "for", "unrolled", "while"] * (depth > 0)]
        )
        value, name = self.value(names), next(self.fresh)
        if kind == "set":
            return [f"{self.random.choice('abc')} = {value}"]
        if kind == "pair":
            return [f"pair = (pair[1], {value})"]
        if kind == "define":
            names.append(name)
            return [f"{name} = {value}"]
        if kind in ("if", "else"):
            lines = [f"if {self.condition(names)}:", *self.block(names, depth - 1, in_loop)]
            return [*lines, "else:", *self.block(names, depth - 1, in_loop)] if kind == "else" else lines
        heading = {
            "for": [f"for {name} in range({value} % 4):"],
            "unrolled": [f"for {name} in tl.static_range(2):"],
            "while": [f"{name} = 0", f"while {name} < {value} % 4:", f"    {name} += 1"],
        }[kind]
        return [*heading, *self.block([*names, name], depth - 1, True)]

    def function(self):
        body = [line for _ in range(3) for line in self.statement(list("abc"), 3, False)]
        lines = ["pair = (a, 1)", *body, "return a + b + c, pair[0] + pair[1]"]
        return "def program(a, b, c=7):\n" + "".join(f"    {line}\n" for line in lines)


def define(text, language):
    path = f"<program {hash(text)}>"
    linecache.cache[path] = (len(text), None, text.splitlines(keepends=True), path)
    scope = {"tl": language}
    exec(compile(text, path, "exec"), scope)
    return scope["program"]


@despina.jit
def run_on_grid(Out, program: tl.constexpr):
    first, second = program(tl.program_id(0), tl.program_id(1))
    tl.store(Out + tl.program_id(0) * 4 + tl.program_id(1), first * 10000 + second)


@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_agrees_with_python(device, seed):
    text = Writer(seed).function()
    out = torch.empty(16, dtype=torch.int32, device=device)
    run_on_grid[(4, 4)](out, despina.jit(define(text, tl)))
    in_python = define(text, types.SimpleNamespace(static_range=range))
    expected = [
        first * 10000 + second for first, second in itertools.starmap(in_python, itertools.product(range(4), repeat=2))
    ]
    assert out.tolist() == expected, text
