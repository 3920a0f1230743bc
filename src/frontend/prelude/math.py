"""Math functions. Float64 calls the platform's library, or on an AMD GPU is inline and within 4 ulp of it. All else is
computed inline in float32, and converted back.

The polynomials are minimax fits, lowest power first, whose own error is about half a unit in the last place (ulp) or
less. Errors stated here hold for the whole range, subnormal numbers included, unless a GPU's own instruction is used.
"""

import despina.language as tl

_LOG2_E = 1.4426950408889634
_LN2 = 0.6931471805599453
_LN2_REST = -1.9046542e-09  # what float32 loses of _LN2
_TWO_PI = 6.283185307179586
_WHOLE_IN_LOW_BITS = 1.5 * 2.0**23  # adding this rounds to a whole number, which is then the last bits of the sum

_EXP2 = (1.0, 0.6931472, 0.24022648, 0.055503596, 0.009618499, 0.001339097, 0.0001532931)
_EXP = (1.0, 1.0, 0.49999994, 0.16666521, 0.041668262, 0.00836867, 0.0013821024)
_LOG = (-0.4999999, 0.33333948, -0.2500178, 0.19962141, -0.16570207, 0.1491722, -0.14308624, 0.08737377)
_ERF = (0.12837917, -0.3761259, 0.11282865, -0.026807288, 0.0050577037, -0.00063485187)
_LOG2_ERFC = (-0.0003542653, -1.6265008, -0.920098, -0.1490278, 0.031529844, -0.0042288085, 0.00026315404)
_TANH = (-0.33333284, 0.13331486, -0.053743172, 0.020649709, -0.005716203)
_SIN = (-0.1666666, 0.008333069, -0.00019809778, 2.6061032e-06)

# Turns per radian, as the sum of two doubles. From each size on, floats are such coarse multiples of a power of two
# that the leading bits would only add whole turns, so those bits give way to later ones.
_TURNS = (0.15915494309189535, -9.839338337591243e-18)
_TURNS_FROM = (
    (2.0**52, 8.32702869033044e-10, -3.2457026124465296e-26),
    (2.0**78, 1.791623727803767e-17, -5.360718141446502e-34),
    (2.0**103, 6.913260098594339e-25, -1.3244127270701097e-41),
)


def _apply(name, in_float32, x):
    wide = tl._floating(x)
    return tl._like(tl._math(name, wide) if wide.dtype == tl.float64 else in_float32(wide), x)


def _fma(x, y, z):
    return tl._operation("fma", x, y, z)


def _nearest(x):
    return tl._operation("round", x, rounding="nearest")


def _at_most(x, limit):
    return tl._operation("min", x, limit, propagate_nan=True)


def _polynomial(x, coefficients):
    if len(coefficients) == 1:
        return coefficients[0]
    return _fma(x, _polynomial(x, coefficients[1:]), coefficients[0])


def _with_sign_of(magnitude, x):
    sign = x.to(tl.int32, bitcast=True) & -0x80000000
    return (magnitude.to(tl.int32, bitcast=True) | sign).to(tl.float32, bitcast=True)


def _scale(fraction, power):
    """`fraction * 2**power`. Scaling a zero avoids the slow path that processors take on underflow."""
    return tl._math("ldexp", tl.where(power < -150.0, 0.0, fraction), power, approximate=True)


def _exp2(x):
    if tl._is_gpu():
        return tl._math("exp2", x, approximate=True)
    bounded = _at_most(x, 129.0)
    power = _nearest(bounded)
    return _scale(_polynomial(bounded - power, _EXP2), power)


def _moderate_exp2(x):
    """For `x` within 120 of zero, where nothing can overflow or underflow. It does not pass NaN on."""
    if tl._is_gpu():
        return _exp2(x)
    shifted = x + _WHOLE_IN_LOW_BITS
    fraction = _polynomial(x - (shifted - _WHOLE_IN_LOW_BITS), _EXP2)
    bits = fraction.to(tl.int32, bitcast=True) + (shifted.to(tl.int32, bitcast=True) << 23)
    return bits.to(tl.float32, bitcast=True)


def _exp(x):
    if tl._is_gpu():
        return _exp2(x * _LOG2_E)
    bounded = _at_most(x, 89.0)
    power = _nearest(bounded * _LOG2_E)
    rest = _fma(power, -_LN2_REST, _fma(power, -_LN2, bounded))
    return _scale(_polynomial(rest, _EXP), power)


def _split_logarithm(x):
    """`e` and `log(m)`, where `x = m * 2**e` and `m` is within a factor of the root of two from one."""
    is_subnormal = x < 2.0**-126
    bits = tl.where(is_subnormal, x * 2.0**23, x).to(tl.int32, bitcast=True)
    exponent = (bits - 0x3F3504F3) >> 23
    f = (bits - (exponent << 23)).to(tl.float32, bitcast=True) - 1.0
    return exponent.to(tl.float32) - tl.where(is_subnormal, 23.0, 0.0), _fma(f * f, _polynomial(f, _LOG), f)


def _with_logarithm_limits(result, x):
    beyond = tl.where(x == 0.0, -float("inf"), float("nan"))
    return tl.where(x > 0.0, tl.where(x == float("inf"), x, result), beyond)


def _log(x):
    if tl._is_amd():
        return _log2(x) * _LN2
    exponent, rest = _split_logarithm(x)
    return _with_logarithm_limits(_fma(exponent, _LN2, rest), x)


def _log2(x):
    if tl._is_amd():
        return tl._math("log2", x, approximate=True)
    exponent, rest = _split_logarithm(x)
    return _with_logarithm_limits(_fma(rest, _LOG2_E, exponent), x)


def _erf(x):
    size = _at_most(tl.abs(x), 4.0)
    near = _fma(size, _polynomial(size * size, _ERF), size)
    far = 1.0 - _moderate_exp2(_polynomial(size, _LOG2_ERFC))
    return _with_sign_of(tl.where(size >= 0.85, far, near), x)


def _tanh(x):
    size = tl.abs(x)
    square = x * x
    near = _fma(size * square, _polynomial(square, _TANH), size)
    bounded = size if tl._is_gpu() else _at_most(size, 20.0)
    far = 1.0 - 2.0 / (_moderate_exp2(bounded * (2.0 * _LOG2_E)) + 1.0)
    return _with_sign_of(tl.where(size >= 0.625, far, near), x)


def _turns_per_radian(size, ranges):
    if len(ranges) == 0:
        return tl.full((), _TURNS[0], tl.float64), tl.full((), _TURNS[1], tl.float64)
    start, high, low = ranges[-1]
    lesser_high, lesser_low = _turns_per_radian(size, ranges[:-1])
    return tl.where(size < start, lesser_high, high), tl.where(size < start, lesser_low, low)


def _sine(x, lead):
    """The sine of `x` plus `lead` turns. The angle is reduced exactly, however large, and without a branch."""
    angle = x.to(tl.float64)
    high, low = _turns_per_radian(tl.abs(x), _TURNS_FROM)
    turns = _fma(angle, high, -_nearest(angle * high))
    halves = _nearest((_fma(angle, low, turns) + lead) * 2.0)
    rest = (_fma(angle, low, turns + _fma(halves, -0.5, lead)) * _TWO_PI).to(tl.float32)
    square = rest * rest
    value = _fma(rest * square, _polynomial(square, _SIN), rest)
    return tl.where(tl.abs(halves.to(tl.float32)) == 1.0, -value, value)


def _sin(x):
    if tl._is_gpu():  # where each thread can branch round the exact reduction
        return tl._math("sin", x)
    return tl.where(x == 0.0, x, _sine(x, 0.0))


def _cos(x):
    return tl._math("cos", x) if tl._is_gpu() else _sine(x, 0.25)


def exp2(x):
    """Two to the power `x`, within 1.5 ulp; on a GPU, its own instruction."""
    return _apply("exp2", _exp2, x)


def exp(x):
    """e to the power `x`, within 1.5 ulp; on a GPU, `exp2` of `x` times a constant."""
    return _apply("exp", _exp, x)


def rsqrt(x):
    """One over the square root, within 1.5 ulp; on a GPU, its own instruction."""
    wide = tl._floating(x)
    return tl._like(tl._math("rsqrt", wide, approximate=tl._is_gpu() and wide.dtype == tl.float32), x)


def log(x):
    """The natural logarithm, within 1.5 ulp; on an AMD GPU, its own `log2` times a constant."""
    return _apply("log", _log, x)


def log2(x):
    """The logarithm to base 2, within 2.5 ulp, and exact for a power of two."""
    return _apply("log2", _log2, x)


def sin(x):
    """The sine, within 2.5 ulp for an angle of any size."""
    return _apply("sin", _sin, x)


def cos(x):
    """The cosine, within 2.5 ulp for an angle of any size."""
    return _apply("cos", _cos, x)


def tanh(x):
    """The hyperbolic tangent, within 2.5 ulp."""
    return _apply("tanh", _tanh, x)


def erf(x):
    """The error function, within 1.5 ulp."""
    return _apply("erf", _erf, x)


def sigmoid(x):
    """`1 / (1 + exp(-x))`."""
    return tl._like(1.0 / (1.0 + exp(-tl._floating(x))), x)
