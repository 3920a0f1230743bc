"""What the compiler asks about Python's objects. A result that may be absent is a tuple of one item or none."""

import builtins
import inspect
import itertools
import numbers
import operator
import os
import sys
import types
from typing import Any

from . import _calls
from ._constexpr import constexpr
from ._contents import snapshot
from ._declarations import DECLARATIONS, OBJECTS, OnlyInKernels, declared_name
from ._decorators import assign_fields, marked_function
from ._types import block_type, dtype, str_to_ty

_PYTHON_BUILTINS = {
    id(getattr(builtins, declaration.name)): name
    for name, declaration in DECLARATIONS.items()
    if declaration.space == "builtins"
}
_NAMED_ONLY = "fp8e4b15"
_PLAIN_VALUES: dict[type, Any] = {int: int.__int__, float: float.__float__, str: str.__str__}
_METHOD, _STATIC, _PROPERTY = range(3)


def classify(value: Any) -> tuple[Any, ...]:
    """What an object is to a kernel: a builtin, a type, another value, a record, or an object to ask about later.
    A "derived" one, such as the member of an IntEnum, is both a plain value and an object."""
    if isinstance(value, dtype):
        if value.name == _NAMED_ONLY:
            return "builtin", f"language.{value.codegen_name()}"
        return "type", value._signature, value.shape if isinstance(value, block_type) else ()
    if name := _PYTHON_BUILTINS.get(id(value)) or declared_name(value):
        return "builtin", name
    if "pdb" in sys.modules and value is getattr(sys.modules["pdb"], "set_trace", None):
        return "builtin", "builtins.breakpoint"
    if isinstance(value, constexpr):
        return "value", value.value
    if (names := fields(type(value))) is not None:
        return "record", [getattr(value, field) for field in names]
    if isinstance(value, tuple):
        return "value", tuple(value)
    if "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].generic):
        if isinstance(value, sys.modules["numpy"].bool_):
            return "value", bool(value)
        if isinstance(value, str):
            return "value", str(value)
        if value.dtype in ("int64", "float64"):  # these compute as Python's own numbers do
            return "value", value.item()
    else:
        for base, plain in _PLAIN_VALUES.items():
            if isinstance(value, base):
                return "derived", plain(value), snapshot(value)
    if isinstance(value, numbers.Real):
        return "derived", int(value) if isinstance(value, numbers.Integral) else float(value), snapshot(value)
    return "object", snapshot(value)


def is_copied_mutable(value: Any) -> bool:
    """Whether the compiler takes a copy of something in the value that can change in place."""
    if isinstance(value, constexpr):
        return is_copied_mutable(value.value)
    if isinstance(value, tuple):
        return any(map(is_copied_mutable, value))
    return isinstance(value, (list, dict)) or fields(type(value)) is not None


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


def call(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _calls.Answer | None:
    """None if the function turns out to be written in the language, so that the compiler inlines it instead."""
    if getattr(function, "__triton_builtin__", False) is True:  # written for Triton, which wraps a builtin's constants
        args, kwargs = tuple(map(constexpr, args)), {name: constexpr(value) for name, value in kwargs.items()}
    try:
        return _calls.answer(function, args, kwargs) if callable(function) else None
    except OnlyInKernels:
        return None


def apply(operation: str, operands: tuple[Any, ...]) -> _calls.Answer:
    function = vars(operator).get(f"__{operation}__") or getattr(builtins, operation)
    return _calls.answer(_items if function is tuple else function, operands, {})


def _items(iterable: Any) -> tuple[Any, ...]:
    """Stops just past the limit on a tuple's size, which the compiler then reports."""
    return tuple(itertools.islice(iterable, (1 << 16) + 1))


def _member(value: Any) -> tuple[Any, int]:
    if isinstance(value, staticmethod):
        return value.__func__, _STATIC
    return (value.fget, _PROPERTY) if isinstance(value, property) else (value, _METHOD)


def _function(value: Any) -> types.FunctionType | None:
    """The plain function whose text and names a kernel would use."""
    value, _ = _member(value)
    if hasattr(type(value), "__despina_jit__"):
        value = inspect.unwrap(value._definition)  # as in Triton, the text is that of the `def`
    value = marked_function(value) or value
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
        lines, line = inspect.getsourcelines(function.__code__)  # of a decorator's wrapper, its own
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


def is_portable_global(function: Any, name: str) -> bool:
    holder = holder_of(function, name)
    value = holder[name] if isinstance(holder, dict) else holder.cell_contents
    is_the_languages = str(getattr(value, "__module__", "")).partition(".")[0] in ("despina", "triton")
    return bool(
        is_the_languages
        or isinstance(value, (types.ModuleType, constexpr, dtype))
        or hasattr(type(value), "__despina_jit__")
        or marked_function(value)
        or getattr(value, "__triton_builtin__", False)
        or fields(value) is not None
        or os.environ.get("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS") == "1"
    )


def default_of(value: Any, name: str) -> tuple[Any, ...]:
    if function := _function(value):
        positional = function.__code__.co_varnames[: function.__code__.co_argcount]
        defaults = dict(zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
    else:
        defaults = getattr(value, "_field_defaults", {})
    return (defaults[name],) if name in defaults else ()
