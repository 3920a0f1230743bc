"""The kernel language. docs/language.md describes each name."""

from . import core, extra, math, random, standard, target_info
from ._declarations import members as _members
from .core import TRITON_MAX_TENSOR_NUMEL, constexpr, dtype, str_to_ty, void

__all__ = [
    "TRITON_MAX_TENSOR_NUMEL",
    "constexpr",
    "core",
    "dtype",
    "extra",
    "math",
    "random",
    "standard",
    "str_to_ty",
    "target_info",
    "void",
]
__all__ += _members("language")
globals().update(_members("language"))
