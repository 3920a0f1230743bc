"""The Python half of the launch path. The native half calls these only for what is rare."""

import enum
import numbers
import sys
import warnings
from typing import Any

from .. import _native, _tensors, errors, language
from .._debugger import make_array, pause
from .._devices import current_stream, default_device, uses_hip
from ._compiled import LaunchedKernel
from .autotuner import Autotuner, Heuristics
from .jit import JITFunction

__all__ = ["current_stream", "default_device", "make_array", "pause", "uses_hip"]

describe_tensor = _tensors.describe
axes_of = _tensors.axes_of
wrap_compiled = LaunchedKernel
jit_run = JITFunction.run
autotuner_run = Autotuner.run
heuristics_run = Heuristics.run


class Category(enum.IntEnum):
    TORCH_TENSOR = 0
    NUMPY_ARRAY = 1
    TENSOR = 2
    DESCRIPTOR = 3
    FLAG = 4
    INTEGER = 5
    REAL = 6
    CONSTANT = 7
    UNKNOWN = 8


def category_of(kind: type) -> int:
    """What the instances of a class are to a launch. Asked once for each class."""
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    # Other subclasses of Tensor may have no memory of their own, so they are asked in Python.
    if torch and kind in (torch.Tensor, torch.nn.Parameter):
        return Category.TORCH_TENSOR
    if numpy and issubclass(kind, numpy.ndarray):
        return Category.NUMPY_ARRAY
    if numpy and kind is numpy.bool_:
        return Category.FLAG
    if issubclass(kind, (enum.Enum, str, JITFunction, language.constexpr, language.dtype)):
        return Category.CONSTANT
    if issubclass(kind, numbers.Real):
        return Category.INTEGER if issubclass(kind, numbers.Integral) else Category.REAL
    if any(hasattr(kind, name) for name in ("data_ptr", "__dlpack__", "__cuda_array_interface__")):
        return Category.TENSOR
    if any(base.__name__ == "TensorDescriptor" for base in kind.__mro__):
        return Category.DESCRIPTOR
    return Category.CONSTANT if any("__call__" in vars(base) for base in kind.__mro__) else Category.UNKNOWN


_LAUNCH_ERRORS: dict[str, Any] = {
    "bad-argument": TypeError,
    "bad-launch": ValueError,
    "bad-setting": ValueError,
    "bad-target": ValueError,
    "cannot-write": OSError,
    "cuda-error": RuntimeError,
    "cannot-time": RuntimeError,
    "cannot-time-now": RuntimeError,
    "hip-error": RuntimeError,
    "no-cuda": RuntimeError,
    "no-hip": RuntimeError,
    "selftest-failed": RuntimeError,
    "assembler-failed": errors.PTXASError,
}

_RUN_TIME_ERRORS = {
    "assertion-failed",
    "data-race",
    "colliding-lanes",
    "deadlock",
    "division-by-zero",
    "false-promise",
    "out-of-bounds",
    "out-of-reach",
    "read-only-memory",
}


def warn(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=2)


def make_error(name: str, cause: str, text: str, has_place: bool) -> Exception:
    """The exception for a diagnostic."""
    error: Any
    if name in _RUN_TIME_ERRORS:
        error = RuntimeError(text)
    elif name == "out-of-resources":
        error = errors.OutOfResources(None, None, text)
    elif name in _LAUNCH_ERRORS and not has_place:
        error = _LAUNCH_ERRORS[name](cause)
    elif name == "static-assert":
        error = errors.CompileTimeAssertionFailure(text, None, cause)
    elif name.startswith("unsupported"):
        error = errors.UnsupportedLanguageConstruct(text, None, cause)
    else:
        error = errors.CompilationError(text, None, cause)
    error.diagnostic = name
    return error  # type: ignore[no-any-return]


def diagnostic_of(error: BaseException) -> str:
    """The inverse, as far as autotuning cares. Programs raise these three themselves, with no name."""
    kinds = {
        errors.OutOfResources: "out-of-resources",
        errors.CompileTimeAssertionFailure: "static-assert",
        errors.PTXASError: "assembler-failed",
    }
    return next(
        (name for kind, name in kinds.items() if isinstance(error, kind)), str(getattr(error, "diagnostic", ""))
    )


_native.connect(sys.modules[__name__])
