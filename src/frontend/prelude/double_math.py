"""Exponentials, logarithms and roots in float64, for a GPU that has no library of them.

There, `_math("exp", x)` calls `_double_exp`, and so on. Each is within a few ulp, with no branch. A *pair* is a number
held as the sum of two doubles, `high + low`. The polynomials are Chebyshev fits, lowest power first.
"""

import despina.language as tl

_LN2_PAIR = (0.6931471805599453, 2.3190468138462996e-17)
_LN10_PAIR = (2.302585092994046, -2.1707562233822494e-16)
_LOG2_E_PAIR = (1.4426950408889634, 2.0355273740931033e-17)
_LOG10_E_PAIR = (0.4342944819032518, 1.098319650216765e-17)
_TWO_THIRDS_PAIR = (0.6666666666666666, 3.700743415417188e-17)

# fmt: off
# (exp(r) - 1 - r) / r**2, up to half of log(2).
_EXP_TAIL = (
    0.5, 0.1666666666666667, 0.04166666666666668, 0.00833333333332607, 0.0013888888888878984, 0.00019841269875050602,
    2.480158733668076e-05, 2.7557255109098465e-06, 2.755726302426989e-07, 2.5105337938760716e-08, 2.091823185314241e-09,
)
# (2 * atanh(s) - 2 * s - 2 * s**3 / 3) / s**5, in s * s.
_ATANH_TAIL = (
    0.4, 0.2857142857142938, 0.2222222222164651, 0.181818183374632, 0.1538459474614216, 0.13334816240995487,
    0.11705932168267183, 0.11726313747556957,
)
# fmt: on


def _two_sum(x, y):
    """The exact sum, as a pair."""
    total = x + y
    part = total - x
    return total, (x - (total - part)) + (y - part)


def _two_product(x, y):
    """The exact product, as a pair. Its high part is an `fma`, so that it is not fused into an addition."""
    product = tl._fma(x, y, -0.0)
    return product, tl._fma(x, y, -product)


def _times(x, pair):
    high, low = _two_product(x, pair[0])
    return high, tl._fma(x, pair[1], low)


def _pair_times(first, second):
    high, low = _times(first[0], second)
    return high, tl._fma(first[1], second[0], low)


def _ldexp(x, exponent):
    return tl._math("ldexp", x, exponent)


def _exponent_of(x):
    """Of a finite number that is not zero."""
    is_subnormal = tl.abs(x) < 2.0**-1022
    field = (tl._wide_bits(tl.where(is_subnormal, x * 2.0**54, x)) >> 52).to(tl.int32) & 0x7FF
    return field - tl.where(is_subnormal, 1023 + 54, 1023)


def _reduce_exponential(high, low=None):
    """`k`, `r` and a much smaller `tail`, where the exponential of the pair is `2**k * (1 + r + tail)`."""
    bounded = tl._at_least(tl._at_most(high, 1100.0), -1100.0)
    k = tl._nearest(bounded * tl._LOG2_E)
    rest = k * -_LN2_PAIR[1]
    if low is not None:
        rest = rest + tl.where(bounded == high, low, 0.0)
    r, lost = _two_sum(tl._fma(k, -_LN2_PAIR[0], bounded), rest)
    return k.to(tl.int32), r, tl._fma(r * r, tl._polynomial(r, _EXP_TAIL), tl._fma(lost, r, lost))


def _exponential(high, low=None):
    """The exponential of a pair, as a fraction and a power of two."""
    k, r, tail = _reduce_exponential(high, low)
    head = 1.0 + r
    return head + ((r - (head - 1.0)) + tail), k


def _double_exp(x):
    return _ldexp(*_exponential(x))


def _double_exp2(x):
    return _ldexp(*_exponential(*_times(x, _LN2_PAIR)))


def _double_exp10(x):
    return _ldexp(*_exponential(*_times(x, _LN10_PAIR)))


def _double_expm1(x):
    k, r, tail = _reduce_exponential(tl._at_most(x, 710.0))
    half = _ldexp(tl.full((), 0.5, tl.float64), tl.minimum(k, 1024))  # the whole power may overflow too soon
    beyond = 2.0 * tl._fma(half, tail, tl._fma(half, r, half - 0.5))
    return tl._signed_like(tl.where(k == 0, r + tail, beyond), x)


def _log_pair(x):
    """The logarithm of a positive, finite number, to some 64 bits: `log(m)` is `2 * atanh((m - 1) / (m + 1))`."""
    exponent = _exponent_of(x)
    unit = _ldexp(x, -exponent)
    is_large = unit > 2.0**0.5
    f = tl.where(is_large, unit * 0.5, unit) - 1.0
    divisor = 2.0 + f
    s = f / divisor
    s_low = tl._fma(-s, f - (divisor - 2.0), tl._fma(-s, divisor, f)) * tl._fma(s, -0.5, 0.5)
    square = _two_product(s, s)
    cube = _times(s, square)
    cubic, cubic_low = _pair_times(cube, _TWO_THIRDS_PAIR)
    slope = 2.0 * tl._polynomial(square[0], (1.0, 1.0, 1.0))
    tail = tl._fma(cube[0] * square[0], tl._polynomial(square[0], _ATANH_TAIL), tl._fma(s_low, slope, cubic_low))
    series, series_low = _two_sum(2.0 * s, cubic)
    whole, whole_low = _times((exponent + is_large).to(tl.float64), _LN2_PAIR)
    high, low = _two_sum(whole, series)
    return _two_sum(high, (low + whole_low) + (series_low + tail))


def _double_log(x):
    return tl._with_logarithm_limits(_log_pair(x)[0], x)


def _double_log2(x):
    high, low = _pair_times(_log_pair(x), _LOG2_E_PAIR)
    return tl._with_logarithm_limits(high + low, x)


def _double_log10(x):
    high, low = _pair_times(_log_pair(x), _LOG10_E_PAIR)
    return tl._with_logarithm_limits(high + low, x)


def _double_log1p(x):
    total, lost = _two_sum(x, 1.0)
    high, low = _log_pair(total)
    return tl._signed_like(tl._with_logarithm_limits(high + (low + lost / total), total), x)


def _double_pow(x, y):
    size = tl.abs(x)
    high, low = _log_pair(size)
    high, low = _times(y, (tl._with_logarithm_limits(high, size), low))
    power = tl.where(tl._has_power_of_one(x, size, y), 1.0, _ldexp(*_exponential(high, low)))
    return tl._with_sign_of_power(power, x, y)


def _half_exp(x):
    fraction, power = _exponential(x)
    return _ldexp(fraction, power - 1)


def _double_sinh(x):
    size = tl.abs(x)
    excess = _double_expm1(size)
    return tl._signed_like(tl.where(size > 32.0, _half_exp(size), 0.5 * (excess + excess / (excess + 1.0))), x)


def _double_cosh(x):
    half = _half_exp(tl.abs(x))
    return half + 0.25 / half


def _double_tanh(x):
    excess = _double_expm1(2.0 * tl._at_most(tl.abs(x), 20.0))
    return tl._signed_like(excess / (excess + 2.0), x)


def _inverse_hyperbolic(size, less_one):
    """`log1p(less_one)`; or, where the square in that may have overflowed, `log(2 * size)`."""
    is_huge = size > 2.0**60
    return tl._fma(is_huge.to(tl.float64), tl._LN2, _double_log1p(tl.where(is_huge, size, less_one)))


def _double_asinh(x):
    size = tl.abs(x)
    return tl._signed_like(_inverse_hyperbolic(size, size + x * x / (1.0 + tl._wide_sqrt(tl._fma(x, x, 1.0)))), x)


def _double_acosh(x):
    return tl.where(x < 1.0, float("nan"), _inverse_hyperbolic(x, (x - 1.0) + tl._wide_sqrt(tl._fma(x, x, -1.0))))


def _double_atanh(x):
    size = tl.abs(x)
    return tl._signed_like(0.5 * _double_log1p(2.0 * size / (1.0 - size)), x)


def _double_rsqrt(x):
    return 1.0 / tl._wide_sqrt(x)


def _double_cbrt(x):
    """Two of Newton's steps from a float32's digits."""
    thirds = _exponent_of(x) // 3
    scaled = _ldexp(x, -3 * thirds)
    root = tl._signed_like(tl.exp2(tl.log2(tl.abs(scaled).to(tl.float32)) * (1.0 / 3.0)).to(tl.float64), x)
    for _ in tl.static_range(2):
        square, square_low = _two_product(root, root)
        root = root - tl._fma(root, square_low, tl._fma(root, square, -scaled)) / (3.0 * square)
    return tl.where((x == 0.0) | (tl.abs(x) == tl._INFINITY), x, _ldexp(root, thirds))


def _double_rcbrt(x):
    return 1.0 / _double_cbrt(x)


def _scaled_norm(components):
    """A vector's length, as a fraction and a power of two. One infinite component outweighs a NaN."""
    largest = tl.abs(components[0])
    for x in components[1:]:
        largest = tl.maximum(largest, tl.abs(x))
    power = _exponent_of(largest)
    total = 0.0
    for x in components:
        scaled = _ldexp(x, -power)
        total = tl._fma(scaled, scaled, total)
    return tl.where(largest == tl._INFINITY, largest, tl._wide_sqrt(total)), power


def _double_hypot(*components):
    return _ldexp(*_scaled_norm(components))


def _double_rhypot(*components):
    fraction, power = _scaled_norm(components)
    return _ldexp(1.0 / fraction, -power)


_double_norm3d = _double_hypot
_double_norm4d = _double_hypot
_double_rnorm3d = _double_rhypot
_double_rnorm4d = _double_rhypot
