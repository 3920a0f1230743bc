"""The language's names, made from the compiler's own declarations of them."""

import inspect
import types
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from .. import _native

T = TypeVar("T")


class Declaration(NamedTuple):
    space: str
    name: str
    group: str
    parameters: str
    documentation: str
    is_function: bool


DECLARATIONS = {f"{entry[0]}.{entry[1]}": Declaration(*entry) for entry in _native.declarations()}

OBJECTS: dict[str, Any] = {}
"""The Python object for each name, by its qualified name."""


class OnlyInKernels(ValueError):
    """A builtin was called from Python."""


class Builtin:
    """Stands for a function of the language. Only a kernel can call it."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration
        self._despina_builtin = f"{declaration.space}.{declaration.name}"
        self.__name__ = self.__qualname__ = declaration.name
        self.__module__ = "despina.language"
        self.__doc__ = declaration.documentation

    @cached_property
    def __signature__(self) -> inspect.Signature:
        language = types.SimpleNamespace(**members("language"))
        parameters = self._declaration.parameters if self._declaration.is_function else "*args"
        return inspect.signature(eval(f"lambda {parameters}: None", {"tl": language}))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise OnlyInKernels(f"{self.__name__}() can be called only inside a kernel. Did you forget to add @triton.jit?")

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, (self._despina_builtin,)

    def __repr__(self) -> str:
        return f"<builtin {self._despina_builtin}>"


def _find(qualified_name: str) -> Any:
    return OBJECTS[qualified_name]


def stands_for(qualified_name: str) -> Callable[[T], T]:
    """Marks a class or a function as the Python side of a name that the language declares."""

    def mark(definition: T) -> T:
        OBJECTS[qualified_name] = definition
        definition._despina_builtin = qualified_name  # type: ignore[attr-defined]
        return definition

    return mark


def declared_name(value: Any) -> str | None:
    """The qualified name under which the language declares an object, if it does."""
    name = getattr(value, "__dict__", {}).get("_despina_builtin")
    return name if isinstance(name, str) and OBJECTS.get(name) is value else None


def members(space: str, *groups: str) -> dict[str, Any]:
    """The names of a module, or those of some of its families."""
    found = {}
    for qualified_name, declaration in DECLARATIONS.items():
        if declaration.space == space and (not groups or declaration.group in groups):
            if qualified_name not in OBJECTS:
                OBJECTS[qualified_name] = Builtin(declaration)
            found[declaration.name] = OBJECTS[qualified_name]
    return found
