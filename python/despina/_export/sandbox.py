"""Runs the user's code again so that it can reach nothing but its arguments and arithmetic.

That shows what else the code depends on, and keeps whatever else it does from being done twice.
"""

import ast
import inspect
import math
import operator
from collections.abc import Iterator
from types import BuiltinFunctionType, CellType, CodeType, FunctionType
from typing import Any

from ..language._constexpr import unwrap
from ..language._decorators import marked_function
from .stand_ins import Opaque
from .terms import Term


def _is_instance(value: Any, classes: Any) -> bool:
    if type(classes) is tuple:
        return any(_is_instance(value, each) for each in classes)
    return isinstance(value, classes._real if type(classes) is Opaque else classes)


_PURE = (abs, all, any, bool, dict, divmod, enumerate, float, getattr, hasattr, int, len, list, map, max, min, pow)
_BUILTINS: dict[str, Any] = {each.__name__: each for each in (*_PURE, range, reversed, sum, tuple, zip)}
_BUILTINS["isinstance"] = _is_instance


def _is_pure(value: Any) -> bool:
    is_arithmetic = isinstance(value, BuiltinFunctionType) and value.__module__ in ("math", "_operator")
    return is_arithmetic or any(value is each for each in (None, math, operator, *_BUILTINS.values()))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


class Sandbox:
    def __init__(self) -> None:
        self.literals: set[int] = set()  # in all the code that has been prepared
        self.copies: dict[FunctionType, FunctionType] = {}

    def stand_in(self, name: str, value: Any) -> Any:
        """For a variable from outside the code, or a module's attribute."""
        value = unwrap(value)
        value = marked_function(value) or value
        if _is_pure(value):
            return value
        if isinstance(value, FunctionType):
            return self.copy_of(value)
        if inspect.ismodule(value):
            return _Module(self, name, value)
        return (
            Term.variable(name, value)
            if type(value) is int
            else Opaque(name, value if inspect.isclass(value) else None)
        )

    def captured(self, code: CodeType, name: str, value: Any) -> Any:
        """The same, for a variable that this code names."""
        return self.stand_in(name, value)

    def copy_of(self, function: FunctionType) -> FunctionType:
        if function in self.copies:
            return self.copies[function]
        code, outside = function.__code__, function.__globals__
        scope: dict[str, Any] = {"__builtins__": _BUILTINS}
        cells = tuple(CellType() for _ in code.co_freevars)
        defaults = function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(defaults) : code.co_argcount]
        copy = self.copies[function] = FunctionType(code, scope, None, None, cells)
        copy.__defaults__ = tuple(map(self.stand_in, names, defaults))
        for inner in _codes_in(code):
            self.literals.update(constant for constant in inner.co_consts if type(constant) is int)
            scope |= {name: self.captured(code, name, outside[name]) for name in inner.co_names if name in outside}
        for name, cell, original in zip(code.co_freevars, cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.captured(code, name, original.cell_contents)
        return copy

    def evaluate(self, expression: ast.expr, variables: dict[str, Any]) -> Any:
        constants = (node.value for node in ast.walk(expression) if isinstance(node, ast.Constant))
        self.literals.update(constant for constant in constants if type(constant) is int)
        return eval(compile(ast.Expression(expression), "<grid>", "eval"), variables | {"__builtins__": _BUILTINS})


class _Module:
    def __init__(self, sandbox: Sandbox, name: str, module: Any) -> None:
        self._sandbox, self._name, self._module = sandbox, name, module

    def __getattr__(self, name: str) -> Any:
        return self._sandbox.stand_in(f"{self._name}.{name}", getattr(self._module, name))
