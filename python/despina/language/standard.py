"""Triton's place for the builtins that it writes in the language itself, and for two helpers that libraries borrow."""

from ._declarations import members as _members
from ._decorators import constexpr_function

globals().update(_members("language"))


@constexpr_function
def _log2(i: int) -> int:
    return i.bit_length() - 1 if i > 0 else 0


@constexpr_function
def _is_power_of_two(i: int) -> bool:
    return i > 0 and i.bit_count() == 1
