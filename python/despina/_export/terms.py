"""Integer arithmetic on a launch's arguments, found by running Python code on stand-ins for them.

`cdiv(n, 128)`, given a Term for `n`, gives the Term `(n + 127) // 128`. Where the code branches on a Term, `explore`
runs it again for the other outcome, so `min(n, 8)` gives `8 if 8 < n else n`.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from . import c

_MOST_PATHS = 32
_MOST_BRANCHES = 256
_MOST_OPERATIONS = 2000
_LIMIT = 1 << 63

_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod", "lshift", "rshift", "and", "or", "xor")


class Untranslatable(BaseException):
    """Code has asked a stand-in for what only Python could give. The code's own `except Exception` lets this pass."""


class Term:
    """An integer or a bool. templates/arithmetic.c has a function for each operation."""

    def __init__(self, operation: str, operands: tuple[Any, ...], value: Any) -> None:
        self.operation = operation
        self.operands = operands
        self.value = value  # in the launch that is being recorded; None where Python would raise, or past 64 bits
        parts = [operand for operand in operands if isinstance(operand, Term)]
        self.size: int = 1 + sum(part.size for part in parts)
        self.varies: bool = operation in ("argument", "real") or any(part.varies for part in parts)
        # The arguments that it comes from, the other variables, and those of the latter that it divides by.
        self.reads: frozenset[str] = frozenset().union(*(part.reads for part in parts))
        self.variables: frozenset[str] = frozenset().union(*(part.variables for part in parts))
        self.divisors: frozenset[str] = frozenset().union(*(part.divisors for part in parts))
        if self.size > _MOST_OPERATIONS:
            raise Untranslatable("it is too long")

    @staticmethod
    def constant(value: Any) -> "Term":
        return Term("constant", (), value)

    @staticmethod
    def argument(name: str, value: int, varies: bool = True) -> "Term":
        """One that does not vary has this value in all the calls that the variant serves."""
        term = Term("argument" if varies else "constant", (name,), value)
        term.reads = frozenset([name])
        return term

    @staticmethod
    def variable(name: str, value: int) -> "Term":
        term = Term.constant(value)
        term.variables = frozenset([name])
        return term

    @property
    def form(self) -> tuple[Any, ...]:
        """Equal for equal formulas."""
        if not self.varies:
            return (self.value,)
        return self.operation, *(part.form if isinstance(part, Term) else part for part in self.operands)

    def in_c(self, arguments: Mapping[str, str]) -> str:
        """An int64_t, given an expression for each argument."""
        if not self.varies:
            return "DESPINA_UNDEFINED" if self.value is None else c.integer(self.value)
        if self.operation == "argument":
            return arguments[self.operands[0]]
        if self.operation == "real":
            name, sign, limit = self.operands
            return f"({arguments[name]} {sign} {c.real(limit)})"
        return f"despina_{self.operation}({', '.join(part.in_c(arguments) for part in self.operands)})"

    def _known(self) -> Any:
        if self.varies:
            raise Untranslatable("it is not plain arithmetic")
        return self.value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __bool__(self) -> bool:
        return _branches.decide(self) if self.varies else bool(self.value)

    def __index__(self) -> int:
        return int(self._known())

    def __hash__(self) -> int:
        return hash(self._known())

    def __repr__(self) -> str:
        return repr(self._known())

    def __neg__(self) -> Any:
        return apply("sub", 0, self)

    def __abs__(self) -> Any:
        return select(apply("lt", self, 0), -self, self)

    def __pow__(self, exponent: Any) -> Any:
        return apply("mul", self, self) if exponent == 2 else self._known() ** exponent

    def __rpow__(self, base: Any) -> Any:
        return apply("lshift", 1, self) if isinstance(base, int) and base == 2 else base ** self._known()

    def __truediv__(self, divisor: Any) -> "Ratio":
        return Ratio(self, divisor)

    def __rtruediv__(self, dividend: Any) -> "Ratio":
        return Ratio(dividend, self)

    def bit_length(self) -> "Term":
        return Term("bit_length", (self,), None if self.value is None else self.value.bit_length())


UNDEFINED = Term.constant(None)


def term_of(value: Any) -> Term:
    if type(value) is Term:
        return value
    if not hasattr(type(value), "__index__") or not -_LIMIT < operator.index(value) < _LIMIT:
        raise Untranslatable("it is not integer arithmetic")
    return Term.constant(value if isinstance(value, bool) else operator.index(value))


def apply(operation: str, left: Any, right: Any) -> Term:
    a, b = term_of(left), term_of(right)
    try:
        is_too_long = operation == "lshift" and b.value > 62
        value = (
            None
            if is_too_long or None in (a.value, b.value)
            else getattr(operator, f"__{operation}__")(a.value, b.value)
        )
    except (ArithmeticError, TypeError, ValueError):
        value = None
    term = Term(operation, (a, b), value if value is not None and -_LIMIT < value < _LIMIT else None)
    if operation == "floordiv":
        term.divisors |= b.variables
    return term


def select(condition: Term, if_true: Term, if_false: Term) -> Term:
    if if_true.form == if_false.form:
        return if_true
    value = None if condition.value is None else (if_true if condition.value else if_false).value
    return Term("select", (condition, if_true, if_false), value)


def _define_operator(name: str) -> None:
    def forward(left: Term, right: Any) -> Any:
        is_unrelated = name in ("eq", "ne") and (right is None or isinstance(right, str))
        return NotImplemented if is_unrelated else apply(name, left, right)

    setattr(Term, f"__{name}__", forward)
    if name in _ARITHMETIC:
        setattr(Term, f"__r{name}__", lambda right, left: apply(name, left, right))


class Ratio:
    """What `/` gives, which `math.ceil` or `math.floor` makes an integer again."""

    def __init__(self, dividend: Any, divisor: Any) -> None:
        self.dividend, self.divisor = term_of(dividend), term_of(divisor)

    def __floor__(self) -> Any:
        return apply("floordiv", self.dividend, self.divisor)

    def __ceil__(self) -> Any:
        return -apply("floordiv", -self.dividend, self.divisor)

    def __bool__(self) -> bool:
        return bool(self.dividend)

    def __eq__(self, other: object) -> Any:
        raise Untranslatable("it is not integer arithmetic")


class Real:
    """A float argument, which can only be compared with constants."""

    def __init__(self, name: str, value: float) -> None:
        self.name, self.value = name, value

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return float

    def compare(self, operation: str, limit: Any) -> Any:
        if limit is None:
            return NotImplemented
        if type(limit) not in (int, float):
            raise Untranslatable("it is not integer arithmetic")
        value = getattr(operator, operation)(self.value, limit)
        return Term("real", (self.name, _COMPARISONS[operation], float(limit)), value)

    def __bool__(self) -> bool:
        return bool(self.compare("ne", 0))


for _name in (*_ARITHMETIC, *_COMPARISONS):
    _define_operator(_name)
for _name in _COMPARISONS:
    setattr(Real, f"__{_name}__", lambda real, limit, operation=_name: real.compare(operation, limit))
Real.__hash__ = None  # type: ignore[assignment, method-assign]


class _Branches:
    """The outcome of each condition on the path that is being run. One thread at a time records."""

    def __init__(self) -> None:
        self.taken: list[tuple[Term, bool]] = []

    def decide(self, condition: Term) -> bool:
        form = condition.form
        for earlier, outcome in self.taken:
            if earlier.form == form:
                return outcome
        if len(self.taken) == _MOST_BRANCHES:
            raise Untranslatable("it has too many branches")
        self.taken.append((condition, bool(condition.value)))
        return bool(condition.value)


_branches = _Branches()


def explore(run: Callable[[], tuple[Any, ...]]) -> tuple[Term, ...]:
    """The integers that `run` gives, for any arguments. They are undefined on paths that fail, or are too many.

    Raises Untranslatable if the recorded launch's own path fails.
    """
    paths = 0

    def follow(forced: list[tuple[Term, bool]]) -> tuple[Term, ...]:
        nonlocal paths
        paths += 1
        taken = _branches.taken = list(forced)
        try:
            results = tuple(map(term_of, run()))
        except Exception as error:
            raise Untranslatable("it is not plain arithmetic") from error
        forks = []
        for index, (condition, outcome) in list(enumerate(taken))[len(forced) :]:
            try:
                others = follow([*taken[:index], (condition, not outcome)]) if paths < _MOST_PATHS else None
            except Untranslatable:
                others = None
            forks.append((condition, outcome, others or (UNDEFINED,) * len(results)))
        for condition, outcome, others in reversed(forks):
            pairs = zip(results, others, strict=True) if outcome else zip(others, results, strict=True)
            results = tuple(select(condition, *pair) for pair in pairs)
        return results

    return follow([])
