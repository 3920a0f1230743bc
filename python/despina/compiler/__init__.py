"""Compiled kernels, and the errors of compiling."""

from . import compiler, errors
from .compiler import ASTSource, CompiledKernel, LazyDict, compile, make_backend, max_shared_mem
from .errors import CompilationError

__all__ = [
    "ASTSource",
    "CompilationError",
    "CompiledKernel",
    "LazyDict",
    "compile",
    "compiler",
    "errors",
    "make_backend",
    "max_shared_mem",
]
