"""libdevice's functions that have an exact answer, for a GPU that has no library of them; see double_math.py.

One of integers is named `_whole_ffs`, and so on. Its result is cut to the width that the caller wants.
"""

import despina.language as tl


def _double_rcp64h(x):
    return 1.0 / x


def _double_rsqrt_rn(x):
    """For a float32."""
    return tl._double_rsqrt(x)


def _double_fdim(x, y):
    return tl.where(x <= y, 0.0, x - y)


def _double_scalbn(x, exponent):
    return tl._ldexp(x, exponent)


def _double_logb(x):
    return tl.where(x == 0.0, -tl._INFINITY, tl.where(tl.abs(x) < tl._INFINITY, tl._exponent_of(x), tl.abs(x)))


def _double_ilogb(x):
    """The conversion to int32 saturates."""
    return tl.where(x == x, _double_logb(x), -tl._INFINITY)


def _double_remainder(x, y):
    """Modulo twice the divisor first, so that a tie goes to the even quotient."""
    divisor = tl.abs(y)
    rest = tl.abs(x) % (2.0 * divisor)
    once = rest - divisor
    nearest = tl.where(rest > divisor - rest, tl.where(once >= divisor - once, once - divisor, once), rest)
    return tl._as_odd(nearest, x)


def _whole_ffs(x):
    return tl.where(x == 0, 0, tl._math("popc", x ^ (x - 1), dtype=tl.int32))


def _whole_byte_perm(x, y, selectors):
    both = y.to(tl.uint64) << 32 | x.to(tl.uint32)
    result = 0
    for place in tl.static_range(4):
        result = result | (both >> 8 * (selectors >> 4 * place & 7) & 0xFF) << 8 * place
    return result


def _whole_hadd(x, y):
    return (x.to(tl.int64) + y.to(tl.int64)) >> 1


def _whole_rhadd(x, y):
    return (x.to(tl.int64) + y.to(tl.int64) + 1) >> 1


def _whole_mul24(x, y):
    spare = x.dtype.primitive_bitwidth - 24
    return (x << spare >> spare) * (y.to(x.dtype) << spare >> spare)


def _whole_sad(x, y, z):
    return tl.abs(x.to(tl.int64) - y.to(tl.int64)) + z.to(tl.int64)
