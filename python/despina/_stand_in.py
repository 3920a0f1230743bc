"""Makes `triton` mean Despina."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType

from . import _release

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

_PACKAGE_FOLDER = os.path.dirname(__file__)
_INTERNALS = ("_C", "_utils")
_LANGUAGE_MODULES = ("", ".extra.libdevice", ".extra.cuda", ".extra.hip", ".target_info")

intercepted: dict[str, Callable[[], ModuleSpec | None]] = {}
"""Other packages whose import Despina has a hand in, and what finds each."""


def _is_triton(name: str) -> bool:
    return name.partition(".")[0] == "triton"


def _own_name(name: str) -> str:
    if name in ("triton.runtime.interpreter", "triton.experimental"):
        return "despina._internals." + name.rpartition(".")[2]
    is_internal = name.partition(".")[2].partition(".")[0] in _INTERNALS
    return ("despina._internals" if is_internal else "despina") + name.removeprefix("triton")


def _exists(name: str) -> bool:
    try:
        return name in sys.modules or importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:  # nor does its package
        return False


def _claim_names(module_name: str) -> None:
    """PyTorch copies a kernel's text, and imports what that names only if its `__module__` starts with "triton"."""
    for name, value in vars(importlib.import_module(_own_name(module_name))).items():
        is_own = callable(value) and str(getattr(value, "__module__", "")).startswith("despina")
        if is_own and not name.startswith("_") and getattr(value, "__name__", None) == name:
            value.__module__ = module_name


class _Importer:
    """Each `triton.x` is the very module `despina.x`, so that a class is the same class under both names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not _is_triton(name):
            return intercepted[name]() if name in intercepted else None
        if not _exists(_own_name(name)):
            if sys._getframe(2).f_globals.get("__name__") == "importlib.util":  # a program only asks
                return None
            # Returning None would let the import go on, into a real Triton.
            raise ModuleNotFoundError(
                f"No module named {name!r}: Despina stands in for Triton, and has none", name=name
            )
        spec = ModuleSpec(name, self, origin=os.path.join(_PACKAGE_FOLDER, "__init__.py"), is_package=True)  # type: ignore[arg-type]
        spec.has_location = True
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        own = importlib.import_module(_own_name(module.__name__))
        if module.__name__ != "triton":
            sys.modules[module.__name__] = own
            return
        public = {name: getattr(own, name) for name in dir(own) if not name.startswith("__")}
        public |= {name: importlib.import_module(_own_name(f"triton.{name}")) for name in _INTERNALS}
        importlib.import_module("despina._internals.binder").extend_jit_functions()
        for name in _LANGUAGE_MODULES:
            _claim_names(f"triton.language{name}")
        own.cdiv.__module__ = own.next_power_of_2.__module__ = "triton"
        # Importing an alias would also bind it in its package, where the name may stand for something else.
        loaded = {name: found for name, found in list(sys.modules.items()) if name.startswith("despina.")}
        sys.modules.update({"triton" + name.removeprefix("despina"): found for name, found in loaded.items()})
        vars(module).update(public, __all__=own.__all__, __doc__=own.__doc__, __version__=_release.followed())

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        """Answers importlib.metadata.version("triton")."""
        if getattr(context, "name", None) != "triton":
            return
        from importlib.metadata import Distribution

        class StandIn(Distribution):
            def read_text(self, filename: str) -> str | None:
                return (
                    f"Metadata-Version: 2.1\nName: triton\nVersion: {_release.followed()}\n"
                    if filename == "METADATA"
                    else None
                )

            def locate_file(self, path: Any) -> Any:
                return os.path.join(_PACKAGE_FOLDER, path)

        yield StandIn()


_IMPORTER = _Importer()


def install() -> None:
    """From now on `import triton` gives Despina, in this process and in the Python processes that it starts."""
    if _IMPORTER in sys.meta_path:
        return
    if loaded := [name for name in sys.modules if _is_triton(name)]:
        warnings.warn("Triton was imported before despina.install(), and modules that hold it keep it", stacklevel=2)
        for name in loaded:
            del sys.modules[name]
    _release.follow_installed()
    sys.meta_path.insert(0, _IMPORTER)

    startup = os.path.join(_PACKAGE_FOLDER, "_startup")
    paths = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path and path != startup]
    os.environ["PYTHONPATH"] = os.pathsep.join([startup, *paths])
    sys.path.insert(1, startup)  # PyTorch gives its workers a PYTHONPATH that it makes from this
    # A finder that goes in front of ours and searches the path itself, as pytest's does, then meets ours there.
    sys.path_importer_cache[startup] = _IMPORTER
