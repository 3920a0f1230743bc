"""Compiled kernels, and the errors of compiling."""

from . import compiler, errors
from .compiler import CompiledKernel, compile
from .errors import CompilationError

__all__ = ["CompilationError", "CompiledKernel", "compile", "compiler", "errors"]
