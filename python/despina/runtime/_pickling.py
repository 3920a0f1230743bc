"""Pickles a jit function by value: with its text, and with whatever that text names in its module.

It is for a function that cannot be found by its name, as when a decorator has taken the name, or the module is one that
PyTorch generated in another process. Like all code objects, the result is for the same version of Python.
"""

import ast
import importlib
import inspect
import io
import marshal
import pickle
import types
from collections.abc import Iterator
from typing import Any

from ..language._decorators import marked_function

Scope = dict[str, Any]


def dumps(kernel: Any) -> bytes:
    """`pickle.loads` gives a scope, and then the kernel."""
    home = kernel._definition.__globals__
    scope: Scope = {"__name__": home.get("__name__")}
    pending, seen = [kernel], set()
    while pending:
        value = pending.pop()
        if id(value) in seen or not _is_defined_in(home, value):
            continue
        seen.add(id(value))
        named = {name: home[name] for name in _names_in(value) if name in home}
        scope |= named
        pending += [*named.values(), *(cell.cell_contents for cell in _function_of(value).__closure__ or ())]
        if _is_jit(value):
            pending += [value._repr, value.launch_metadata, *value.pre_run_hooks]
    file = io.BytesIO()
    _Pickler(file, home, scope).dump((scope, kernel))
    return file.getvalue()


def loads(data: bytes) -> Any:
    return pickle.loads(data)[1]


def _is_jit(value: Any) -> bool:
    return hasattr(type(value), "__despina_jit__")


def _function_of(value: Any) -> Any:
    return value._definition if _is_jit(value) else marked_function(value) or value


def _is_defined_in(home: Scope, value: Any) -> bool:
    function = _function_of(value)
    return isinstance(function, types.FunctionType) and function.__globals__ is home


def _names_in(value: Any) -> Iterator[str]:
    """The globals that a function may read. The compiler reads annotations too, which Python's code leaves out."""
    code = inspect.unwrap(_function_of(value)).__code__
    if _is_jit(value):
        names = (node.id for node in ast.walk(ast.parse(value.src)) if isinstance(node, ast.Name))
        yield from set(names) - {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        return
    pending = [code]
    while pending:
        code = pending.pop()
        yield from code.co_names
        pending += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, home: Scope, scope: Scope) -> None:
        super().__init__(file)
        self.home = home
        self.scope = scope

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            return importlib.import_module, (value.__name__,)
        if not _is_defined_in(self.home, value):
            return NotImplemented
        if not isinstance(value, types.FunctionType):
            return _blank, (type(value),), value._state() if _is_jit(value) else vars(value)
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        kept = ("__qualname__", "__defaults__", "__kwdefaults__", "__annotations__", "__doc__")
        attributes = {name: getattr(value, name) for name in kept}
        return _function, (marshal.dumps(value.__code__), self.scope, cells), (vars(value), attributes)


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _function(code: bytes, scope: Scope, cells: list[Any]) -> types.FunctionType:
    return types.FunctionType(marshal.loads(code), scope, closure=tuple(map(types.CellType, cells)))
