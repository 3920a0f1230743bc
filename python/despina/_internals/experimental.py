"""`triton.experimental`, for programs that import Gluon whether or not they will use it.

Despina has no Gluon, and libraries that test for it, with `find_spec` or with `try`, must go on seeing that: they then
fall back on ordinary kernels. But some, such as vLLM, say at the top of a module that everything imports:

    from triton.experimental import gluon
    from triton.experimental.gluon import language as gl

Only such an import, which has no fallback, gets placeholders. Their first use raises the error that it was spared.
"""

import ast
import linecache
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

__path__: list[str] = []

_GLUON = "triton.experimental.gluon"


def _no_gluon() -> ModuleNotFoundError:
    return ModuleNotFoundError(f"No module named {_GLUON!r}: Despina stands in for Triton, and has none", name=_GLUON)


class _Placeholder(ModuleType):
    def __getattr__(self, name: str) -> Any:
        sys.modules.pop(_GLUON, None)  # it was there for the second import, but `find_spec` must not see it
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "language":
            return _Placeholder(f"{_GLUON}.language")
        raise _no_gluon()


def _lines_of_unguarded_imports(statements: list[ast.stmt]) -> Iterator[int]:
    for statement in statements:
        if isinstance(statement, ast.If):
            yield from _lines_of_unguarded_imports(statement.body + statement.orelse)
        elif isinstance(statement, ast.ImportFrom):
            yield statement.lineno


def _has_no_fallback(importer: FrameType) -> bool:
    source = "".join(linecache.getlines(importer.f_code.co_filename, importer.f_globals))
    return importer.f_lineno in _lines_of_unguarded_imports(ast.parse(source).body)


def __getattr__(name: str) -> Any:
    caller = sys._getframe(1)
    if name != "gluon" or caller.f_globals.get("__name__") == "importlib._bootstrap":  # the statement asks next
        raise AttributeError(f"module 'triton.experimental' has no attribute {name!r}")
    if not _has_no_fallback(caller):
        raise _no_gluon()
    return sys.modules.setdefault(_GLUON, _Placeholder(_GLUON))
