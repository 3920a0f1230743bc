"""Compiling a kernel without launching it, for a device that this machine need not have."""

from collections.abc import Mapping
from typing import Any

from .._internals import inductor
from ..backends import BaseBackend, backends
from ..backends.compiler import GPUTarget
from ..runtime._compiled import CompiledKernel, LazyDict
from ..runtime._signature import ASTSource
from ..runtime.driver import driver

__all__ = ["ASTSource", "CompiledKernel", "LazyDict", "compile", "make_backend", "max_shared_mem"]


def make_backend(target: GPUTarget) -> BaseBackend:
    for backend in backends.values():
        if backend.compiler.supports_target(target):
            return backend.compiler(target)
    raise RuntimeError(f"Despina compiles for 'cuda', 'hip' and 'cpu', not for {target.backend!r}")


def max_shared_mem(device: int) -> int:
    return int(driver.active.utils.get_device_properties(device)["max_shared_mem"])


def compile(
    src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None
) -> CompiledKernel:
    """`options` are those of a launch, such as `num_warps`, and `standalone`. The target is the active driver's, unless
    it is given."""
    if not isinstance(src, ASTSource):
        raise TypeError(f"compile() takes an ASTSource, not a {type(src).__name__}: Despina cannot read Triton's IR")
    target = target or driver.active.get_current_target()
    known = vars(make_backend(target).parse_options({}))
    options = options or {}
    is_inductors = inductor.launches_through_run(src.fn)
    if is_inductors:
        inductor.use_workers_assembler()
    wants_standalone = options.get("standalone", not is_inductors)
    standalone = bool(wants_standalone) and target.backend != "cpu" and not src._has_descriptor()
    # On a CPU, compiling ahead would disturb the search's timings.
    searched = inductor.searched_constants(src.fn) if is_inductors and target.backend != "cpu" else ()
    options = {name: value for name, value in options.items() if name in known}
    return CompiledKernel(src, target, options, standalone, searched)
