"""Runs Python for the compiler, and works out how a later launch can tell that the result is still the same.

A function that computes from its arguments and from immutable globals alone has the same result until one of those
names is bound anew, which is quick to check. Any other may read anything: a setting, an array, the environment. Each
launch calls that one again, and compares.
"""

import builtins
import dis
import enum
import numbers
import types
from collections.abc import Callable
from typing import Any, NamedTuple

from ._constexpr import constexpr
from ._contents import take_snapshot
from ._declarations import Builtin, declared_name
from ._decorators import ConstexprFunction, marked_function
from ._types import dtype

_SCALARS = (type(None), bool, int, float, complex, str, bytes, range)
_IMPURE_BUILTINS = {"open", "input", "eval", "exec", "globals", "vars", "locals", "__import__", "id", "getattr"}
_PURE_MODULES = ("builtins", "math", "_operator", "_functools")
_MISSING = object()

# A closure's cell or a dictionary, a name in it, and the object that it had.
Name = tuple[Any, str, Any]


class Answer(NamedTuple):
    result: Any
    names: list[Name]  # if there are any, the result holds while they have their objects
    repeats: Callable[[], bool] | None  # calls again and compares; None if the result can never be another


def _is_immutable(value: Any) -> bool:
    if isinstance(value, constexpr):
        return _is_immutable(value.value)
    if isinstance(value, (tuple, frozenset)):
        methods = (member for name, member in vars(type(value)).items() if not name.startswith("_"))
        has_own_code = any(isinstance(member, (types.FunctionType, ConstexprFunction, property)) for member in methods)
        return not has_own_code and all(map(_is_immutable, value))
    if isinstance(value, type):
        return value.__module__ == "builtins" or value is constexpr or issubclass(value, dtype)
    if type(value).__module__ in ("numpy", "fractions"):
        return isinstance(value, numbers.Number)
    return type(value) in _SCALARS or isinstance(value, (dtype, Builtin)) or hasattr(type(value), "__despina_jit__")


def _is_pure_builtin(value: Any) -> bool:
    if not isinstance(value, types.BuiltinFunctionType):
        return False
    if isinstance(value.__self__, types.ModuleType):
        return value.__self__.__name__ in _PURE_MODULES and value.__name__ not in _IMPURE_BUILTINS
    return value.__self__ is not None and _is_immutable(value.__self__)


def _outside_reads(code: types.CodeType, free: tuple[str, ...]) -> list[list[str]] | None:
    """Each global or captured name that the code reads, with the attributes after it. None if it does more outside."""
    reads: list[list[str]] = []
    path = None
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        if operation in ("IMPORT_NAME", "STORE_GLOBAL", "STORE_ATTR") or (operation == "STORE_DEREF" and name in free):
            return None
        if operation in ("LOAD_GLOBAL", "LOAD_NAME") or (operation == "LOAD_DEREF" and name in free):
            reads.append(path := [name])
        elif operation in ("LOAD_ATTR", "LOAD_METHOD") and path:
            path.append(name)
        elif operation != "EXTENDED_ARG":
            path = None
    for inner in code.co_consts:
        found = _outside_reads(inner, free) if isinstance(inner, types.CodeType) else []
        if found is None:
            return None
        reads += found
    return reads


class _Dependencies:
    """The names that a computation depends on, gathered for as long as it depends on nothing else."""

    def __init__(self) -> None:
        self.names: dict[tuple[int, str], Name] = {}
        self._seen: set[int] = set()

    def add(self, value: Any) -> bool:
        """False if using the value may bring in anything but immutable values."""
        value = marked_function(value) or value
        if _is_immutable(value) or _is_pure_builtin(value) or id(value) in self._seen:
            return True
        if not isinstance(value, types.FunctionType) or declared_name(value):
            return False
        self._seen.add(id(value))
        defaults = (*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values())
        reads = _outside_reads(value.__code__, value.__code__.co_freevars)
        return reads is not None and all(map(self.add, defaults)) and all(self._follow(value, *path) for path in reads)

    def _follow(self, function: types.FunctionType, name: str, *attributes: str) -> bool:
        free = function.__code__.co_freevars
        if name in free and function.__closure__:
            value = self._read(function.__closure__[free.index(name)], name)
        elif name in function.__globals__:
            value = self._read(function.__globals__, name)
        else:
            value = getattr(builtins, name, _MISSING)
        for attribute in attributes:
            if not isinstance(value, types.ModuleType):
                return _is_immutable(value)
            value = self._read(vars(value), attribute)
        return self.add(value)

    def _read(self, holder: Any, name: str) -> Any:
        try:
            value = holder.cell_contents if isinstance(holder, types.CellType) else holder[name]
        except (KeyError, ValueError):
            return _MISSING
        self.names[id(holder), name] = holder, name, value
        if isinstance(value, constexpr):
            self._read(vars(value), "value")
        return value


def _is_fixed_operation(function: Any, args: tuple[Any, ...]) -> bool:
    """An operator or a builtin on the members of enumerations, or a test of an object's class or of a plain value's
    methods."""
    if function in (isinstance, issubclass):
        return True
    is_builtin = _is_pure_builtin(function) or function in (getattr, bool, int, float, str)
    return is_builtin and all(map(_is_constant, args))


def _is_constant(value: Any) -> bool:
    if isinstance(value, (tuple, frozenset)):
        return all(map(_is_constant, value))
    return isinstance(value, enum.Enum) or _is_immutable(value)


def answer(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Answer:
    dependencies = _Dependencies()
    is_closed = all(map(dependencies.add, (function, *args, *kwargs.values())))
    result = function(*args, **kwargs)
    if (is_closed and not dependencies.names) or (not kwargs and _is_fixed_operation(function, args)):
        return Answer(result, [], None)
    if is_closed:
        return Answer(result, list(dependencies.names.values()), _repeater(function, args, kwargs, result, False))
    # A function may make a new object each time, which is then compared by its contents.
    strict, lenient = (_repeater(function, args, kwargs, result, ignores) for ignores in (False, True))
    for repeats in (strict, lenient):
        if repeats():
            return Answer(result, [], repeats)
    if marked_function(function):  # as in Triton, it runs while the kernel compiles and not again
        return Answer(result, [], None)
    name = getattr(function, "__name__", type(function).__name__)
    raise ValueError(f"{name}() gives another result each time, so a compiled kernel cannot stand for it")


def _repeater(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any, ignores_identity: bool
) -> Callable[[], bool]:
    before = take_snapshot(result, ignores_identity)
    is_immutable = _is_immutable(result)

    def repeats() -> bool:
        try:
            now = function(*args, **kwargs)
        except Exception:  # compiling again will report it
            return False
        if is_immutable and (
            now is result or (type(now) is type(result) and type(now) in (int, str) and now == result)
        ):
            return True
        if before.is_opaque:  # such as a `torch.finfo`
            return type(now) is type(result) and (now is result or (now == result) is True)
        return take_snapshot(now, ignores_identity).fingerprint == before.fingerprint

    return repeats
