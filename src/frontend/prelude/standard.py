"""The helpers that libraries borrow from `tl.standard`, for kernel files that are compiled with no Python present."""

import despina.language as tl


def _log2(i):
    return i.bit_length() - 1 if tl.constexpr(i) > 0 else 0


def _is_power_of_two(i):
    return tl.constexpr(i) > 0 and i.bit_count() == 1
