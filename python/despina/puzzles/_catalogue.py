"""The puzzles in order, each with the launches that try it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy

from .. import JITFunction, cdiv
from . import _solutions

_MARKER = "    # Your turn.\n"
_IMPORTS = "import despina as triton\nimport despina.language as tl\n\n\n"


@dataclass
class Trial:
    """A launch. The kernel takes the inputs, then Out, then the numbers."""

    grid: tuple[int, ...]
    inputs: list[Any]
    expected: Any
    numbers: dict[str, int]
    starts_as_zeros: bool = False


@dataclass
class Puzzle:
    number: int
    solution: JITFunction[Any]
    make_trials: Callable[["_Data"], Iterator[Trial]]

    @property
    def name(self) -> str:
        return str(self.solution.__name__)

    @property
    def file_name(self) -> str:
        return f"{self.number:02}_{self.name}.py"

    @property
    def solved_text(self) -> str:
        return _IMPORTS + "".join(self.solution.raw_src)

    @property
    def starter_text(self) -> str:
        return self.solved_text.partition(_MARKER)[0] + _MARKER + "    ...\n"

    def trials(self) -> Iterator[Trial]:
        return self.make_trials(_Data(self.number))


class _Data:
    """The same numbers every time."""

    def __init__(self, seed: int) -> None:
        self._random = numpy.random.default_rng(seed)

    def whole(self, *shape: int, low: int = 1, high: int = 10, dtype: str = "float32") -> Any:
        """Whole numbers are easy to check by eye."""
        return self._random.integers(low, high, shape).astype(dtype)

    def normal(self, *shape: int) -> Any:
        return self._random.standard_normal(shape, dtype="float32")

    def far_apart_rows(self, rows: int, columns: int) -> Any:
        """Some rows overflow in `exp`, and some underflow."""
        return self.normal(rows, columns) + numpy.resize(numpy.array([0, 150, -150], "float32"), (rows, 1))


PUZZLES: list[Puzzle] = []


def _puzzle(make_trials: Callable[[_Data], Iterator[Trial]]) -> Callable[[_Data], Iterator[Trial]]:
    PUZZLES.append(Puzzle(len(PUZZLES) + 1, getattr(_solutions, make_trials.__name__), make_trials))
    return make_trials


def _log_sum_exp(x: Any) -> Any:
    return numpy.logaddexp.reduce(x.astype("float64"), axis=1)


def _softmax(x: Any) -> Any:
    return numpy.exp(x - _log_sum_exp(x)[:, None])


@_puzzle
def add_ten(data: _Data) -> Iterator[Trial]:
    for n in (8, 16):
        x = data.whole(n)
        yield Trial((1,), [x], x + 10, dict(BLOCK=n))


@_puzzle
def short_vector(data: _Data) -> Iterator[Trial]:
    for n, block in ((5, 8), (13, 16)):
        x = data.whole(n)
        yield Trial((1,), [x], x + 10, dict(n=n, BLOCK=block))


@_puzzle
def long_vectors(data: _Data) -> Iterator[Trial]:
    for n, block in ((10, 4), (19, 8)):
        x, y = data.whole(n), data.whole(n)
        yield Trial((cdiv(n, block),), [x, y], x * y, dict(n=n, BLOCK=block))


@_puzzle
def addition_table(data: _Data) -> Iterator[Trial]:
    for rows, columns in ((3, 5), (7, 4)):
        x, y = 10 * data.whole(rows), data.whole(columns)
        yield Trial((1,), [x, y], x[:, None] + y, dict(rows=rows, columns=columns, BLOCK=8))


@_puzzle
def transpose(data: _Data) -> Iterator[Trial]:
    for rows, columns in ((6, 7), (9, 5)):
        x = data.whole(rows, columns, high=100)
        yield Trial((cdiv(rows, 4), cdiv(columns, 4)), [x], x.T, dict(rows=rows, columns=columns, BLOCK=4))


@_puzzle
def row_maxima(data: _Data) -> Iterator[Trial]:
    for rows, columns, high in ((4, 10, 100), (6, 21, -1)):
        x = data.whole(rows, columns, low=-99, high=high)
        x[0, -1] = high
        yield Trial((rows,), [x], x.max(1), dict(columns=columns, BLOCK=8))


@_puzzle
def tally(data: _Data) -> Iterator[Trial]:
    for n, values in ((21, 4), (45, 7)):
        x = data.whole(n, low=0, high=values, dtype="int32")
        yield Trial((cdiv(n, 8),), [x], numpy.bincount(x, minlength=values), dict(n=n, BLOCK=8), starts_as_zeros=True)


@_puzzle
def softmax(data: _Data) -> Iterator[Trial]:
    for x in (data.normal(3, 6), data.far_apart_rows(4, 5)):
        yield Trial((len(x),), [x], _softmax(x), dict(columns=x.shape[1], BLOCK=8))


@_puzzle
def bias_gelu(data: _Data) -> Iterator[Trial]:
    for rows, columns, stride in ((5, 7, 10), (9, 6, 8)):
        x, bias = data.normal(rows, stride)[:, :columns], data.normal(columns)
        gelu = numpy.vectorize(lambda y: y * (1 + math.erf(y / math.sqrt(2))) / 2)
        numbers = dict(rows=rows, columns=columns, row_stride=stride, BLOCK=4)
        yield Trial((cdiv(rows, 4), cdiv(columns, 4)), [x, bias], gelu(x + bias), numbers)


@_puzzle
def log_sum_exp(data: _Data) -> Iterator[Trial]:
    for x in (data.normal(4, 19), data.far_apart_rows(6, 30)):
        yield Trial((len(x),), [x], _log_sum_exp(x), dict(columns=x.shape[1], BLOCK=8))


@_puzzle
def matmul_relu(data: _Data) -> Iterator[Trial]:
    for m, n, k in ((6, 7, 10), (9, 5, 3)):
        a, b = data.whole(m, k, low=-3, high=4), data.whole(k, n, low=-3, high=4)
        yield Trial((cdiv(m, 4), cdiv(n, 4)), [a, b], numpy.maximum(a @ b, 0), dict(M=m, N=n, K=k, BLOCK=4))


@_puzzle
def attention(data: _Data) -> Iterator[Trial]:
    for n, depth, size in ((6, 4, 1), (11, 8, 16)):
        q, k, v = size * data.normal(n, depth), data.normal(n, depth), data.normal(n, depth)
        expected = _softmax(q.astype("float64") @ k.T) @ v
        yield Trial((cdiv(n, 4),), [q, k, v], expected, dict(n=n, D=depth, BLOCK=4))
