"""A launch's grid as a formula in its arguments.

That a size equals an argument proves nothing about other calls. So a variable of the caller's counts as an argument
only where the source passes that very expression, as it does `n` in `kernel[(cdiv(n, 128),)](x, n)`.
"""

import ast
import inspect
from types import CodeType, FrameType, FunctionType
from typing import Any

from .call_sites import CallSite
from .decorators import Tracing
from .launches import Kind
from .sandbox import Sandbox
from .stand_ins import Opaque
from .terms import Term, Untranslatable, explore

_MISSING = object()


def formula_of_grid(tracing: Tracing, frame: FrameType | None) -> tuple[Term, ...]:
    """Raises Untranslatable, with the reason."""
    caller = _Caller(tracing, frame)
    axes = explore(caller.trace_grid)
    if not tracing.changes and tuple(axis.value for axis in axes) != tracing.launch.sizes:
        raise Untranslatable("it depends on more than its source shows")
    # A fixed size may well be the extent of a tensor, or the value of an argument, that another call changes.
    is_fixed = [not axis.reads & tracing.passed_leaves for axis in axes]
    if all(is_fixed) or any(
        fixed and (axis.value != 1 or axis.size > 1 or axis.variables)
        for fixed, axis in zip(is_fixed, axes, strict=True)
    ):
        raise Untranslatable("it has a size that does not come from the arguments")
    for axis in axes:
        if loose := axis.variables - axis.divisors:  # what it divides by is taken for a block size
            raise Untranslatable(f"it needs `{min(loose)}`")
    if repeated := caller.literals & caller.literal_arguments:
        raise Untranslatable(f"its {min(repeated)} may stand for an argument")
    return axes


class _Caller(Sandbox):
    """Gives stand-ins for the variables of the code that launched."""

    def __init__(self, tracing: Tracing, frame: FrameType | None) -> None:
        super().__init__()
        self.tracing = tracing
        self.site = CallSite.of(frame) if frame else None
        self.code = frame.f_code if frame else None
        self.scopes = (frame.f_locals, frame.f_globals) if frame else ()
        self.numbers = {leaf.value for leaf in tracing.leaves.values() if leaf.kind == Kind.INTEGER}
        self.parameters_by_text: dict[str, list[str]] = {}
        self.literal_arguments: set[int] = set()
        launch = tracing.launch
        positional = launch.kernel.arg_names[: launch.positional_count]
        keywords = [name for name in launch.keywords if name in tracing.rules.passed]
        for name, expression in (self.site.arguments(positional, keywords) if self.site else {}).items():
            if name in tracing.rules.passed:
                self._match(name, expression, launch.arguments[name])

    def _match(self, parameter: str, expression: ast.expr, argument: Any) -> None:
        leaf = self.tracing.leaves.get(parameter)
        if isinstance(expression, ast.Tuple) and leaf is None:
            if not any(isinstance(item, ast.Starred) for item in expression.elts):
                for index, (item, value) in enumerate(zip(expression.elts, argument, strict=False)):
                    self._match(f"{parameter}[{index}]", item, value)
        elif isinstance(expression, ast.Constant):
            if leaf and leaf.kind == Kind.INTEGER and leaf.value > 1:
                self.literal_arguments.add(leaf.value)
        elif leaf is None:
            for index, value in enumerate(argument):
                self._match(f"{parameter}[{index}]", ast.Subscript(expression, ast.Constant(index), ast.Load()), value)
        elif leaf.kind in (Kind.INTEGER, Kind.CONSTANT, Kind.FLAG):
            # A decorator of a library's own may have changed it on the way.
            value = self._value_of(expression.id) if isinstance(expression, ast.Name) else argument
            if value is argument or (type(value) is int and value == leaf.value):
                self.parameters_by_text.setdefault(ast.unparse(expression), []).append(parameter)

    def _value_of(self, name: str) -> Any:
        return next((scope[name] for scope in self.scopes if name in scope), _MISSING)

    def trace_grid(self) -> tuple[Any, ...]:
        grid, self.copies = self.tracing.launch.grid, {}
        if isinstance(grid, FunctionType):
            sizes = self.copy_of(grid)(self.tracing.stand_ins(marks_constants=True))
        elif callable(grid):
            raise Untranslatable("it is not a plain function")
        elif self.site:
            sizes = self._evaluate(self.site.grid, None)
        else:
            raise Untranslatable("the source of the launch is not known")
        return (*sizes, 1, 1)[:3]

    def _evaluate(self, expression: ast.expr, statement: ast.Assign | None) -> Any:
        variables: dict[str, Any] = {}
        for node in ast.walk(expression):
            if isinstance(node, ast.Name) and self._value_of(node.id) is not _MISSING:
                is_stale = self.site and statement and not self.site.is_unchanged(node.id, statement)
                variables[node.id] = Opaque(node.id) if is_stale else self._variable(node.id)
        return self.evaluate(expression, variables)

    def _argument(self, text: str) -> Any:
        """What stands for the argument that is written so. None if there is none."""
        names = self.parameters_by_text.get(text, [])
        if len(names) > 1 and any(self.tracing.leaves[name].kind != Kind.CONSTANT for name in names):
            return Opaque(f"{text}`, which is passed as both `{names[0]}` and `{names[1]}")
        return self.tracing.stand_in(names[0], marks_constants=True) if names else None

    def _variable(self, name: str) -> Any:
        if (argument := self._argument(name)) is not None:
            return argument
        value = self._value_of(name)
        statement = self.site.definition(name) if self.site and type(value) in (int, tuple, list) else None
        if statement:
            try:
                computed = self._evaluate(statement.value, statement)
            except (Exception, Untranslatable):
                if type(value) is not int:
                    raise
                return Opaque(name)
            if type(computed) in (tuple, list) and value is self.tracing.launch.grid:
                return computed
            if type(computed) is Opaque or (type(computed) is Term and computed.reads):
                return computed
        found = self.stand_in(name, value)
        return Opaque(name, None, self._argument) if type(found) is Opaque and not inspect.isclass(value) else found

    def stand_in(self, name: str, value: Any) -> Any:
        # An argument of this value may be the same size under another name.
        return Opaque(name) if type(value) is int and value in self.numbers else super().stand_in(name, value)

    def captured(self, code: CodeType, name: str, value: Any) -> Any:
        is_callers = self.code is not None and any(constant is code for constant in self.code.co_consts)
        return self._variable(name) if is_callers and self._value_of(name) is value else self.stand_in(name, value)
