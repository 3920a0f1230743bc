"""Decorators for what kernels use besides `jit` functions."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _source
from ._constexpr import unwrap

T = TypeVar("T")


class ConstexprFunction:
    """What `constexpr_function` makes."""

    __qualname__: str

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self.fn = fn

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*map(unwrap, args), **{name: unwrap(value) for name, value in kwargs.items()})

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__

    @property
    def src(self) -> str:
        """The text, from `def` on."""
        return _source.from_def(inspect.getsource(self.fn))


def constexpr_function(fn: Callable[..., Any]) -> Any:
    """Marks a Python function that kernels call while they compile. Python can call it too."""
    return ConstexprFunction(fn)


def marked_function(value: Any) -> Any:
    """The function that `constexpr_function` was given, if the value is what it made. Otherwise None."""
    return value.fn if isinstance(value, ConstexprFunction) else None


def aggregate(cls: type[T]) -> type[T]:
    """Makes a class whose annotated fields hold tensors and compile-time values. Instances do not change."""
    fields = tuple(dict.fromkeys(name for base in reversed(cls.__mro__) for name in inspect.get_annotations(base)))
    target: Any = cls
    target._fields = fields
    target._field_defaults = {name: getattr(cls, name) for name in fields if hasattr(cls, name)}
    if cls.__init__ is object.__init__:
        target.__init__ = assign_fields
    return cls


def assign_fields(self: Any, *args: Any, **kwargs: Any) -> None:
    """The `__init__` of an aggregate that has none of its own."""
    given = dict(zip(self._fields, args, strict=False))
    values = self._field_defaults | given | kwargs
    if len(args) > len(given) or given.keys() & kwargs.keys() or values.keys() != set(self._fields):
        raise TypeError(f"{type(self).__name__} takes one value for each of {', '.join(self._fields)}")
    vars(self).update(values)


def must_use_result(x: T, s: object = True) -> T:
    """Marks a function whose result should not be dropped. Despina does not check that."""
    return x


def builtin(fn: T) -> T:
    """Marks a function that extends the language. Like any plain function, it is inlined where it meets a tensor."""
    return fn
