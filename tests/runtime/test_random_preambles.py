"""After a random preamble, a kernel file's constants are what Python makes them, or `despina compile` refuses the line.

DESPINA_TEST_SEEDS asks for more, from DESPINA_TEST_FIRST_SEED on.
"""

import contextlib
import importlib
import io
import math
import os
import random
import re
import subprocess
import sys
import types

import pytest

FIRST = int(os.environ.get("DESPINA_TEST_FIRST_SEED", "0"))
COUNT = int(os.environ.get("DESPINA_TEST_SEEDS", "150"))

SIBLINGS = {
    "settings.py": "A = 101\nTABLE = [102]\ndef get():\n    return A\ndef put(v):\n    global A\n    A = v\n",
    "patch.py": "import settings\nsettings.A = 103\n",
    "listed.py": "__all__ = ['B']\nA = 104\nB = 105\n",
    "needy.py": "import not_installed\nA = 106\n",
    "package/__init__.py": "from .inner import B\n",
    "package/inner.py": "import settings\nB = settings.A + 1\n",
    "package/settings.py": "A = 107\n",
}

START = """\
import dataclasses, enum, functools, math, sys, typing
import outside, settings
A, B = 1, 2
L = [3, 4]
M = [5]
D = {"k": 6, "inner": [7]}
class Base:
    x = 8
class Derived(Base):
    y = 9
@dataclasses.dataclass
class Options:
    x: int = 10
    y: int = 11
class Pair(typing.NamedTuple):
    x: int
    y: int = 12
class Mode(enum.Enum):
    OFF = 0
    ON = 1
    ALSO_ON = 1
class Level(enum.IntEnum):
    LOW = 1
O = Options()
def f(v=A):
    return v + B
"""

# `n` and `m` are the names of numbers, `l` and `k` of lists, and `e` and `g` expressions.
STATEMENTS = """
{n} = {e}
{n} = {m} = {e}
{n}: int = {e}
{n}: int
{n} += {e}
{n}, {m} = {e}, {g}
[{n}, ({m}, _)] = {e}, ({g}, 0)
{n}, *{l} = {e}, {g}, 1
({n} := {e})
_ = [{n} for {n} in range(3)]
_ = [({n} := i) for i in range(3)]
del {n}|{n} = {e}
{l} = {k}
{l} = [{e}, {g}]
{l} = {k} = [{e}]
{l} = {k} + [{e}]
{l} = list({k})
{l} = {k}[:]
{l} = D["inner"]
{l} = settings.TABLE
{l} = outside.same({k})
{l} += [{e}]
{l} *= 2
{l}[0] = {e}
{l}[-1] += 1
{l}.append({e})
{l}.insert(0, {e})
{l}.reverse()
add = {l}.append|add({e})
print({l}, len({k}), D["k"])
outside.bump({l})
outside.bump(*[{l}])
outside.same({e})
T = ({l}, 1)|T[0][0] = {e}
for each in ({l}, {k}):|    each[0] = {e}
D["k"] = {e}
D["inner"][0] = {e}
D.update(k={e})
D.get("inner").append(1)
D = {{"k": {e}, "inner": {l}, "k": {g}}}
D = {{**D, "k": {e}}}
D |= {{"k": {e}}}
Base.x = {e}
Derived.x = {e}
setattr(Base, "x", {e})
alias = Base|alias.x = {e}
class Derived(Base):|    A = {e}|    y = A + 1
class Derived(Base):|    y = 1|    @classmethod|    def put(cls):|        cls.y = {e}|Derived.put()
class Other:|    global {n}|    {n} = {e}
O = Options({e})
O = Options(y={e})
O.x = {e}
O = dataclasses.replace(O, x={e})
@dataclasses.dataclass|class Doubled:|    x: int|    def __post_init__(self):|        self.x *= 2|O = Doubled({e})
O = Pair({e})
if {e} > {g}:|    {n} = {e}|elif {n}:|    {m} = {g}|else:|    {l} = [0]
if outside.YES:|    {n} = {e}
if not outside.YES:|    {l} = [{e}]
if __name__ == "__main__":|    {n} = {e}|else:|    {m} = {g}
if __name__ != "__main__":|    {n} = {e}
for {n} in range(3):|    {m} += 1
while {n} < 20:|    {n} += 7 + abs({n})
with outside.context() as {n}:|    {m} = {e}
match {e}:|    case {n}:|        pass
try:|    {n} = {e}|except ImportError:|    {n} = {g}
try:|    {n} = {e}|    import not_installed|    {m} = {g}|except ImportError:|    pass
try:|    import outside|    {n} = {e}|except ImportError:|    {n} = {g}|else:|    {m} = {e}
try:|    {n} = 1 // 0|except ZeroDivisionError:|    {n} = {e}|finally:|    {m} = {g}
try:|    from needy import A|except ImportError:|    pass
try:|    assert {e} > {g}|except AssertionError:|    {n} = 0
def f(v={e}):|    return v * {n}
def f(v=0):|    return {l}[0] + v
def f(v=5):|    for i in range(12):|        v = v * 7 - i|    return v // -3 % 1000
def f(v=5):|    while v < 2**40:|        v = abs(v) * 3 + 1|    return v % 1000
def f(v=1):|    g = lambda: v|    v += {n}|    return g()
def f(v=1):|    return sum(g() for g in [lambda: i for i in range(3)]) + v
f = lambda v=0: v + {n}
@outside.doubling|def f(v=1):|    return v
def twice(h):|    return lambda v=1: 2 * h(v)|@twice|def f(v=1):|    return v
f = outside.doubling(f)
def setup():|    global {n}|    {n} = {e}
def setup():|    global {n}|    {n} = {e}|setup()
def setup():|    global {n}|    {n} = 99|later = outside.same(setup)|{n} = {e}|later()
def setup():|    {l}[0] = 98|later = outside.same(setup)|{l} = [{e}]|later()
def grow(items):|    items += [1]|grow({l})
def grow(items={l}):|    items.append(1)|grow()
@outside.calling|def setup():|    D["k"] = 97
globals()["{n}"] = {e}
exec("{n} = 96")
setattr(sys.modules[__name__], "{n}", {e})
from outside import *
from settings import *
from listed import *
from settings import A as {n}
from package import B
import package.inner|{n} = package.inner.B
import patch
settings.A = {e}
settings.put({e})
math.tau = 91|{n} = int(math.tau)
K = tl.constexpr(1)|K.value = {e}|{n} = K + 0
def min(*values):|    return 95
""".strip().splitlines()

NUMBERS = """
    {n}; {n}; {n}; {l}[0]; {l}[-1]; len({l}); sum({l}); D["k"]; D["inner"][0]; D.get("other", {n}); len(D); Base.x;
    Derived.x; Derived.y; Derived().x; O.x; Options().y; f(); f({n}); settings.A; settings.get(); settings.TABLE[0];
    min({n}, 3); ({n} - 30) // 4; ({n} - 30) % 7; {n}.bit_length(); math.ceil({n} / 3); Mode.ON.value; Level.LOW + {n};
    len({{1, 1, {n}}}); int({l} == tuple({l})); int(isinstance({l}, tuple)); int(Mode.ON == 1);
    int(Mode.ON is Mode.ALSO_ON); int(bool(Mode.OFF)); int(isinstance(Derived(), Base)); int({l} is {k});
    int({{1, {n}}} == {{{n}, 1}}); len("né"); int(bool(range({n}, 5)))
"""


def preamble(seed):
    """The text, and the expressions to ask about."""
    generator = random.Random(seed)

    def fill(form, **more):
        n, m = generator.choices("AB", k=2)
        first, second = generator.choices("LM", k=2)
        return form.strip().format(n=n, m=m, l=first, k=second, **more)

    def number():
        return (
            str(generator.randrange(20, 90)) if generator.random() < 0.5 else fill(generator.choice(NUMBERS.split(";")))
        )

    forms = generator.choices(STATEMENTS, k=generator.randint(1, 4))
    text = "".join(re.sub(r"\|(?!=)", "\n", fill(form, e=number(), g=number())) + "\n" for form in forms)
    questions = ["A", "B", "L", "M", "D['k']", "f()", "Derived.x", "O.x", "settings.get()", f"0 + {number()}"]
    return text, questions


def outside():
    """A package that is installed, and so out of the reader's sight."""
    module = types.ModuleType("outside")
    vars(module).update(
        YES=True,
        B=94,
        same=lambda value: value,
        bump=lambda items: items.insert(0, 93),
        context=lambda: contextlib.nullcontext(92),
        doubling=lambda function: lambda *args: 2 * function(*args),
        calling=lambda function: function(),
    )
    return module


def pythons_answers(text, questions):
    """Empty if the preamble raises an exception."""
    loaded = set(sys.modules)
    module = types.ModuleType("kernel")
    sys.modules.update(kernel=module, outside=outside())
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            exec(START + text, vars(module))
        return {question: str(eval(question, vars(module))) for question in questions}
    except Exception:
        return {}
    finally:
        for name in set(sys.modules) - loaded:
            del sys.modules[name]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "package").mkdir()
    for name, text in SIBLINGS.items():
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(math, "tau", math.tau)  # to put it back
    importlib.invalidate_caches()
    return tmp_path


def test_constants_agree_with_python(folder, build):
    agreed, mismatches = 0, []
    for seed in range(FIRST, FIRST + COUNT):
        text, questions = preamble(seed)
        answers = pythons_answers(text, questions)
        before = pythons_answers("", questions)
        # Those that the preamble has changed are the ones that can go wrong.
        changed = [question for question in answers if answers[question] != before.get(question)]
        for question in dict.fromkeys([*changed[:3], *list(answers)[-1:]]):
            kernel = f"def ask():\n    return {question}\n@triton.jit\ndef k():\n    tl.static_print(ask())\n"
            (folder / "kernel.py").write_text(f"import triton, triton.language as tl\n{START}{text}{kernel}", "utf-8")
            command = [build / "bin/despina", "compile", "kernel.py", "-s", "", "-e", "ir"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60, check=False)
            if done.returncode == 0 and done.stdout.splitlines()[0] == answers[question]:
                agreed += 1
            elif done.returncode != 1 or not re.search(r"\.py:\d+:\d+: ", done.stderr):
                mismatches.append(
                    f"seed {seed}: {question} is {answers[question]}, not {done.stdout[:20]!r}{done.stderr}\n{text}"
                )
    assert not mismatches, "\n".join(mismatches)
    assert agreed > COUNT / 2


@pytest.mark.parametrize(
    "text",
    [
        "pairs = zip((1, 2), (3, 4))\nFIRST = list(pairs)\nN = len(list(pairs))",
        "class A:\n    __n = 1\n    def f(a):\n        return a.__n\nclass B(A):\n    __n = 2\nN = B().f()",
    ],
    ids=["a used iterator", "private names"],
)
def test_what_only_python_can_follow_is_refused(project, build, text):
    project.write("kernel.py", f"import triton\n{text}\n@triton.jit\ndef k(X):\n    triton.language.store(X, N)\n")
    done = project.run(build / "bin/despina", "compile", "kernel.py", "-s", "*i32", status=1)
    assert "the value of `N` depends on running line" in done.stderr
