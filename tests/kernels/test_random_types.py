"""Random expressions have the types that Triton's own front end gives them, wherever it accepts them.

DESPINA_TEST_SEEDS asks for more, from DESPINA_TEST_FIRST_SEED on.
"""

import os
import random
import re

import pytest
import torch
from triton_front_end import FrontEnd, run, triton

import despina

FIRST = int(os.environ.get("DESPINA_TEST_FIRST_SEED", "0"))
COUNT = int(os.environ.get("DESPINA_TEST_SEEDS", "500"))

INTEGERS = ["int1", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
DTYPES = [*INTEGERS, "float8e4nv", "float8e5", *3 * ["float16", "bfloat16", "float32"], "float64", "int32", "int8"]
LITERALS = "True False 0 1 2 3 7 (-1) (-7) 100 300 70000 2147483648 4294967296 0.5 (-2.5) 256.0 1e-50 1e300".split()
OPERATORS = "+ + - * * / // % << >> & | ^ < <= == != and or".split()
UNARY = """
    (-{0}); (~{0}); (not {0}); tl.abs({0}); tl.exp({0}); tl.log2({0}); tl.sqrt({0}); tl.rsqrt({0}); tl.floor({0});
    tl.sigmoid({0}); tl.sum({0}); tl.max({0}); tl.min({0}, 0); tl.argmax({0}, 0); tl.xor_sum({0}, 0); tl.cumsum({0});
    tl.cumprod({0}); tl.max({0}, 0, return_indices=True)[0]; tl.sum({0}, 0, keep_dims=True); tl.sort({0});
    tl.flip({0}, 0); tl.softmax({0}); tl.zeros_like({0}); tl.cast({0}, tl.{dtype}); tl.full((4,), {0}, tl.{dtype});
    {0}[None, :]; {0}.shape[0]; {0}.numel; {0}.dtype.primitive_bitwidth; tl.ravel({0}); tl.randint(1, {0});
    tl.rand(1, {0}); tl.multiple_of({0}, 1); int({0}); float({0}); same({0}); same({0}); assigned({0}); pair({0})[0];
    pair({0})[1]; named({0}).first; in_python({0}); scaled({0}); ({0}, 1)[0]; [w for w in ({0}, 2)][0];
    Pair({0}, 1).first
"""
BINARY = """
    tl.minimum({0}, {1}); tl.maximum({0}, {1}); min({0}, {1}); max({0}, {1}); tl.cdiv({0}, {1}); triton.cdiv({0}, {1});
    tl.add({0}, {1}); tl.sub({0}, {1}); tl.mul({0}, {1}); tl.fdiv({0}, {1}); tl.div_rn({0}, {1}); tl.umulhi({0}, {1});
    tl.join({0}, {1}); tl.interleave({0}, {1}); tl.broadcast({0}, {1})[0]; tl.swizzle2d({0}, {1}, 4, 4, 2)[0];
    tl.swizzle2d(1, 2, {0}, {1}, 2)[1]; tl.load(P.to(tl.pointer_type(tl.{dtype})), {0} > 0, {1})
"""
TERNARY = """
    tl.where({0}, {1}, {2}); ({1} if {0} else {2}); ({1} if {0} else {2}); tl.clamp({0}, {1}, {2});
    tl.fma({0}, {1}, {2}); chosen({0}, {1}, {2})
"""
FORMS = [[form.strip() for form in forms.split(";")] for forms in (UNARY, BINARY, TERNARY)]
STATEMENTS = [
    "{name} = {0}",
    "{name} = {0}",
    "{name}: tl.constexpr = {0}",
    "{name}, _ = {0}, 1",
    "{name} = Pair({0}, 1)\n    {name} = {name}.first",
    "{name} = {0}\n    {name} += {1}",
    "for i in tl.static_range(2):\n        {name} = i * {0}",
    "{name} = {0}\n    for i in range({1}):\n        note(i)",
    "{name} = {0}\n    for i in range({0}, {1}, 2):\n        note(i)",
]

HELPERS = """
@triton.jit
def same(x):
    return x

@triton.jit
def assigned(x):
    y = x
    return y

@triton.jit
def pair(x):
    return x, 256.0

@triton.jit
def named(x):
    return Pair(x, 1)

@triton.jit
def scaled(x, scale=256.0):
    return x * scale

@triton.jit
def chosen(condition, x, y):
    if condition:
        return x
    else:
        return y

@triton.constexpr_function
def in_python(x):
    return x + 1
"""


class RandomExpression:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.variables = []
        lines = []
        for name in ["u", "v"][: self.random.randrange(3)]:
            statement = self.random.choice(STATEMENTS)
            lines.append(statement.format(self.expression(self.random.randrange(2)), self.leaf(), name=name))
            self.variables.append(name)
        lines.append(f"note({self.expression(self.random.randint(1, 2))})")
        self.text = "@triton.jit\ndef kernel(P):\n" + "".join(f"    {line}\n" for line in lines)

    def leaf(self):
        kind = self.random.random()
        if kind < 0.3 and self.variables:
            return self.random.choice(self.variables)
        if kind < 0.55:
            return self.random.choice(LITERALS)
        offsets = self.random.choice(["", " + tl.arange(0, 4)"])
        return f"tl.load(P.to(tl.pointer_type(tl.{self.random.choice(DTYPES)})){offsets})"

    def expression(self, depth):
        if depth == 0:
            return self.leaf()
        operands = [self.expression(self.random.randrange(depth)) for _ in range(3)]
        if self.random.random() < 0.3:
            return f"({operands[0]} {self.random.choice(OPERATORS)} {operands[1]})"
        form = self.random.choice(self.random.choices(FORMS, [3, 2, 1])[0])
        return form.format(*(f"({operand})" for operand in operands), dtype=self.random.choice(DTYPES))


def scope_for(package, note):
    scope = {"__name__": __name__, "triton": package, "tl": package.language, "note": note}
    run(f"from typing import NamedTuple\nclass Pair(NamedTuple):\n    first: int\n    second: int\n{HELPERS}", scope)
    return scope


class Theirs:
    def __init__(self):
        self.notes = []
        tl = triton.language

        @tl.core.builtin
        def note(value, _semantic=None):
            value = tl.core._unwrap_if_constexpr(value)
            is_tensor = isinstance(value, tl.tensor)
            self.notes.append((str(value.dtype), tuple(map(int, value.shape))) if is_tensor else repr(value))

        self.scope = scope_for(triton, note)
        self.front_end = FrontEnd()

    def types(self, text):
        """None if Triton refuses the kernel."""
        self.notes.clear()
        run(text, self.scope)
        self.complaint = self.front_end.complaint(self.scope["kernel"], {"P": "*i64"})
        return None if self.complaint else set(self.notes)


class Ours:
    def __init__(self):
        self.notes = []
        self.scope = scope_for(despina, None)
        self.scope["record"] = despina.language.constexpr(self.notes.append)
        note = "record((f'{x.dtype}', x.shape) if isinstance(x, tl.tensor) else f'{x!r}')"
        run(f"@triton.jit\ndef note(x):\n    {note}\n", self.scope)

    def types(self, text):
        self.notes.clear()
        run(text, self.scope)
        try:
            self.scope["kernel"].warmup(torch.int64, grid=(1,))
        except (despina.CompilationError, RuntimeError) as error:  # the second for a division by zero
            return str(error)
        return set(self.notes)


@pytest.mark.devices("eval")
@pytest.mark.filterwarnings("ignore")
def test_types_agree_with_triton(device, monkeypatch):
    monkeypatch.setenv("DESPINA_TRITON_VERSION", triton.__version__.rpartition(".")[0])
    theirs, ours = Theirs(), Ours()
    compared, mismatches = 0, []
    for seed in range(FIRST, FIRST + COUNT):
        text = RandomExpression(seed).text
        # Triton takes a tensor in a `tl.constexpr` variable for true, whatever its value.
        if "tl.constexpr" in text and re.search(r"\b(and|or|not)\b", text):
            continue
        if (expected := theirs.types(text)) is None:
            continue
        compared += 1
        if (found := ours.types(text)) != expected:
            brief = re.sub(
                r"tl\.load\(P\.to\(tl\.pointer_type\(tl\.(\w+)\)\)( \+ tl\.arange\(0, 4\))?\)", r"<\1\2>", text
            )
            mismatches.append(f"seed {seed}: Triton has {expected}, not {found}\n{brief}")
    assert not mismatches, "\n".join(mismatches)
    assert compared > COUNT / 4
