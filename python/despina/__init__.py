"""Despina compiles Triton kernels for NVIDIA GPUs and for CPUs.

It has Triton's names and signatures: `import despina as triton`, or run an unchanged program with `python -m despina`.
"""

from typing import Any

from . import _bridge, _native, backends, compiler, errors, knobs, language, runtime, testing, tools
from ._stand_in import install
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
from .runtime.jit import jit

__version__ = "0.1.0"

__all__ = [
    "CompilationError",
    "Config",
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
    "compile",
    "compiler",
    "constexpr_function",
    "errors",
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

_native.connect(_bridge)


def cdiv(x: Any, y: Any) -> Any:
    """`x / y`, rounded up."""
    return (x + y - 1) // y


def next_power_of_2(n: Any) -> int:
    """The smallest power of two that is at least `n`, or 0 if `n` is not positive."""
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0
