"""The statement that made a launch, as its source shows it."""

import ast
import functools
import inspect
import linecache
import sys
from types import FrameType
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)


def calling_frame() -> FrameType | None:
    """The nearest outside Despina and the `run` methods of libraries' own decorators."""
    frame: FrameType | None = sys._getframe()
    while frame:
        is_ours = str(frame.f_globals.get("__name__")).startswith(("despina._export", "despina.runtime"))
        passes_on = frame.f_code.co_name == "run" or frame.f_code.co_flags & inspect.CO_VARKEYWORDS
        is_decorator = passes_on and CallSite.of(frame) is None
        if not is_ours and not is_decorator:
            return frame
        frame = frame.f_back
    return None


def _grid_of(node: ast.AST) -> ast.expr | None:
    """In `kernel[grid](...)` or `kernel.run(..., grid=grid)`."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript):
        return node.func.slice
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "run":
        return next((keyword.value for keyword in node.keywords if keyword.arg == "grid"), None)
    return None


@functools.cache
def _parents_in(path: str) -> dict[ast.AST, ast.AST]:
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return {}
    return {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}


@functools.cache
def _site_at(path: str, line: int) -> "CallSite | None":
    parents = _parents_in(path)
    found = [
        CallSite(node, grid, parents)
        for node in parents
        if isinstance(node, ast.Call) and (grid := _grid_of(node)) and node.lineno <= line <= (node.end_lineno or 0)
    ]
    return found[0] if len(found) == 1 else None


def _start(node: Any) -> tuple[int, int]:
    return node.lineno, node.col_offset


class CallSite:
    def __init__(self, call: ast.Call, grid: ast.expr, parents: dict[ast.AST, ast.AST]) -> None:
        self.call, self.grid, self._parents = call, grid, parents
        self._around = self._ancestors(call)

    @staticmethod
    def of(frame: FrameType) -> "CallSite | None":
        return _site_at(frame.f_code.co_filename, frame.f_lineno)

    def _ancestors(self, node: ast.AST) -> list[ast.AST]:
        """Up to its function, or its module."""
        found = [self._parents[node]]
        while not isinstance(found[-1], (*_FUNCTIONS, ast.Module)):
            found.append(self._parents[found[-1]])
        return found

    def arguments(self, positional: list[str], keywords: list[str]) -> dict[str, ast.expr]:
        """The expression for each parameter that has one of its own, given the names of those that were passed."""
        found: dict[str, ast.expr] = {}
        for step in (1, -1):  # from both ends, as far as a star
            for name, expression in zip(positional[::step], self.call.args[::step], strict=False):
                if isinstance(expression, ast.Starred):
                    break
                found[name] = expression
        found |= {keyword.arg: keyword.value for keyword in self.call.keywords if keyword.arg in keywords}
        mappings = [keyword.value for keyword in self.call.keywords if keyword.arg is None]
        if len(mappings) == 1:
            found = {name: ast.Subscript(mappings[0], ast.Constant(name), ast.Load()) for name in keywords} | found
        return found

    @functools.cached_property
    def _stores(self) -> dict[str, list[ast.Name]]:
        stores: dict[str, list[ast.Name]] = {}
        for node in ast.walk(self._around[-1]):
            if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                if self._ancestors(node)[-1] is self._around[-1]:
                    stores.setdefault(node.id, []).append(node)
        return stores

    def is_unchanged(self, name: str, since: ast.Assign) -> bool:
        """Whether a variable that this statement reads still has that value at the launch."""
        loops = {node for node in self._around if isinstance(node, _LOOPS)} - set(self._ancestors(since))
        return not any(
            _start(since) <= _start(store) < _start(self.call) or loops & set(self._ancestors(store))
            for store in self._stores.get(name, ())
        )

    def definition(self, name: str) -> ast.Assign | None:
        """The `name = ...` from which the launch is sure to have its value."""
        stores = self._stores.get(name, [])
        last = max((store for store in stores if _start(store) < _start(self.call)), key=_start, default=None)
        statement = self._parents[last] if last else None
        if not isinstance(statement, ast.Assign):
            return None
        suites = (suite for _, suite in ast.iter_fields(self._parents[statement]) if isinstance(suite, list))
        suite = next(suite for suite in suites if statement in suite)
        loops = {node for node in self._around if isinstance(node, _LOOPS)} - set(self._ancestors(statement))
        is_assigned_again = any(loops & set(self._ancestors(store)) for store in stores)
        return statement if any(node in self._around for node in suite) and not is_assigned_again else None
