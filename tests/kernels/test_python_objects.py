"""Python's objects and functions mean in a kernel what they mean in Python, at every launch."""

import collections
import dataclasses
import enum
import fractions
import functools
import itertools
import math
import os
import types

import numpy as np
import pytest
import torch
from snippets import check, define, i32

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("eval")


class Fuse(enum.Flag):
    NONE = 0
    RELU = 1
    BIAS = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Layout(str, enum.Enum):
    ROWS = "rows"


@dataclasses.dataclass
class Options:
    scale: object
    hidden: object = dataclasses.field(default=0, compare=False)

    def scaled(self, by):
        return self.scale * by


class Empty:
    def __len__(self):
        return 0


@dataclasses.dataclass
class Endless:
    item: int

    def __iter__(self):
        return itertools.repeat(self.item)


class Reversed(list):
    def __getitem__(self, index):
        return super().__getitem__(~index)


def is_low(level):
    return level is Level.LOW


OBJECTS = dict(
    Fuse=Fuse,
    Level=Level,
    Layout=Layout,
    Options=Options,
    is_low=is_low,
    empty=Empty(),
    array=np.arange(4),
    sizes={16, 32},
    counts=collections.Counter(a=2),
    table={Options: 1, Fuse.RELU: 2, "k": 3},
    listed=[1, 2],
    backwards=Reversed([1, 2]),
    byte=np.uint8(200),
    tenth=fractions.Fraction(1, 10),
    torch=torch,
    is_list=lambda value: isinstance(value, list),
)


@pytest.mark.parametrize(
    "code",
    [
        "1 if Fuse.NONE else 2",
        "(not Fuse.NONE) + 2 * bool(Fuse.RELU & Fuse.BIAS) + 4 * (Fuse.RELU in Fuse.RELU | Fuse.BIAS)",
        "(Fuse.NONE or 5) + (1 if empty else 10) + len(empty)",
        "(Options(1) == Options(1)) + 2 * (Options(1) != Options(2)) + 4 * (Options(3) in (Options(3), None))",
        "is_low(Level.LOW) + 2 * is_low(1) + 4 * isinstance(Level.HIGH, Level) + 8 * (Level.LOW == 1) + Level.HIGH",
        "len(Level.HIGH.name) + len(str(Fuse.RELU)) + len(f'{Layout.ROWS!r}') + (Layout.ROWS == 'rows')",
        "len(array) + array[1:][0] + sum([v for v in array]) + int(array.sum())",
        "(16 in sizes) + 2 * (sizes == {32, 16}) + 4 * (sizes <= {16}) + 8 * len({1, 1, 2}) + counts['b']",
        "table[Fuse.RELU] + table.get('other', 10) + len({'a': 1, 'a': 2}) + ({1: 2, 3: 4} == {3: 4, 1: 2})",
        "is_list(listed) + 2 * (1 if range(0) else 0) + 4 * (6 in range(0, 9, 3))",
        "(128).bit_length() + (-7).bit_count() + (0).bit_length() + (2.0).is_integer() + (5, 6).index(6)",
        "backwards[0] + 10 * int(~byte) + 1000 * (tenth * 3 == 3 / (1 / tenth)) + tenth.denominator",
        "int(torch.finfo(torch.float16).max)",
        "len('né') + ('né'[1] == 'é') + len('a,b'.upper().split(',')) + 'ab'.endswith(('x', 'b'))",
        "sum([g() for g in [lambda: i for i in range(3)]]) + sum([g() for g in [lambda i=i: i for i in range(3)]])",
    ],
)
def test_expressions_agree_with_python(device, code):
    check(device, code, i32(int(eval(code, dict(OBJECTS)))), **OBJECTS)


@pytest.mark.parametrize(
    "code",
    [
        "s = x\nf = lambda v: v * s\ns = s + 1\nf(10)",
        "def f():\n    return s\ns = x * 7\nf()",
        "s = x\nf = lambda v=s: v\ns = s + 1\nf()",
        "s = x\nf = lambda: s\nfor i in range(x):\n    s = s + f()\nf()",
        "s = x\nf = lambda: s\nif x > 0:\n    s = s * 5\nf()",
        "def make(s):\n    f = lambda: s\n    s = s + 1\n    return f\nmake(x)() * 10 + make(x + 1)()",
        "def twice(f):\n    return lambda v: f(f(v))\n@twice\ndef g(v):\n    return v + 1\ng(x)",
        "n = 128\nn.bit_length() + x",
    ],
)
def test_inner_functions_agree_with_python(device, code):
    statements, _, last = code.rpartition("\n")
    scope = {"x": 3}
    exec(statements, scope)
    check(device, code, i32(eval(last, scope)), x=i32(3))


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("g = (x for _ in (1, 2))\nsum(g)", "a generator that is kept"),
        (
            "def make(s):\n  f = lambda: s\n  if s > 0:\n    s = s + 1\n    return f\n  return f\nmake(x)()",
            "returned under",
        ),
        ("next_id() + x", "another result each time"),
        ("[v for v in endless(0)][0]", "past the limit"),
        ("extend(x)", "changing a shared list"),
    ],
)
def test_what_cannot_mean_the_same_is_refused(device, code, message):
    def extend(x):
        first = [x]
        second = first
        second += [x]
        return len(first)

    with pytest.raises(despina.CompilationError, match=message):
        check(device, code, i32(0), x=i32(3), next_id=itertools.count().__next__, endless=Endless, extend=extend)


def test_a_plain_helper_keeps_its_decorators(device):
    def at_most(limit):
        def decorate(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return tl.minimum(function(*args, **kwargs), limit)

            return wrapper

        return decorate

    @at_most(6)
    @at_most(8)
    def relu(x):
        return tl.maximum(x, 0)

    check(device, "relu(x)", i32([0, 3, 6]), x=i32([-1, 3, 10]), relu=relu)


@despina.aggregate
class Money:
    cents: tl.tensor

    @despina.jit
    def __add__(self, other):
        return Money(self.cents + other.cents)


def test_an_aggregate_has_its_own_operators(device):
    check(device, "(Money(x) + Money(x * 2)).cents", i32(9), x=i32(3), Money=Money)


def test_a_combining_function_may_make_a_tile_to_ask_its_type(device):
    def least(a, b):
        return tl.minimum(a, b) if (tl.zeros((1,), tl.int1) + a).dtype.is_int() else a

    check(device, "tl.associative_scan(x, 0, least)", i32([3, 3, 1]), x=i32([3, 5, 1]), least=least)


def launcher(expression, **names):
    """Gives the CompiledKernel and the expression's value, for an argument `C`."""
    kernel = define(f"def kernel(Out, C: tl.constexpr):\n    tl.store(Out, {expression})\n", "kernel", **names)

    def launch(argument=None):
        out = torch.zeros(1, dtype=torch.float64)
        return kernel[(1,)](out, argument), out.item()

    return launch


@pytest.mark.parametrize(
    "expression",
    [
        "array[0]",
        "grid[0][1]",
        "float(tensor[0])",
        "int(os.environ['DESPINA_TEST_SCALE'])",
        "int(os.environ.get('DESPINA_TEST_SCALE'))",
        "from_settings()",
        "marked()",
        "through_a_module()",
        "from_a_list()",
        "options.scaled(1)",
        "made().scale",
        "len(members)",
        "getattr(late, 'scale', 1)",
        "choose(1, 2)",
        "wrapped",
    ],
)
def test_a_launch_sees_what_has_changed_outside(device, monkeypatch, expression):
    settings, module, listed = types.SimpleNamespace(), types.ModuleType("module"), [0]
    names = dict(array=np.zeros(1), grid=np.zeros((2, 2)), tensor=torch.zeros(1), options=Options(0), members=set())
    names |= dict(os=os, late=types.SimpleNamespace(), choose=min, wrapped=tl.constexpr(0))

    class Made:
        def __init__(self):
            self.scale = settings.scale

    names |= dict(from_settings=lambda: settings.scale, through_a_module=lambda: module.scale, made=Made)
    names |= dict(from_a_list=lambda: listed[0], marked=despina.constexpr_function(lambda: settings.scale))
    kernel = define(f"def kernel(Out):\n    tl.store(Out, {expression})\n", "kernel", **names)
    out = torch.zeros(1)
    for value in (1, 2):
        settings.scale = module.scale = listed[0] = names["options"].scale = value
        names["array"][0] = names["grid"][0, 1] = names["tensor"][0] = value
        names["wrapped"].value = value
        names["members"].add(value)
        monkeypatch.setenv("DESPINA_TEST_SCALE", str(value))
        if value == 2:
            names["late"].scale = 2
            kernel.__globals__["choose"] = max
        assert kernel[(1,)](out) is kernel[(1,)](out)
        assert out.item() == value


def test_a_function_of_its_arguments_alone_is_not_called_again(device, capsys):
    @despina.constexpr_function
    def noisy(n):
        print("called")
        return math.isqrt(n) + tl.float16.primitive_bitwidth

    launch = launcher("noisy(C)", noisy=noisy)
    assert [launch(16)[1] for _ in range(3)] == [20, 20, 20]
    assert capsys.readouterr().out == "called\n"


@pytest.mark.parametrize(
    ("expression", "first", "second"),
    [
        ("tl.cast(2**30, tl.int32) * C.scale", Options(4), Options(4.0)),
        ("math.copysign(1, C.scale)", Options(0.0), Options(-0.0)),
        ("len(str(C.scale[0]))", Options((1,)), Options((True,))),
        ("C.hidden", Options(1, 1), Options(1, 2)),
        ("isinstance(C, Level)", 1, Level.LOW),
        ("C is usual", OBJECTS.setdefault("usual", Options(1)), Options(1)),
    ],
)
def test_equal_objects_do_not_stand_in_for_each_other(device, expression, first, second):
    alone = [launcher(expression, **OBJECTS)(argument)[1] for argument in (first, second)]
    assert first == second and alone[0] != alone[1]
    for order in (slice(None), slice(None, None, -1)):
        launch = launcher(expression, **OBJECTS)
        assert [launch(argument)[1] for argument in (first, second)[order]] == alone[order]


@pytest.mark.parametrize(
    ("expression", "make"),
    [
        ("C.scale", Options),
        ("C.scale", lambda value: types.SimpleNamespace(scale=value, more=[Level.LOW, tl.float16])),
        ("C['k'].scale", lambda value: {"k": Options(value)}),
        ("C(1)", lambda value: Options(value).scaled),
        ("C(0)", lambda value: functools.partial(max, value)),
        ("min(C)", lambda value: {value, 9}),
    ],
)
def test_objects_with_the_same_contents_share_their_code(device, expression, make):
    launch = launcher(expression)
    first = launch(make(1))
    assert first[1] == 1 and launch(make(2))[1] == 2
    assert launch(make(1))[0] is first[0]


def test_an_argument_that_is_changed_between_launches(device):
    launch, options = launcher("C.scale"), Options(1)
    assert launch(options)[1] == 1
    options.scale = 2
    assert [launch(argument)[1] for argument in (options, Options(1), Options(2))] == [2, 1, 2]
