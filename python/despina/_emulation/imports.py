"""Acts on a package only if the program imports it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .._stand_in import intercepted


def when_imported(name: str, action: Callable[[], None]) -> None:
    if name in sys.modules:
        return action()

    def find_spec() -> ModuleSpec | None:
        del intercepted[name]  # so that the other finders answer
        try:
            spec = importlib.util.find_spec(name)
        finally:
            intercepted[name] = find_spec
        if spec is not None:
            spec.loader = _LoadAndAct(spec.loader, action)  # type: ignore[assignment]
        return spec

    intercepted[name] = find_spec
    return None


class _LoadAndAct:
    def __init__(self, loader: Any, action: Callable[[], None]) -> None:
        self._loader = loader
        self._action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        del intercepted[module.__name__]
        self._action()
