"""Arguments, as Triton's signatures spell them."""

import numbers
from typing import Any

from .._tensors import type_name


def mangle_type(arg: Any, specialize: bool = False) -> Any:
    """The type, or a tuple of types. With `specialize`, the integer 1 is a constant."""
    if isinstance(arg, tuple):
        items = [mangle_type(item, specialize) for item in arg]
        return type(arg)._make(items) if hasattr(arg, "_make") else tuple(items)
    if isinstance(arg, bool):
        return "u1"
    if isinstance(arg, numbers.Integral):
        value = int(arg)
        if specialize and value == 1:
            return "constexpr"
        return "i32" if -(1 << 31) <= value < 1 << 31 else "i64" if value < 1 << 63 else "u64"
    if isinstance(arg, numbers.Real):
        return "fp32"
    if hasattr(arg, "block_shape") and hasattr(arg, "base"):
        return f"tensordesc<{mangle_type(arg.base)[1:]}{list(arg.block_shape)}>"
    return f"*{type_name(arg.dtype)}" if hasattr(arg, "dtype") else "constexpr"


def native_specialize_impl(
    backend: Any, arg: Any, is_const: bool, specialize_value: bool, align: bool
) -> tuple[Any, Any]:
    """The type, and a constant's value or else "D" for a multiple of 16."""
    kind = mangle_type(arg, specialize_value)
    if kind == "constexpr":
        return kind, arg
    number = arg.data_ptr() if hasattr(arg, "data_ptr") else arg if type(arg) is int else None
    if is_const and isinstance(kind, str):
        kind = kind.replace("*", "*k", 1)
    return kind, None if number is None or not specialize_value else "D" if align and number % 16 == 0 else ""
