"""Compiled kernels, and the errors of compiling."""

from .. import language  # noqa: F401 (first, since it loads the rest in an order that has no cycle)
from . import compiler, errors
from .compiler import CompiledKernel, compile
from .errors import CompilationError

__all__ = ["CompilationError", "CompiledKernel", "compile", "compiler", "errors"]
