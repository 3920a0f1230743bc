"""Every name of the language, and the few more that libraries use to extend it."""

from .. import _native
from . import _host
from ._constexpr import constexpr
from ._constexpr import unwrap as _unwrap_if_constexpr
from ._declarations import members
from ._decorators import aggregate as _aggregate
from ._decorators import builtin, must_use_result
from ._decorators import builtin as extern
from ._types import dtype, str_to_ty, void

CONSTEXPR_0 = constexpr(0)
TRITON_MAX_TENSOR_NUMEL = 1 << 20

__all__ = [
    "CONSTEXPR_0",
    "TRITON_MAX_TENSOR_NUMEL",
    "_aggregate",
    "_unwrap_if_constexpr",
    "builtin",
    "constexpr",
    "dtype",
    "extern",
    "must_use_result",
    "str_to_ty",
    "void",
]
__all__ += members("language")
globals().update(members("language"))

_native.connect_language(_host)
