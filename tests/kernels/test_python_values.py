"""Python's values and objects inside kernels. None of this reaches a back end, so one is enough."""

import dataclasses
import enum
import inspect
import math
import types
from typing import NamedTuple

import pytest
import torch
from snippets import check, i32

import despina
import despina.language as tl

pytestmark = pytest.mark.devices("eval")


@pytest.mark.parametrize(
    "code",
    [
        "sum([i * j for i in range(4) for j in (1, 10) if i != 2])",
        "((1, 2) + (3,) * 2)[::-1][1] + len('abc'[1:])",
        "max(i + a * b for i, (a, b) in enumerate(zip((1, 2), reversed((3, 4)))))",
        "{'a': 1, 'b': 2}['b'] + ('b' in {'b'}) + ((1, 2) < (1, 3)) + (0 or None or 5)",
        "len(f'{3.14159:.2f}|{7:>4}|{\"x\"!r}|{(1,)}')",
        "(lambda a, *rest, k=2, **more: a + len(rest) * k + more['z'])(1, *(0, 0), z=100)",
        "int(math.log2(1024)) + round(2.6) + divmod(-7, 2)[1] + abs(-3) + any([0, 1]) + all([])",
        "isinstance(1.0, (int, float)) + 'fp16'.startswith('fp') + int(-7.5 // 2) + int(float('1e2'))",
    ],
)
def test_compile_time_expressions_agree_with_python(device, code):
    check(device, code, i32(eval(code, {"math": math})))


def test_dtypes(device):
    code = """
        tl.static_assert(x.dtype.is_fp16() and x.dtype in (tl.bfloat16, tl.float16) and x.dtype != tl.float8e4b15)
        tl.static_assert(x_ptr.type.element_ty is x.type.scalar and str(x.dtype) == 'fp16' and x.numel == 4)
        tl.static_assert(isinstance(x.numel.type, tl.constexpr_type) and x[tl.slice(1, 3, None)].shape == (2,))
        x.dtype.primitive_bitwidth + x.dtype.fp_mantissa_width + tl.int8.get_int_max_value()
    """
    check(device, code, i32(16 + 10 + 127), x=torch.ones(4).half())
    assert (tl.float16.primitive_bitwidth, tl.float16.fp_mantissa_width, tl.int8.get_int_max_value()) == (16, 10, 127)


class Span(NamedTuple):
    start: int
    stop: int = 10


@despina.aggregate
class Line:
    slope: tl.tensor
    height: tl.constexpr

    @despina.constexpr_function
    def __init__(self, slope, height=1):
        self.slope = slope
        self.height = tl.constexpr(height * 100)

    @despina.jit
    def at(self, x):
        return self.slope * x + self.height

    @property
    @despina.jit
    def steeper(self):
        return tl.aggregate_replace(self, slope=self.slope + 1)

    @staticmethod
    @despina.jit
    def flat():
        return Line(tl.to_tensor(0), 2)


def test_records_go_round_loops(device):
    code = """
        line, span = Line(x).flat(), Span(x)
        for _ in range(span.start, span[1]):
            line = line.steeper
        line.at(2) + isinstance(line, Line) + isinstance(span, Line)
    """
    check(device, code, i32(6 * 2 + 200 + 1), x=i32(4), Line=Line, Span=Span)


class Mode(enum.Enum):
    UP = 1
    DOWN = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    mode: Mode
    sizes: tuple

    def largest(self):
        return max(self.sizes)


@despina.constexpr_function
def widen(dtype, span):
    return tl.core.get_int_dtype(dtype.primitive_bitwidth * 2, signed=True), span._replace(stop=1 << 80)


def test_python_objects_and_functions(device):
    code = """
        dtype, span = widen(x.dtype, Span(3))
        x.to(dtype) + (span.stop >> 78) + (settings.largest() if settings.mode == Mode.UP else 0) + Mode.DOWN.value
    """
    settings = Settings(Mode.UP, (10, 30))
    check(device, code, torch.tensor(37), x=i32(1), widen=widen, Span=Span, settings=settings, Mode=Mode)


def test_a_plain_function_is_inlined_where_it_needs_to_be(device):
    def ramp(size):
        return tl.arange(0, size)

    def double(x):
        return x + x

    check(device, "double(ramp(double(2)))", i32([0, 2, 4, 6]), ramp=ramp, double=double)


SCALE = 1
TABLE = [10]


def test_a_changed_outside_value_recompiles(device, monkeypatch):
    offset, holder = 100, types.SimpleNamespace(extra=tl.constexpr(1000))

    @despina.jit
    def kernel(Out):
        tl.store(Out, SCALE + TABLE[0] + offset + holder.extra)

    def run():
        out = torch.zeros(1)
        return kernel[(1,)](out), out.item()

    first, value = run()
    assert value == 1111
    assert run()[0] is first
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert run()[1] == 1112
    TABLE[0] += 10
    assert run()[1] == 1122
    TABLE[0] -= 10
    offset = 200
    assert run()[1] == 1212
    holder.extra = tl.constexpr(2000)
    assert run()[1] == 2212


def scale():
    return SCALE


def test_a_constant_read_by_python_recompiles_too(device, monkeypatch):
    @despina.constexpr_function
    def doubled():
        return 2 * scale()

    @despina.jit
    def kernel(Out):
        tl.store(Out, doubled())

    out = torch.zeros(1)
    assert kernel[(1,)](out) is kernel[(1,)](out)
    monkeypatch.setitem(globals(), "SCALE", 5)
    kernel[(1,)](out)
    assert out.item() == 10


def test_an_exception_from_python_is_shown_at_its_call(device):
    with pytest.raises(despina.CompilationError, match=r"(?s):2:14: Python raised ZeroDivisionError.*invert\(0\)"):
        check(device, "invert(0)", i32(0), invert=lambda n: 1 / n)


def test_printing_and_asserting(device, capfd):
    @despina.jit(debug=True)
    def kernel(X):
        x = tl.load(X + tl.arange(0, 2))
        tl.static_print("compiling", x, f"{x.numel=}")
        print("value", x)
        assert x < 5, "too large"

    kernel[(1,)](i32([3, 4]))
    assert capfd.readouterr().out.splitlines() == [
        "compiling int32[2] x.numel=2",
        "pid (0, 0, 0) idx (0) value: 3",
        "pid (0, 0, 0) idx (1) value: 4",
    ]
    with pytest.raises(RuntimeError, match="too large"):
        kernel[(1,)](i32([3, 5]))


def test_builtins_describe_themselves_to_python():
    assert list(inspect.signature(tl.sum).parameters) == ["input", "axis", "keep_dims", "dtype"]
    assert tl.math.exp is tl.exp and tl.extra.cuda.libdevice.pow is tl.extra.libdevice.pow
    assert tl.constexpr(6) // 4 + 1 == 2 and [0, 1][tl.constexpr(1)] == 1
    with pytest.raises(ValueError, match="only inside a kernel"):
        tl.arange(0, 4)
