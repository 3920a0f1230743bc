"""Despina compiles Triton kernels for NVIDIA GPUs and for CPUs.

It has Triton's names and signatures: `import despina as triton`, or run an unchanged program with `python -m despina`.
"""

from __future__ import annotations

import importlib

from ._stand_in import install

TYPE_CHECKING = False  # importing `typing` would take longer than all the rest
if TYPE_CHECKING:
    from typing import Any

    from . import backends, compiler, errors, knobs, language, runtime, testing, tools
    from ._emulation import emulate
    from ._inspection import check, explain
    from .compiler import CompilationError, compile
    from .errors import TritonError
    from .language._decorators import aggregate, constexpr_function, must_use_result
    from .runtime import (
        Config,
        InterpreterError,
        JITFunction,
        KernelInterface,
        MockTensor,
        OutOfResources,
        TensorWrapper,
        autotune,
        heuristics,
        reinterpret,
    )
    from .runtime._allocation import set_allocator
    from .runtime._async_compile import AsyncCompileMode, FutureKernel
    from .runtime.jit import jit

__version__ = "0.1.0"

__all__ = [
    "AsyncCompileMode",
    "CompilationError",
    "Config",
    "FutureKernel",
    "InterpreterError",
    "JITFunction",
    "KernelInterface",
    "MockTensor",
    "OutOfResources",
    "TensorWrapper",
    "TritonError",
    "aggregate",
    "autotune",
    "backends",
    "cdiv",
    "check",
    "compile",
    "compiler",
    "constexpr_function",
    "emulate",
    "errors",
    "explain",
    "heuristics",
    "install",
    "jit",
    "knobs",
    "language",
    "must_use_result",
    "next_power_of_2",
    "reinterpret",
    "runtime",
    "set_allocator",
    "testing",
    "tools",
]

_MODULES = ("backends", "compiler", "errors", "knobs", "language", "runtime", "testing", "tools")
_HOMES = {
    "_emulation": ("emulate",),
    "_inspection": ("check", "explain"),
    "compiler": ("CompilationError", "compile"),
    "errors": ("TritonError",),
    "language._decorators": ("aggregate", "constexpr_function", "must_use_result"),
    "runtime._allocation": ("set_allocator",),
    "runtime._async_compile": ("AsyncCompileMode", "FutureKernel"),
    "runtime.jit": ("jit",),
}
"""Where the public names live, unless in `runtime`."""


def __getattr__(name: str) -> Any:
    """Loads a name when it is first used, since every child of `python -m despina` imports this, kernels or none."""
    if name in _MODULES:
        return importlib.import_module(f".{name}", __name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = next((module for module, names in _HOMES.items() if name in names), "runtime")
    globals()[name] = getattr(importlib.import_module(f".{home}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_MODULES})


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> int:
    """The smallest power of two that is at least `n`, or 0 if `n` is not positive."""
    whole = n if hasattr(n, "bit_length") else int(n)  # an export passes integers whose values are not known
    return 1 << (whole - 1).bit_length() if n > 0 else 0
