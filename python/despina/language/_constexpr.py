"""`constexpr`, which in Python behaves as the value that it wraps."""

import operator
from collections.abc import Callable
from typing import Any

from ._declarations import stands_for


def unwrap(value: Any) -> Any:
    """The value without `constexpr` round it or round its items."""
    if isinstance(value, constexpr):
        return unwrap(value.value)
    return type(value)(map(unwrap, value)) if type(value) in (tuple, list) else value


@stands_for("language.constexpr")
class constexpr:
    """As an annotation, marks a parameter or a variable whose value is known at compile time."""

    _despina_wraps = True

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    def __class_getitem__(cls, item: Any) -> type["constexpr"]:
        return cls

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __format__(self, specification: str) -> str:
        return format(self.value, specification)

    def __hash__(self) -> int:
        return hash(self.value)


def _forward(name: str, apply: Callable[..., Any], wrap: Callable[[Any], Any] = constexpr) -> None:
    setattr(constexpr, f"__{name}__", lambda *operands: wrap(apply(*map(unwrap, operands))))


def _forward_both_ways(name: str) -> None:
    apply = getattr(operator, f"__{name}__")
    _forward(name, apply)
    _forward(f"r{name}", lambda right, left: apply(left, right))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
    _forward_both_ways(_name)
for _name in ("neg", "pos", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"):
    _forward(_name, getattr(operator, _name))
_PLAIN: tuple[Any, ...] = (bool, int, float, len, iter, operator.index, operator.getitem)
for _function in _PLAIN:
    _forward(_function.__name__, _function, wrap=lambda result: result)
