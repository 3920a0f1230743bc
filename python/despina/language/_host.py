"""What the compiler asks about Python's objects. A result that may be absent is a tuple of one item or none."""

import builtins
import inspect
import numbers
import sys
import types
from typing import Any

from ._constexpr import constexpr
from ._declarations import DECLARATIONS, OBJECTS, OnlyInKernels
from ._decorators import assign_fields
from ._types import block_type, dtype, str_to_ty

_PYTHON_BUILTINS = {
    id(getattr(builtins, declaration.name)): name
    for name, declaration in DECLARATIONS.items()
    if declaration.space == "builtins"
}
_NAMED_ONLY = ("fp8e4b8", "fp8e4b15", "fp8e5b16")
_METHOD, _STATIC, _PROPERTY = range(3)

_first_of_equals: dict[tuple[type, Any], Any] = {}


def classify(value: Any) -> tuple[Any, ...]:
    """What an object is to a kernel: a builtin, a type, another value, a record, or an object to ask about later."""
    if isinstance(value, dtype):
        if value.name in _NAMED_ONLY:
            return "builtin", f"language.{value.codegen_name()}"
        return "type", value._signature, value.shape if isinstance(value, block_type) else ()
    if name := _PYTHON_BUILTINS.get(id(value)) or _declared_name(value):
        return "builtin", name
    if "pdb" in sys.modules and value is getattr(sys.modules["pdb"], "set_trace", None):
        return "builtin", "builtins.breakpoint"
    if isinstance(value, constexpr):
        return "value", value.value
    if (names := fields(type(value))) is not None:
        return "record", [getattr(value, field) for field in names]
    if isinstance(value, (tuple, set, frozenset, range)):
        return "value", tuple(value)
    if isinstance(value, numbers.Real):
        return "value", int(value) if isinstance(value, numbers.Integral) else float(value)
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].bool_):
        return "value", bool(value)
    return "object", _canonical(value)


def _declared_name(value: Any) -> str | None:
    name = getattr(value, "__dict__", {}).get("_despina_builtin")
    return name if isinstance(name, str) and OBJECTS.get(name) is value else None


def _canonical(value: Any) -> Any:
    """The compiler tells objects apart by identity, so of those that are equal, such as bound methods, it sees one."""
    if getattr(type(value), "__hash__", None) in (None, object.__hash__) or hasattr(value, "data_ptr"):
        return value
    try:
        return _first_of_equals.setdefault((type(value), value), value)
    except TypeError:
        return value


def is_frozen(value: Any) -> bool:
    if isinstance(value, constexpr):
        return is_frozen(value.value)
    if isinstance(value, tuple):
        return all(map(is_frozen, value))
    return not isinstance(value, (list, dict, set)) and fields(type(value)) is None


def make_type(signature: str, shape: list[int]) -> dtype:
    return block_type(str_to_ty(signature), shape) if shape else str_to_ty(signature)


def make_record(cls: Any, items: tuple[Any, ...]) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, items)
    record = object.__new__(cls)
    vars(record).update(zip(cls._fields, items, strict=True))
    return record


def find_builtin(name: str) -> Any:
    return getattr(builtins, DECLARATIONS[name].name) if name.startswith("builtins.") else OBJECTS[name]


def fields(cls: Any) -> list[str] | None:
    is_record_class = isinstance(cls, type) and hasattr(cls, "_field_defaults")
    return list(cls._fields) if is_record_class else None


def describe(value: Any) -> str:
    if isinstance(value, (types.ModuleType, type)):
        return f"{'class' if isinstance(value, type) else 'module'} '{value.__name__}'"
    if callable(value) and hasattr(value, "__name__"):
        return f"function '{value.__name__}'"
    return f"a Python object of type {type(value).__name__}"


def names(value: Any) -> list[str]:
    function = _function(value)
    return [*function.__code__.co_freevars, *function.__globals__] if function else dir(value)


def attribute(value: Any, name: str) -> tuple[Any, ...]:
    if isinstance(value, type) and isinstance(member := inspect.getattr_static(value, name, None), staticmethod):
        return (member,)
    try:
        return (getattr(value, name),)
    except AttributeError:
        return ()


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """Nothing if the function turns out to be written in the language, so that the compiler inlines it instead."""
    try:
        return (function(*args, **kwargs),) if callable(function) else ()
    except OnlyInKernels:
        return ()


def _member(value: Any) -> tuple[Any, int]:
    if isinstance(value, staticmethod):
        return value.__func__, _STATIC
    return (value.fget, _PROPERTY) if isinstance(value, property) else (value, _METHOD)


def _function(value: Any) -> types.FunctionType | None:
    """The plain function whose text and names a kernel would use."""
    value, _ = _member(value)
    if hasattr(type(value), "__despina_jit__"):
        value = value.fn
    value = inspect.unwrap(value) if inspect.isfunction(value) else None
    return value if inspect.isfunction(value) else None


def source(value: Any) -> tuple[str, str, int, bool, int] | None:
    """The path, the text, its first line, whether it is marked `jit`, and how it binds."""
    member, binding = _member(value)
    if hasattr(type(member), "__despina_jit__"):
        path, text, line = member._despina_source()
        return path, text, line, True, binding
    function = _function(value)
    if function is None or function is assign_fields or function.__name__ == "<lambda>":
        return None
    try:
        lines, line = inspect.getsourcelines(function)
    except OSError:
        return None
    return function.__code__.co_filename, "".join(lines), line, False, binding


def holder_of(value: Any, name: str) -> Any:
    """The closure's cell or the dictionary in which a function finds a name that is not local."""
    function = _function(value)
    if function is None:
        return None
    if name in function.__code__.co_freevars and function.__closure__:
        return function.__closure__[function.__code__.co_freevars.index(name)]
    return function.__globals__ if name in function.__globals__ else vars(builtins)


def default_of(value: Any, name: str) -> tuple[Any, ...]:
    if function := _function(value):
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
    else:
        defaults = getattr(value, "_field_defaults", {})
    return (defaults[name],) if name in defaults else ()
